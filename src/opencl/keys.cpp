#include "opencl/keys.hpp"

#include <CL/cl_ext.h>
#include <fmt/core.h>
#include <sys/auxv.h>

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "definition/includes.hpp"

namespace fusion_cache::opencl {
namespace {

/// The variables that change a driver's code. A name that ends in `*` stands for all that begin so.
struct Variables {
  std::string_view platform;  ///< the start of its name
  std::string_view first;     ///< those that release 0.1.0 knew
  std::string_view later;
};

constexpr auto kVariables = std::to_array<Variables>(
    {{kPoclPlatform,
      "POCL_EXTRA_BUILD_FLAGS POCL_WORK_GROUP_METHOD POCL_WORK_GROUP_SPECIALIZATION POCL_LLVM_CPU_NAME "
      "POCL_KERNELLIB_NAME",
      "POCL_VECTORIZER_FORCE_VECTOR_WIDTH POCL_VECTORIZER_PREFER_VECTOR_WIDTH POCL_WILOOPS_MAX_UNROLL_COUNT "
      "POCL_FORCE_PARALLEL_OUTER_LOOP POCL_PREGION_VALUE_REMAT POCL_LLVM_ALWAYS_INLINE POCL_IGNORE_CL_STD "
      "POCL_BITCODE_FINALIZER"},
     {"AMD", "AMD_OCL_BUILD_OPTIONS AMD_OCL_BUILD_OPTIONS_APPEND",
      "AMD_OCL_LINK_OPTIONS AMD_OCL_LINK_OPTIONS_APPEND GPU_ENABLE_WAVE32_MODE GPU_ENABLE_WGP_MODE GPU_ENABLE_LC "
      "AMD_GPU_FORCE_SINGLE_FP_DENORM"},
     {"Intel", "",
      "CL_CONFIG_CPU_TARGET_ARCH CL_CONFIG_USE_* CL_CONFIG_CPU_VECTORIZER_* CL_CONFIG_CPU_RT_LOOP_UNROLL_FACTOR "
      "CL_CONFIG_CPU_STREAMING_ALWAYS CL_CONFIG_CPU_EXPENSIVE_MEM_OPT CL_CONFIG_CPU_REQD_SUB_GROUP_SIZE "
      "CL_CONFIG_CPU_O0_VECTORIZATION CL_CONFIG_CPU_SUB_GROUP_CONSTRUCTION CL_CONFIG_LLVM_OPTIONS "
      "IGC_* OverrideDefaultFP64Settings InjectApiBuildOptions InjectInternalBuildOptions"},
     {"rusticl", "", "RUSTICL_FEATURES RUSTICL_CL_VERSION"},
     {"Clover", "CLOVER_EXTRA_BUILD_OPTIONS",
      "CLOVER_EXTRA_COMPILE_OPTIONS CLOVER_EXTRA_LINK_OPTIONS CLOVER_DEVICE_VERSION_OVERRIDE "
      "CLOVER_DEVICE_CLC_VERSION_OVERRIDE"},
     {"Oclgrind", "OCLGRIND_BUILD_OPTIONS", ""}});

/// " NAME=value" for each that is set.
std::string settings_of(std::string_view names) {
  std::string text;
  if (names.empty()) return text;
  std::vector<std::string> all = environment_with({});
  std::ranges::sort(all);
  for (const std::string& name : split(names, ' ')) {
    const std::string start = name.ends_with('*') ? name.substr(0, name.size() - 1) : name + "=";
    for (const std::string& setting : all) {
      if (setting.starts_with(start) && setting.find('=') + 1 < setting.size()) text += " " + setting;
    }
  }
  return text;
}

/// The processor, for a driver that does not say for which one it compiles.
struct Host {
  std::string name;
  std::string instructions;  ///< which a virtual machine may limit
  std::string generation;    ///< by which a compiler picks the rest of them
};

Host this_host() {
#ifdef __x86_64__
  std::array<unsigned, 13> words{};
  for (unsigned part = 0; part < 3; ++part) {
    unsigned* const into = &words.at(std::size_t{4} * part);
    __get_cpuid(0x80000002 + part, into, into + 1, into + 2, into + 3);
  }
  const std::string name(trimmed(reinterpret_cast<const char*>(words.data())));
  __get_cpuid(1, words.data(), &words[1], &words[2], &words[3]);
  const char* instructions = __builtin_cpu_supports("avx512f") ? "avx512"
                             : __builtin_cpu_supports("avx2")  ? "avx2"
                             : __builtin_cpu_supports("avx")   ? "avx"
                                                               : "sse";
  // The last digit is the stepping.
  return {name, instructions, fmt::format("cpuid={:x}", words[0] >> 4U)};
#else
  return {"", fmt::format("hwcap={:x}", getauxval(AT_HWCAP)), fmt::format("hwcap2={:x}", getauxval(AT_HWCAP2))};
#endif
}

/// Takes the items that begin with `head` out of the lists in a name, as in "chip (LLVM 19.1.7, 256 bits)".
std::string without_item(std::string name, std::string_view head) {
  for (std::size_t at = name.find(head); at != std::string::npos; at = name.find(head, at)) {
    const std::string_view before = std::string_view(name).substr(0, at);
    std::size_t end = name.find_first_of(",)", at);
    if (end == std::string::npos) break;
    if (!before.ends_with('(') && !before.ends_with(", ")) {
      ++at;
      continue;
    }
    // Linux's release follows.
    if (head == "DRM " && name.find_first_of("0123456789", end) == end + 2)
      end = std::min(name.find_first_of(",)", end + 1), name.size());
    if (name[end] == ',') end += 2;
    if (name[end - 1] != ' ' && before.ends_with(", ")) at -= 2;
    name.erase(at, end - at);
  }
  return replace_all(name, " ()", "");
}

/// PoCL names a CPU "driver-architecture-model", and has renamed its drivers between versions.
void assign_pocl_keys(Device& device) {
  if (device.target.is_cpu) device.model = device.name.substr(device.name.find('-') + 1);
  const auto version = info<std::string>(clGetDeviceInfo, device.id, cl_device_info{CL_DEVICE_VERSION});
  if (const std::size_t at = version.find("HSTR: "); at != std::string::npos)
    device.architecture = version.substr(at + 6);
}

/// ROCm names only the architecture, and Mesa and Intel may give one name to several cards.
std::string card_of(const Device& device) {
  std::array<char, 256> board{};
  if (device.platform.starts_with("AMD"))
    clGetDeviceInfo(device.id, CL_DEVICE_BOARD_NAME_AMD, board.size() - 1, board.data(), nullptr);
  return fmt::format("{}{}, {} units", board[0] != 0 ? ", " : "", board.data(), device.target.compute_units);
}

void name_the_hardware(Device& device) {
  const bool is_pocl = device.platform == kPoclPlatform;
  if (device.is_nvidia() || (is_pocl && device.target.is_cpu)) return;
  device.former_model = device.model = without_versions(device.name);
  // Rusticl refuses a binary that was made under another name.
  if (!is_pocl && !device.is_rusticl()) device.architecture = without_item(device.name, "DRM ");
  if (!device.target.is_cpu) device.model += card_of(device);
  const bool is_llvmpipe = device.name.find("llvmpipe") != std::string::npos;
  if (!device.target.is_cpu && !is_llvmpipe) return;
  const Host host = this_host();
  const std::string instructions = fmt::format("{}, {}-bit vectors", host.instructions, 8 * device.target.vector_bytes);
  device.model += is_llvmpipe ? fmt::format(", {}, {}", host.name, host.instructions)
                              : ", " + instructions + settings_of("CL_CONFIG_CPU_TARGET_ARCH");
  device.architecture += fmt::format(", {}, {}", instructions, host.generation);
}

}  // namespace

std::string without_versions(std::string name) {
  // Mesa once wrote the chip in capitals.
  const std::size_t list = name.rfind('(', name.find("DRM "));
  const bool is_radeon = name.find("DRM ") != std::string::npos && list != std::string::npos;
  for (const char* head : {"DRM ", "LLVM ", "ACO", "radeonsi"}) name = without_item(name, head);
  if (is_radeon && list < name.size()) name = name.substr(0, list) + lowercase(name.substr(list));
  if (name.starts_with("zink Vulkan ")) name.replace(4, name.find('(') - 4, " ");
  return name;
}

void assign_keys(Device& device) {
  device.model = device.architecture = device.name;
  if (device.is_nvidia()) device.architecture = fmt::format("sm_{}", device.target.compute_capability);
  if (device.platform == kPoclPlatform) assign_pocl_keys(device);
  const std::string first_architecture = device.architecture;
  name_the_hardware(device);

  const auto* const known =
      std::ranges::find_if(kVariables, [&](const Variables& one) { return device.platform.starts_with(one.platform); });
  const Variables variables = known != kVariables.end() ? *known : Variables{};
  std::string settings = settings_of(variables.first);
  if (const std::string headers = definition::digest_of_forced_headers(); !headers.empty())
    settings += " headers=" + headers;
  device.architecture += settings + settings_of(variables.later);
  if (first_architecture + settings != device.architecture) device.former_architecture = first_architecture + settings;
}

bool Device::answers_to(const std::string& stored_model) const {
  return stored_model == model || (!former_model.empty() && without_versions(stored_model) == former_model);
}

}  // namespace fusion_cache::opencl
