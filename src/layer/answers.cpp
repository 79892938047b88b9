#include "layer/answers.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::layer {
namespace {

using store::QueryAnswer;

constexpr std::array<cl_uint, 5> kArgumentQueries{CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_ACCESS_QUALIFIER,
                                                  CL_KERNEL_ARG_TYPE_NAME, CL_KERNEL_ARG_TYPE_QUALIFIER,
                                                  CL_KERNEL_ARG_NAME};

template <class Query, class... Subject>
QueryAnswer asked(QueryAnswer answer, Query query, Subject... subject) {
  std::size_t size = 0;
  answer.status = query(subject..., answer.query, 0, nullptr, &size);
  if (answer.status != CL_SUCCESS || size == 0) return answer;
  answer.bytes.resize(size);
  answer.status = query(subject..., answer.query, size, answer.bytes.data(), nullptr);
  return answer;
}

void ask_about_kernel(cl_program program, cl_device_id device, const std::string& name,
                      std::vector<QueryAnswer>& answers) {
  const opencl::KernelHandle kernel(clCreateKernel(program, name.c_str(), nullptr));
  if (kernel.get() == nullptr) return;
  answers.push_back(asked({CL_KERNEL_ATTRIBUTES, name}, clGetKernelInfo, kernel.get()));
  for (const cl_uint query : std::array<cl_uint, 2>{CL_KERNEL_COMPILE_WORK_GROUP_SIZE, CL_KERNEL_PRIVATE_MEM_SIZE})
    answers.push_back(asked({query, name}, clGetKernelWorkGroupInfo, kernel.get(), device));
  const auto count = opencl::info<cl_uint>(clGetKernelInfo, kernel.get(), cl_kernel_info{CL_KERNEL_NUM_ARGS});
  // Drivers also differ in how they refuse an index past the end.
  for (cl_uint argument = 0; argument <= count; ++argument) {
    for (const cl_uint query : kArgumentQueries)
      answers.push_back(asked({query, name, argument}, clGetKernelArgInfo, kernel.get(), argument));
  }
}

}  // namespace

std::vector<QueryAnswer> ask_driver(cl_program program, cl_device_id device, bool is_linked) {
  std::vector<cl_uint> queries{CL_PROGRAM_KERNEL_NAMES, CL_PROGRAM_NUM_KERNELS, CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT,
                               CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT};
  if (is_linked) queries.push_back(CL_PROGRAM_SOURCE);
  auto answers = mapped(queries, [&](cl_uint query) { return asked({query}, clGetProgramInfo, program); });
  for (cl_uint query = CL_PROGRAM_BUILD_STATUS; query <= CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE; ++query)
    answers.push_back(asked({query}, clGetProgramBuildInfo, program, device));
  for (const std::string& name : kernel_names(answers.front().bytes)) ask_about_kernel(program, device, name, answers);
  return answers;
}

void adapt_answers(store::BinaryRecord& record, const std::optional<std::string>& options) {
  const auto add = [&](cl_uint query, std::string bytes) {
    if (find_answer(record, query) == nullptr) record.answers.push_back({.query = query, .bytes = std::move(bytes)});
  };
  std::erase_if(record.answers, [&](const QueryAnswer& answer) {
    // The key leaves out include folders. And PoCL describes arguments where the options are null, but not empty.
    return answer.query == CL_PROGRAM_BUILD_OPTIONS
               ? record.given_options != options
               : contains(kArgumentQueries, answer.query) && record.given_options.has_value() != options.has_value();
  });
  add(CL_PROGRAM_BUILD_OPTIONS, options.value_or("") + '\0');
  add(CL_PROGRAM_BUILD_LOG, record.build_log + '\0');
  add(CL_PROGRAM_KERNEL_NAMES, record.kernel_names + '\0');
  add(CL_PROGRAM_NUM_KERNELS, bytes_of(kernel_names(record.kernel_names).size()));
}

const QueryAnswer* find_answer(const store::BinaryRecord& record, cl_uint query, std::string_view kernel,
                               cl_uint argument) {
  const auto found = std::ranges::find_if(record.answers, [&](const QueryAnswer& answer) {
    return answer.query == query && answer.argument == argument && answer.kernel == kernel;
  });
  return found == record.answers.end() ? nullptr : &*found;
}

std::vector<std::string> kernel_names(std::string_view listed) {
  std::vector<std::string> names = split(listed.substr(0, listed.find('\0')), ';');
  std::erase(names, "");
  return names;
}

}  // namespace fusion_cache::layer
