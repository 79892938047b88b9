#include "layer/capture_origin.hpp"

#include "base/archive.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "layer/answers.hpp"

namespace fusion_cache::layer {
namespace {

constexpr std::array<ElementType, 11> kElementTypes{{{"uchar", "uint8", 1},
                                                     {"char", "int8", 1},
                                                     {"short", "int16", 2},
                                                     {"ushort", "uint16", 2},
                                                     {"int", "int32", 4},
                                                     {"uint", "uint32", 4},
                                                     {"long", "int64", 8},
                                                     {"ulong", "uint64", 8},
                                                     {"half", "half", 2},
                                                     {"float", "float", 4},
                                                     {"double", "double", 8}}};

const ElementType* built_in_type(std::string_view name) {
  const auto* found = std::ranges::find(kElementTypes, name.substr(0, name.find_last_not_of("0123456789") + 1),
                                        &ElementType::in_source);
  return found == kElementTypes.end() ? nullptr : found;
}

opencl::KernelHandle kernel_named(const opencl::ProgramHandle& program, const std::string& name) {
  return opencl::KernelHandle::make("creating a kernel", clCreateKernel, program.get(), name.c_str());
}

Parameter parameter_of(cl_kernel kernel, cl_uint index) {
  const auto ask = [&]<class T>(cl_kernel_arg_info name, const T& /*type*/) {
    return opencl::info<T>(clGetKernelArgInfo, kernel, index, name);
  };
  const std::string type = ask(CL_KERNEL_ARG_TYPE_NAME, std::string());
  return {ask(CL_KERNEL_ARG_NAME, std::string()), std::string(trimmed(type.substr(0, type.find('*')))),
          ask(CL_KERNEL_ARG_ADDRESS_QUALIFIER, cl_uint{}), ask(CL_KERNEL_ARG_ACCESS_QUALIFIER, cl_uint{}),
          (ask(CL_KERNEL_ARG_TYPE_QUALIFIER, cl_bitfield{}) & CL_KERNEL_ARG_TYPE_PIPE) != 0};
}

/// A driver reports a typedef by its own name. So the compiler is asked: each name gets an empty kernel, whose required
/// group size is the number of the type that it equals. NVIDIA cannot describe a kernel without parameters.
std::map<std::string, std::string> resolved(Recipe twin, const std::vector<std::string>& names) try {
  std::vector<std::string> meanings{"sampler_t"};
  std::string test = "__builtin_types_compatible_p(T, sampler_t)";
  const bool has_doubles =
      opencl::info<cl_device_fp_config>(clGetDeviceInfo, twin.devices[0], cl_uint{CL_DEVICE_DOUBLE_FP_CONFIG}) != 0;
  for (const ElementType& type : kElementTypes) {
    if (type.in_source == "double" && !has_doubles) continue;
    meanings.emplace_back(type.in_source);
    for (const std::string_view width : {"", "2", "3", "4", "8", "16"}) {
      if (type.in_source != "half" || width.empty())
        test += fmt::format(" + {} * __builtin_types_compatible_p(T, {}{})", meanings.size(), type.in_source, width);
    }
  }
  twin.text += fmt::format("\n#define FUSION_CACHE_TYPE(T) ({})\n", test);
  for (std::size_t i = 0; i < names.size(); ++i) {
    twin.text += fmt::format(
        "__kernel __attribute__((reqd_work_group_size(1 + FUSION_CACHE_TYPE({}), 1, 1)))\n"
        "void fusion_cache_{}(int fusion_cache_unused) {{}}\n",
        names[i], i);
  }
  const opencl::ProgramHandle program = twin.make();
  std::map<std::string, std::string> found;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::size_t size =
        list_info<std::size_t>(clGetKernelWorkGroupInfo, kernel_named(program, fmt::format("fusion_cache_{}", i)).get(),
                               twin.devices[0], cl_uint{CL_KERNEL_COMPILE_WORK_GROUP_SIZE})
            .at(0);
    if (size >= 2 && size - 2 < meanings.size()) found[names[i]] = meanings[size - 2];
  }
  return found;
} catch (const Error&) {
  return {};
}

}  // namespace

const ElementType& element_type(std::string_view name) {
  const ElementType* found = built_in_type(name);
  return found != nullptr ? *found : kElementTypes.front();
}

Origin Origin::of(const Recipe& recipe) try {
  if (recipe.text.empty()) return {kNotFromSource};
  const std::optional<program::Source> source = definition::portable_source(recipe.source(), recipe.headers);
  if (!source || !definition::as_the_driver_reads(recipe.source(), recipe.headers))
    return {"uses the date or an unclear include"};
  return {"", *source};
} catch (const Error&) {
  return {"includes too much, or what cannot be read"};
}

Origin Origin::of(const Recipe& link, const std::vector<std::shared_ptr<const Origin>>& inputs) {
  if (inputs.size() > 1) return {"is linked from several sources"};
  if (!inputs.at(0)) return {kNotFromSource};
  Origin origin = *inputs[0];
  for (const std::string& option : split(link.options.value_or(""), ' ')) {
    if (!contains(std::array{"", "-create-library", "-enable-link-options"}, option))
      origin.source.options += " " + option;
  }
  return origin;
}

void Origin::describe_kernels(const Recipe& recipe) try {
  key = hash_of(source);
  const Recipe twin{Step::Build,
                    recipe.context,
                    {recipe.devices.at(0)},
                    source.options + " -w -cl-kernel-arg-info",
                    definition::with_unread_includes_refused(source).value_or(source).text};
  const opencl::ProgramHandle program = twin.make();
  std::vector<std::string> typedefs;
  for (const std::string& name :
       kernel_names(opencl::info<std::string>(clGetProgramInfo, program.get(), cl_uint{CL_PROGRAM_KERNEL_NAMES}))) {
    const opencl::KernelHandle kernel = kernel_named(program, name);
    kernels[name] = tabulated(opencl::info<cl_uint>(clGetKernelInfo, kernel.get(), cl_uint{CL_KERNEL_NUM_ARGS}),
                              [&](cl_uint index) { return parameter_of(kernel.get(), index); });
    for (const Parameter& parameter : kernels[name]) {
      if (parameter.access == CL_KERNEL_ARG_ACCESS_NONE && built_in_type(parameter.type) == nullptr &&
          parameter.type.find_first_of(" (") == std::string::npos &&
          !contains(std::array{"void", "sampler_t", "queue_t"}, parameter.type))
        intern(typedefs, parameter.type);
    }
  }
  if (typedefs.empty()) return;
  const std::map<std::string, std::string> meanings = resolved(twin, typedefs);
  for (auto& [name, parameters] : kernels) {
    for (Parameter& parameter : parameters) {
      if (meanings.contains(parameter.type)) parameter.type = meanings.at(parameter.type);
    }
  }
} catch (const Error&) {
  obstacle = "does not build from one file";
}

}  // namespace fusion_cache::layer
