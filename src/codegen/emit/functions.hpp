#pragma once

#include <set>
#include <vector>

#include "codegen/emit/dialect.hpp"
#include "program/target.hpp"

namespace fusion_cache::codegen {

using program::Target;

/// The helper functions of one program. Each is written out once, for the types that use it.
class Functions {
 public:
  explicit Functions(const Target& target) : target_(target) {}

  /// Fills in `$T`, `$U`, `$I`, `$H` and `@function` for `vector`, and `$0`, `$1`, ... with the operands.
  std::string expand(std::string_view code, const Vector& vector, const std::vector<std::string>& operands = {});
  /// The language's `cast`.
  std::string cast(const std::string& value, const Vector& from, DType to);
  /// Adds `result name(parameters) { body }` unless the name is taken, and gives the name.
  std::string define(const std::string& result, const std::string& name, const std::string& parameters,
                     const std::string& body);

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string instantiate(std::string_view name, const Vector& vector);
  std::string flushing_exp2(const Vector& vector);
  std::string saturating_cast(const Vector& from, DType to);

  const Target& target_;
  std::set<std::string> defined_;
  std::string text_;
};

}  // namespace fusion_cache::codegen
