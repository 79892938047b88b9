#pragma once

// From source to the most finished form that each driver can load, and back to a program.

#include "base/hash.hpp"
#include "opencl/context.hpp"
#include "program/program.hpp"

namespace fusion_cache::opencl {

/// The numbers are stored and never change.
enum class Format : std::uint8_t {
  Native = 1,  ///< what the driver gives; on PoCL, with the code for each launch made so far
  Ptx = 2,
  Cubin = 3,
  MesaEntries = 4,  ///< no program, but what Mesa's shader cache holds for one
};

/// What a binary needs of the device that loads it.
struct Compatibility {
  Format format{};
  std::string architecture;
  std::string driver;  ///< exact for a native binary, the branch for a cubin, and empty for PTX

  /// What the device can load, the most finished first.
  static std::vector<Compatibility> of(const Device& device);
  /// The same, and then what it loads under its former key.
  static std::vector<Compatibility> accepted_by(const Device& device);
  [[nodiscard]] std::string_view format_name() const;
  static void fields(auto& self, auto& archive) { archive(self.format, self.architecture, self.driver); }
};

struct Binary {
  Compatibility needs;
  std::string made_by;  ///< the driver
  std::string bytes;

  static void fields(auto& self, auto& archive) { archive(self.needs, self.made_by, self.bytes); }
};

/// Ends the options of the library's own builds, so that the layer leaves them alone. It is no part of any key.
inline constexpr std::string_view kOwnBuildOption = " -DFUSION_CACHE_BUILD";

/// A failure's message has the compiler's log.
ProgramHandle build_from_source(const Context& context, const program::Source& source,
                                std::string_view last_option = kOwnBuildOption);
/// On NVIDIA. Unlike a build, it does not also assemble the PTX for `sm_90a`.
Binary compile_to_ptx(const Context& context, const program::Source& source);
std::string build_log(const Context& context, cl_program program);
/// The bytes must be whole: drivers crash on damaged ones.
ProgramHandle build_from_binary(const Context& context, const Binary& binary, const std::string& options = "");

/// What the driver gives for a program. On PoCL this freezes it, so launch it first.
Binary driver_binary(const Context& context, cl_program program);
/// The cubin for PTX. NVIDIA does not document that OpenCL loads one, so run it before trusting it.
Binary finish_ptx(const Device& device, const Binary& ptx, const std::string& options);

}  // namespace fusion_cache::opencl
