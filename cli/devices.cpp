#include "base/text.hpp"
#include "commands.hpp"
#include "opencl/machine_code.hpp"
#include "output.hpp"

#include <fmt/core.h>

namespace fusion_cache::cli {

int devices_command(const Arguments& arguments) {
  const opencl::Device chosen = opencl::select_device(arguments.device);
  Json devices = Json::array();
  for (const opencl::Device& device : opencl::list_devices()) {
    const std::string_view type = device.is_gpu ? "gpu" : device.target.is_cpu ? "cpu" : "other";
    const std::string_view format = opencl::Compatibility::of(device).front().format_name();
    if (!arguments.json) {
      fmt::print("{}  {} ({}, {}){}\n", devices.size(), device.name, type,
                 format_bytes(static_cast<double>(device.memory_bytes)), device.id == chosen.id ? "  [selected]" : "");
      fmt::print("   tunings for   {}\n   binaries for  {} ({})\n   driver        {}\n", device.model,
                 device.architecture, format, device.driver);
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
                       {"binary_format", format}});
  }
  if (arguments.json) print_json({{"devices", devices}});
  return 0;
}

}  // namespace fusion_cache::cli
