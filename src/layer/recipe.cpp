#include "layer/recipe.hpp"

#include <set>

#include "base/collections.hpp"

namespace fusion_cache::layer {
namespace {

opencl::ProgramHandle program_with_text(cl_context context, const std::string& text) {
  const char* first = text.c_str();
  const std::size_t length = text.size();
  return opencl::ProgramHandle::make("creating a program", clCreateProgramWithSource, context, 1U, &first, &length);
}

}  // namespace

bool Recipe::makes_executable() const {
  return step == Step::Build ||
         (step == Step::Link && options.value_or("").find("-create-library") == std::string::npos);
}

Recipe Recipe::with(const program::Source& contained) const {
  return {step, context, devices, options ? std::optional(contained.options) : std::nullopt, contained.text};
}

void Recipe::apply_to(cl_program program) const {
  const auto count = static_cast<cl_uint>(devices.size());
  const char* words = options ? options->c_str() : nullptr;
  if (step == Step::Build)
    return opencl::check(clBuildProgram(program, count, devices.data(), words, nullptr, nullptr), "building a program");
  const auto owned = mapped(headers, [&](const auto& header) { return program_with_text(context, header.text); });
  const auto handles = mapped(owned, [](const opencl::ProgramHandle& header) { return header.get(); });
  auto names = mapped(headers, [](const auto& header) { return header.name.c_str(); });
  opencl::check(clCompileProgram(program, count, devices.data(), words, static_cast<cl_uint>(headers.size()),
                                 headers.empty() ? nullptr : handles.data(), headers.empty() ? nullptr : names.data(),
                                 nullptr, nullptr),
                "compiling a program");
}

opencl::ProgramHandle Recipe::make(const std::vector<cl_program>& inputs) const {
  if (step == Step::Link) {
    return opencl::ProgramHandle::make(
        "linking a program", clLinkProgram, context, static_cast<cl_uint>(devices.size()), devices.data(),
        options ? options->c_str() : nullptr, static_cast<cl_uint>(inputs.size()), inputs.data(), nullptr, nullptr);
  }
  opencl::ProgramHandle program = program_with_text(context, text);
  apply_to(program.get());
  return program;
}

std::string text_of(cl_program program) {
  const std::vector<char> text = list_info<char>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_SOURCE});
  return {text.begin(), std::ranges::find(text, '\0')};
}

cl_context context_of(cl_program program) {
  cl_context context = nullptr;
  next.clGetProgramInfo(program, CL_PROGRAM_CONTEXT, sizeof(cl_context), &context, nullptr);
  return context;
}

Devices devices_meant(cl_context context, cl_uint count, const cl_device_id* named) {
  if (context == nullptr || (count == 0) != (named == nullptr)) return {};
  Devices all = list_info<cl_device_id>(clGetContextInfo, context, cl_context_info{CL_CONTEXT_DEVICES});
  if (count == 0) return all;
  Devices devices(named, named + count);
  const auto is_in_context = [&](cl_device_id device) {
    return std::ranges::any_of(all, [&](cl_device_id other) { return are_related(device, other); });
  };
  const bool is_valid = std::ranges::all_of(devices, is_in_context) && std::set(named, named + count).size() == count;
  return is_valid ? devices : Devices();
}

std::optional<std::vector<definition::EmbeddedHeader>> embedded_headers(cl_uint count, const cl_program* headers,
                                                                        const char** names) {
  if ((count == 0) != (headers == nullptr) || (count == 0) != (names == nullptr)) return std::nullopt;
  std::vector<definition::EmbeddedHeader> found;
  for (cl_uint i = 0; i < count; ++i) {
    if (names[i] == nullptr || context_of(headers[i]) == nullptr) return std::nullopt;
    found.push_back({names[i], text_of(headers[i])});
  }
  return found;
}

}  // namespace fusion_cache::layer
