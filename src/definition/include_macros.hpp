#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fusion_cache::definition {

/// Works out which file `#include MACRO` names. Conditions are not evaluated, so it follows only macros that have had
/// one definition so far, and leaves it to the compiler to check that each is in force.
class IncludeMacros {
 public:
  static constexpr std::string_view kFailedCheck = "#error other macros name this included file";

  struct Expansion {
    std::string name;
    std::string checks = {};  ///< directives that reach `kFailedCheck` where the compiler would get another name
  };

  /// Starts with the `-D` options.
  explicit IncludeMacros(const std::string& options);
  /// Takes what follows `#define`.
  void define(std::string_view definition);
  /// Takes what follows `#include`. Nothing where the name is not certain.
  [[nodiscard]] std::optional<Expansion> expand(std::string_view operand) const;

 private:
  /// For each name, the different texts that have followed it.
  std::map<std::string, std::vector<std::string>> definitions_;
  /// An option may define a macro in a way that only the driver reads, as in `-D"NAME=1"`.
  bool is_unclear_ = false;
};

}  // namespace fusion_cache::definition
