#include "opencl/cubin.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <memory>

#include "base/system.hpp"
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

/// The driver's PTX compiler, asked directly, needs no card and sees a whole program.
std::string compile_ptx(const std::string& ptx, std::vector<std::string> options) {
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
  const std::string cubin =
      succeeds("nvPTXCompilerCompile", compiler, static_cast<int>(options.size()), pointers_to(options).data())
          ? fetch("nvPTXCompilerGetCompiledProgram")
          : "";
  const std::string log = cubin.empty() ? fetch("nvPTXCompilerGetErrorLog") : "";
  succeeds("nvPTXCompilerDestroy", &compiler);
  if (cubin.empty()) fail(ErrorKind::Device, "the driver could not make a cubin: {}", log);
  return cubin;
}

/// The linker needs a context, which takes long to make and much of a card's memory to keep. `limit` is of registers.
std::string link_ptx(const Device& device, const std::string& ptx, std::uintptr_t limit) {
  const int card = cuda_device_like(device);
  void* context = nullptr;
  call("cuDevicePrimaryCtxRetain", &context, card);
  const auto release = [card](void* /*context*/) { try_call("cuDevicePrimaryCtxRelease_v2", card); };
  const std::unique_ptr<void, decltype(release)> retained(context, release);
  call("cuCtxPushCurrent_v2", context);

  std::array<char, 4096> log{};
  std::vector settings{kErrorLog, kErrorLogSize};
  std::vector<std::uintptr_t> values{reinterpret_cast<std::uintptr_t>(log.data()), log.size() - 1};
  const auto set = [&](int setting, std::uintptr_t value) {
    settings.push_back(setting);
    values.push_back(value);
  };
  if (limit > 0) set(kMostRegisters, limit);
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
  // The linker would ignore `setmaxnreg`, and make each `wgmma` wait for the last.
  if (ptx.find(".target sm_90a") != std::string::npos) return compile_ptx(ptx, {"--gpu-name=sm_90a"});
  const std::uintptr_t limit = register_limit(options);
  std::vector settings{fmt::format("--gpu-name=sm_{}", device.target.compute_capability)};
  if (limit > 0) settings.push_back(fmt::format("--maxrregcount={}", limit));
  try {
    return compile_ptx(ptx, settings);
  } catch (const Error&) {
    // Older drivers do not offer their compiler.
    return link_ptx(device, ptx, limit);
  }
}

}  // namespace fusion_cache::opencl
