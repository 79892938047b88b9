#pragma once

#include <map>
#include <memory>

#include "base/hash.hpp"
#include "layer/recipe.hpp"

namespace fusion_cache::layer {

/// One of OpenCL C's scalar types.
struct ElementType {
  std::string_view in_source;
  std::string_view in_t1;
  std::size_t size;
};

/// Of a scalar or a vector type, and `uchar` for any other.
const ElementType& element_type(std::string_view name);

struct Parameter {
  std::string name;
  std::string type;  ///< without its `*`, and with a typedef resolved where that gives a built-in type
  cl_kernel_arg_address_qualifier space;
  cl_kernel_arg_access_qualifier access;
  bool is_pipe;
};

/// The source behind a program, an object or a library.
struct Origin {
  /// Reads the files that a build or a compile includes.
  static Origin of(const Recipe& recipe);
  /// An input that is not from source is null.
  static Origin of(const Recipe& link, const std::vector<std::shared_ptr<const Origin>>& inputs);
  /// Builds a twin with argument names, which also shows that the source stands by itself.
  void describe_kernels(const Recipe& recipe);

  std::string obstacle;  ///< why its launches cannot be captured; empty where they can
  program::Source source = {};
  Hash key = {};
  std::map<std::string, std::vector<Parameter>> kernels = {};
};

inline constexpr const char* kNotFromSource = "is from a binary or IL";

}  // namespace fusion_cache::layer
