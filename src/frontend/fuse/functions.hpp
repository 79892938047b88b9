#pragma once

// The values of the `.fuse` language, and its built-in functions.

#include <memory>
#include <variant>

#include "ir/composer.hpp"

namespace fusion_cache::frontend {

struct FuseValue;
/// Shared, so that a list of lists is cheap to copy.
struct List {
  std::shared_ptr<const std::vector<FuseValue>> items;
  int depth;
};

/// `None`, a tensor or number, a type, a list, or a string that names a mode.
struct FuseValue {
  std::variant<std::monostate, ir::Operand, DType, List, std::string> content = {};

  static FuseValue list(std::vector<FuseValue> items);
  [[nodiscard]] bool is_none() const { return content.index() == 0; }
  [[nodiscard]] bool is_list() const { return std::holds_alternative<List>(content); }

  // Each refuses a value of another kind, calling it `what`.
  [[nodiscard]] ir::Operand operand(std::string_view what) const;
  [[nodiscard]] DType type(std::string_view what) const;
  [[nodiscard]] ir::Size size(const ir::Composer& composer, std::string_view what) const;
  [[nodiscard]] std::int64_t integer(const ir::Composer& composer, std::string_view what) const;
  /// A list's items; any other value is one item.
  [[nodiscard]] std::vector<FuseValue> items() const;
};

struct Arguments {
  std::vector<FuseValue> positional;
  std::vector<std::pair<std::string, FuseValue>> keywords;

  /// The value given for each of `parameters`, if any. Refuses extra, repeated and unknown arguments.
  [[nodiscard]] std::vector<std::optional<FuseValue>> match(std::string_view function,
                                                            const std::vector<std::string>& parameters) const;
};

std::vector<std::string> builtin_names();
/// Nothing where no built-in function has this name.
std::optional<FuseValue> call_builtin(ir::Composer& composer, const std::string& name, const Arguments& arguments);

}  // namespace fusion_cache::frontend
