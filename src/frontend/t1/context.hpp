#pragma once

#include <filesystem>

#include "frontend/kernel/template.hpp"
#include "frontend/t1/document.hpp"

namespace fusion_cache::frontend::t1 {

/// What the parts of the reader share.
struct Context {
  Field spec;  ///< the `KernelSpecification`
  std::filesystem::path folder;
  OwnKernel kernel = {};
  /// An expression for each axis. It is a number, unless it depends on parameters.
  std::vector<std::string> problem_size = {};
  /// Each parameter as the list of its values, which is how Kernel Tuner's buffer sizes see them.
  PythonScope lists = {};

  /// The field's text, with the problem's sizes written in.
  [[nodiscard]] std::string expression(const Field& field) const;
};

/// The `Arguments`, `SharedMemory` and `ReferenceArguments`.
void read_arguments(Context& context);
/// The sizes of the one launch, or the `Stages`. The parameters and the arguments must have been read.
void read_geometry(Context& context);
/// Says where no group divides the global size. The kernel must have passed its checks.
void remark_on_rounding(const Field& spec, const OwnKernel& kernel);

}  // namespace fusion_cache::frontend::t1
