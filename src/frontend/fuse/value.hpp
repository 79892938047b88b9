// The values of the `.fuse` language, which a trace from Python has too.

#pragma once

#include <memory>
#include <variant>

#include "ir/composer.hpp"

namespace fusion_cache::frontend {

struct FuseValue;

/// Shared, so that a list of lists is cheap to copy.
struct List {
  /// A slice has a start, a stop and a step.
  enum class Kind : std::uint8_t { Tuple, List, Slice };

  std::shared_ptr<const std::vector<FuseValue>> items;
  Kind kind;
  int depth;
  std::size_t count;                    ///< with those of the lists in it
  std::vector<std::string> names = {};  ///< of a named tuple
};

/// A module of Python's, by its whole name.
struct ModuleName {
  std::string path;
};

struct Ellipsis {};

/// `None`, a tensor or number, a type, a list, a string that names a mode, a module, or `...`.
struct FuseValue {
  std::variant<std::monostate, ir::Operand, DType, List, std::string, ModuleName, Ellipsis> content = {};

  static FuseValue list(std::vector<FuseValue> items, List::Kind kind = List::Kind::Tuple);
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&content);
  }
  [[nodiscard]] bool is_none() const { return content.index() == 0; }
  [[nodiscard]] bool is_slice() const { return as<List>() != nullptr && as<List>()->kind == List::Kind::Slice; }
  [[nodiscard]] bool is_list() const { return as<List>() != nullptr && !is_slice(); }
  /// "a list", "None".
  [[nodiscard]] std::string_view kind() const;

  // Each refuses a value of another kind, calling it `what`.
  [[nodiscard]] ir::Operand operand(std::string_view what) const;
  [[nodiscard]] DType type(std::string_view what) const;
  [[nodiscard]] ir::Size size(const ir::Composer& composer, std::string_view what) const;
  [[nodiscard]] std::int64_t integer(const ir::Composer& composer, std::string_view what) const;
  /// A list's items; any other value is one item.
  [[nodiscard]] std::vector<FuseValue> items() const;
  /// The same with `function` of each operand in it.
  [[nodiscard]] FuseValue with_operands(const std::function<ir::Operand(ir::Operand)>& function) const;
};

/// By our name, or by NumPy's or PyTorch's.
std::optional<DType> type_called(std::string_view name);

struct Arguments {
  std::vector<FuseValue> positional;
  std::vector<std::pair<std::string, FuseValue>> keywords = {};

  /// The value given for each of `parameters`, if any. Refuses extra, repeated and unknown arguments. A parameter whose
  /// name starts with `*` takes the rest of the positional ones, as a tuple.
  [[nodiscard]] std::vector<std::optional<FuseValue>> match(std::string_view function,
                                                            const std::vector<std::string>& parameters) const;
  /// With our name for each keyword that is none of the `parameters`, such as `axis` for `dim`.
  [[nodiscard]] Arguments respelt(const std::vector<std::string>& parameters) const;
  [[nodiscard]] bool has_keyword(std::string_view name) const;
};

}  // namespace fusion_cache::frontend
