#pragma once

// Evaluates the Python-style expressions that describe a hand-written kernel's space and geometry. Nothing is executed:
// only arithmetic, comparisons, lists and a few named functions exist.

#include <map>
#include <memory>

#include "frontend/python/expression.hpp"
#include "ir/size.hpp"

namespace fusion_cache::frontend {

/// An integer is a `Size`, so that it may depend on a named dimension. `True` and `False` are 1 and 0.
struct PythonValue {
  using List = std::shared_ptr<const std::vector<PythonValue>>;
  /// A division with a named dimension in it, which only `ceil` or `floor` can make a size again.
  struct Ratio {
    ir::Size dividend;
    ir::Size divisor;
  };
  std::variant<ir::Size, double, std::string, List, Ratio> content;

  /// A number where the text spells one, else a string.
  static PythonValue from_text(const std::string& text);
  static PythonValue list(std::vector<PythonValue> items);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool is_true() const;
  // Each refuses a value of another kind.
  [[nodiscard]] double real() const;
  [[nodiscard]] ir::Size size() const;
  [[nodiscard]] const std::vector<PythonValue>& items() const;
};

using PythonScope = std::map<std::string, PythonValue, std::less<>>;

class Formula {
 public:
  /// `place` says in errors where the text came from.
  Formula(const std::string& place, std::string_view text)
      : source_(place, trimmed_start(text)), expression_(parse_expression(source_)) {}

  [[nodiscard]] PythonValue evaluate(const PythonScope& scope) const;
  [[nodiscard]] ir::Size size(const PythonScope& scope) const;
  /// The variables that it needs from a scope.
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  static std::string_view trimmed_start(std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
  }

  SourceText source_;
  Expression expression_;
};

}  // namespace fusion_cache::frontend
