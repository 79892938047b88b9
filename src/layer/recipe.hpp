#pragma once

#include <optional>

#include "definition/includes.hpp"
#include "layer/dispatch.hpp"

namespace fusion_cache::layer {

enum class Step : std::uint8_t { Build, Compile, Link };

/// What a program passed to `clBuildProgram`, `clCompileProgram` or `clLinkProgram`, apart from a link's inputs.
struct Recipe {
  Step step;
  cl_context context;
  Devices devices;
  std::optional<std::string> options;  ///< nothing for a null pointer
  std::string text = {};
  std::vector<definition::EmbeddedHeader> headers = {};

  [[nodiscard]] program::Source source() const { return {text, options.value_or("")}; }
  [[nodiscard]] bool makes_executable() const;
  /// The same step for a source that needs no headers.
  [[nodiscard]] Recipe with(const program::Source& contained) const;

  /// Builds or compiles a program that has the text. These throw where the driver fails.
  void apply_to(cl_program program) const;
  [[nodiscard]] opencl::ProgramHandle make(const std::vector<cl_program>& inputs = {}) const;
};

inline std::optional<std::string> options_given(const char* options) {
  return options != nullptr ? std::optional<std::string>(options) : std::nullopt;
}

/// Empty for a program that is not from source.
std::string text_of(cl_program program);
cl_context context_of(cl_program program);

/// The devices that a call names, or all of the context's. Empty where the driver would refuse the list.
Devices devices_meant(cl_context context, cl_uint count, const cl_device_id* named);

/// Nothing where the driver would refuse them.
std::optional<std::vector<definition::EmbeddedHeader>> embedded_headers(cl_uint count, const cl_program* headers,
                                                                        const char** names);

}  // namespace fusion_cache::layer
