#pragma once

#include "codegen/emit/dialect.hpp"
#include "program/target.hpp"

namespace fusion_cache::codegen {

using program::Target;

/// A helper function for any vector width. Its text may use the placeholders of `Functions::expand`.
struct FunctionTemplate {
  std::string_view name;
  bool (*serves)(const Target& target, DType type);
  std::string_view parameters;
  std::string_view body;
  std::string_view result = "$T";
};

/// Null where OpenCL's built-in function of that name serves.
const FunctionTemplate* find_function(std::string_view name, const Target& target, DType type);

}  // namespace fusion_cache::codegen
