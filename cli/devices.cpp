#include "base/text.hpp"
#include "commands.hpp"
#include "opencl/machine_code.hpp"
#include "opencl/mesa.hpp"
#include "output.hpp"

#include <fmt/core.h>

namespace fusion_cache::cli {
namespace {

/// What a start from a shipped cache is spared on this driver.
std::string_view gain_on(const opencl::Device& device) {
  if (device.is_rusticl()) {
    return opencl::may_fill_shader_cache(device)
               ? "tuning and all compiling, where Mesa takes the entries of its shader cache"
               : "tuning and parsing only; to save the rest, set MESA_SHADER_CACHE_DIR to a folder for this program";
  }
  if (device.platform == opencl::kPoclPlatform && device.target.is_cpu)
    return "tuning and all compiling, for the shapes of launch that were warmed";
  if (device.is_nvidia() || (device.platform.starts_with("Intel") && device.target.is_cpu))
    return "tuning and all compiling";
  return "tuning, and as much compiling as the driver's binaries hold; that has not been measured on this one";
}

}  // namespace

int devices_command(const Arguments& arguments) {
  const opencl::Device chosen = opencl::select_device(arguments.device);
  Json devices = Json::array();
  std::vector<std::string> faults;
  for (const opencl::Device& device : opencl::list_devices(&faults)) {
    const std::string_view type = device.is_gpu ? "gpu" : device.target.is_cpu ? "cpu" : "other";
    const std::string_view format = opencl::Compatibility::of(device).front().format_name();
    if (!arguments.json) {
      fmt::print("{}  {} ({}, {}){}\n", devices.size(), device.name, type,
                 format_bytes(static_cast<double>(device.memory_bytes)),
                 !device.is_available     ? "  [not available]"
                 : device.id == chosen.id ? "  [selected]"
                                          : "");
      fmt::print("   tunings for   {}\n   binaries for  {} ({})\n   driver        {}\n   a cache saves {}\n",
                 device.model, device.architecture, format, device.driver, gain_on(device));
    }
    devices.push_back({{"index", devices.size()},
                       {"name", device.name},
                       {"platform", device.platform},
                       {"type", type},
                       {"selected", device.id == chosen.id},
                       {"memory_bytes", device.memory_bytes},
                       {"model", device.model},
                       {"architecture", device.architecture},
                       {"driver", device.driver},
                       {"binary_format", format},
                       {"available", device.is_available},
                       {"cache_saves", gain_on(device)}});
  }
  for (const std::string& fault : faults) print_warning(fault);
  if (arguments.json) print_json({{"devices", devices}});
  return 0;
}

}  // namespace fusion_cache::cli
