#include "opencl/machine_code.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "opencl/cubin.hpp"
#include "opencl/log_lines.hpp"

namespace fusion_cache::opencl {
namespace {

void build(const Context& context, cl_program program, const std::string& options, std::string_view text = "") {
  constexpr std::size_t kLongestLog = 4000;
  const cl_int status = clBuildProgram(program, 1, &context.device().id, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const std::string log = build_log(context, program).substr(0, kLongestLog);
    fail(ErrorKind::Device, "the kernel does not compile:\n{}", with_line_directives_applied(log, text));
  }
  check(status, "building a program");
}

ProgramHandle build_as_written(const Context& context, const program::Source& source, std::string_view last_option) {
  const char* text = source.text.c_str();
  const std::size_t length = source.text.size();
  auto program =
      ProgramHandle::make("creating a program", clCreateProgramWithSource, context.context(), 1U, &text, &length);
  build(context, program.get(), source.options + std::string(last_option), source.text);
  return program;
}

}  // namespace

std::vector<Compatibility> Compatibility::of(const Device& device) {
  if (!device.is_nvidia()) return {{Format::Native, device.architecture, device.driver}};
  return {{Format::Cubin, device.architecture, device.driver.substr(0, device.driver.find('.'))},
          {Format::Ptx, device.architecture, ""}};
}

std::vector<Compatibility> Compatibility::accepted_by(const Device& device) {
  std::vector<Compatibility> forms = of(device);
  if (!device.former_architecture.empty()) forms.push_back({Format::Native, device.former_architecture, device.driver});
  return forms;
}

std::string_view Compatibility::format_name() const {
  if (format == Format::MesaEntries) return "mesa";
  return format == Format::Cubin ? "cubin" : format == Format::Ptx ? "ptx" : "native";
}

ProgramHandle build_from_source(const Context& context, const program::Source& source, std::string_view last_option) {
  if (!source.options.ends_with(program::kSm90aOption)) return build_as_written(context, source, last_option);
  return build_from_binary(context, compile_to_ptx(context, source));
}

Binary compile_to_ptx(const Context& context, const program::Source& source) {
  Binary ptx = driver_binary(context, build_as_written(context, source, kOwnBuildOption).get());
  if (source.options.ends_with(program::kSm90aOption)) ptx.bytes = retargeted_to_sm90a(ptx.bytes);
  return ptx;
}

std::string build_log(const Context& context, cl_program program) {
  return info<std::string>(clGetProgramBuildInfo, program, context.device().id,
                           cl_program_build_info{CL_PROGRAM_BUILD_LOG});
}

ProgramHandle build_from_binary(const Context& context, const Binary& binary, const std::string& options) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.bytes.c_str());
  const std::size_t length = binary.bytes.size();
  auto program = ProgramHandle::make("loading a binary", clCreateProgramWithBinary, context.context(), 1U,
                                     &context.device().id, &length, &bytes, nullptr);
  build(context, program.get(), options);
  return program;
}

Binary driver_binary(const Context& context, cl_program program) {
  constexpr std::string_view kWhat = "fetching a program's binary";
  const auto count = info<cl_uint>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_NUM_DEVICES});
  std::vector<cl_device_id> devices(count);
  std::vector<std::size_t> sizes(count);
  check(clGetProgramInfo(program, CL_PROGRAM_DEVICES, count * sizeof(cl_device_id), devices.data(), nullptr), kWhat);
  check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof(std::size_t), sizes.data(), nullptr), kWhat);
  // Some drivers write every device's binary, whichever was asked for.
  std::vector<std::string> binaries = mapped(sizes, [](std::size_t size) { return std::string(size, 0); });
  std::vector<char*> places = pointers_to(binaries);
  check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof(char*), places.data(), nullptr), kWhat);
  const std::size_t own = count == 1 ? 0 : position_of(devices, context.device().id);
  if (own == count || binaries[own].empty()) fail(ErrorKind::Device, "the driver gave no binary for the program");
  return {Compatibility::of(context.device()).back(), context.device().driver, std::move(binaries[own])};
}

Binary finish_ptx(const Device& device, const Binary& ptx, const std::string& options) {
  const std::string text = ptx.bytes.substr(0, ptx.bytes.find('\0'));
  return {Compatibility::of(device).front(), device.driver, make_cubin(device, text, options)};
}

}  // namespace fusion_cache::opencl
