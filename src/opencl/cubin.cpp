#include "opencl/cubin.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.hpp"
#include "opencl/shared_library.hpp"
#include "program/program.hpp"

namespace fusion_cache::opencl {
namespace {

// The few constants of CUDA's driver interface that are needed.
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr int kInputIsPtx = 1;
constexpr int kMostRegisters = 0;
constexpr int kErrorLog = 5;
constexpr int kErrorLogSize = 6;

template <class... Args>
int try_call(const char* name, Args... args) {
  static const SharedLibrary kDriver("libcuda.so.1");
  return kDriver.function<int(Args...)>(name)(args...);
}

template <class... Args>
void call(const char* name, Args... args) {
  if (const int status = try_call(name, args...); status != 0)
    fail(ErrorKind::Device, "{} failed with CUDA status {}", name, status);
}

/// Any card of the same architecture makes the same code.
int cuda_device_like(const Device& device) {
  int count = 0;
  call("cuInit", 0U);
  call("cuDeviceGetCount", &count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int card = 0;
    int major = 0;
    int minor = 0;
    call("cuDeviceGet", &card, ordinal);
    call("cuDeviceGetAttribute", &major, kCapabilityMajor, card);
    call("cuDeviceGetAttribute", &minor, kCapabilityMinor, card);
    if (10 * major + minor == device.target.compute_capability) return card;
  }
  fail(ErrorKind::Device, "CUDA shows no card like {}", device.name);
}

std::uintptr_t register_limit(const std::string& options) {
  constexpr std::string_view kOption = "-cl-nv-maxrregcount=";
  for (const std::string& word : split(options, ' ')) {
    if (word.starts_with(kOption)) return parse_number<std::uintptr_t>(word.substr(kOption.size())).value_or(0);
  }
  return 0;
}

/// The driver's linker compiles as if other code could call the kernel, so it ignores `setmaxnreg` and makes each
/// `wgmma` wait for the last. The driver's PTX compiler, asked directly, sees a whole program.
std::string compile_for_sm90a(const std::string& ptx) {
  static const SharedLibrary kCompiler("libnvidia-ptxjitcompiler.so.1");
  const auto succeeds = [](const char* name, auto... args) {
    return kCompiler.function<int(decltype(args)...)>(name)(args...) == 0;
  };
  void* compiler = nullptr;
  if (!succeeds("nvPTXCompilerCreate", &compiler, ptx.size(), ptx.c_str()))
    fail(ErrorKind::Device, "the driver's PTX compiler does not start");
  const auto fetch = [&](const std::string& getter) {
    std::size_t size = 0;
    if (!succeeds((getter + "Size").c_str(), compiler, &size)) return std::string();
    // A log's size leaves out its terminator, for which the string has room.
    std::string bytes(size, 0);
    return succeeds(getter.c_str(), compiler, bytes.data()) ? bytes : "";
  };
  const char* target = "--gpu-name=sm_90a";
  const std::string cubin =
      succeeds("nvPTXCompilerCompile", compiler, 1, &target) ? fetch("nvPTXCompilerGetCompiledProgram") : "";
  const std::string log = cubin.empty() ? fetch("nvPTXCompilerGetErrorLog") : "";
  succeeds("nvPTXCompilerDestroy", &compiler);
  if (cubin.empty()) fail(ErrorKind::Device, "the driver could not make a cubin: {}", log);
  return cubin;
}

}  // namespace

bool cubin_is_equivalent(std::string_view ptx, const std::string& options) {
  // The driver links printf, binds images and fills in global variables as it compiles PTX.
  for (const char* word : {".extern", ".texref", ".surfref", ".samplerref", "\n.global", ".visible .global"}) {
    if (ptx.find(word) != std::string_view::npos) return false;
  }
  // Other options have had their effect on the PTX already.
  return std::ranges::none_of(split(options, ' '), [](const std::string& word) {
    return word == "-g" || word == "-cl-opt-disable" ||
           (word.find("-nv-") != std::string::npos && register_limit(word) == 0 && word != "-cl-nv-verbose");
  });
}

std::string retargeted_to_sm90a(const std::string& ptx) {
  std::string text = replace_all(replace_all(ptx, program::kSm90aMark, ""), ".target sm_90", ".target sm_90a");
  // `setmaxnreg` counts from the registers that a kernel starts with, which must then be all that a group can have.
  if (text.find("setmaxnreg") == std::string::npos) return text;
  return replace_all(text, "\n.reqntid", "\n.minnctapersm 1\n.reqntid");
}

std::string make_cubin(const Device& device, const std::string& ptx, const std::string& options) {
  if (ptx.find(".target sm_90a") != std::string::npos) return compile_for_sm90a(ptx);
  // The context is never released: making it again would cost more than all the linking.
  void* context = nullptr;
  call("cuDevicePrimaryCtxRetain", &context, cuda_device_like(device));
  call("cuCtxPushCurrent_v2", context);

  std::array<char, 4096> log{};
  std::vector settings{kErrorLog, kErrorLogSize};
  std::vector<std::uintptr_t> values{reinterpret_cast<std::uintptr_t>(log.data()), log.size() - 1};
  const auto set = [&](int setting, std::uintptr_t value) {
    settings.push_back(setting);
    values.push_back(value);
  };
  if (const std::uintptr_t limit = register_limit(options); limit > 0) set(kMostRegisters, limit);
  const auto count = static_cast<unsigned>(settings.size());
  void* linker = nullptr;
  char* code = nullptr;
  std::size_t size = 0;
  const bool linked = try_call("cuLinkCreate_v2", count, settings.data(), values.data(), &linker) == 0 &&
                      try_call("cuLinkAddData_v2", linker, kInputIsPtx, ptx.c_str(), ptx.size() + 1, "kernel", 0U,
                               nullptr, nullptr) == 0 &&
                      try_call("cuLinkComplete", linker, &code, &size) == 0;
  std::string cubin = linked ? std::string(code, size) : "";
  if (linker != nullptr) try_call("cuLinkDestroy", linker);
  try_call("cuCtxPopCurrent_v2", &context);
  if (!linked) fail(ErrorKind::Device, "the driver could not make a cubin: {}", log.data());
  return cubin;
}

}  // namespace fusion_cache::opencl
