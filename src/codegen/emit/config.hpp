#pragma once

// Configurations and search spaces. The tuner and the store see a `Config`. A family sees a struct of its own, which
// has its name as `kFamily`, and a function `keys(self, visit)` that calls `visit(key, field)` for each field. The name
// and the keys are stored, and never change. A later key is visited with `kLeftOutIfZero` too, so that stored texts
// stay.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fusion_cache::codegen {

inline constexpr bool kLeftOutIfZero = true;

/// One point of a kernel's search space.
struct Config {
  std::string family;
  std::map<std::string, std::int64_t, std::less<>> values;
  /// How far the family's rules of thumb put it from the best. The default has the least.
  double penalty = 0;

  template <class Typed>
  static Config of(const Typed& typed) {
    Config config{std::string(Typed::kFamily), {}};
    Typed::keys(typed, [&](const char* key, std::int64_t value, bool is_optional = false) {
      if (value != 0 || !is_optional) config.values.emplace(key, value);
    });
    return config;
  }

  template <class Typed>
  [[nodiscard]] Typed as() const {
    Typed typed{};
    Typed::keys(typed, [&]<class Field>(const char* key, Field& field, bool is_optional = false) {
      if (!is_optional || values.contains(key)) field = static_cast<Field>(values.at(key));
    });
    return typed;
  }

  /// "family=stream group=256 vector=4".
  [[nodiscard]] std::string text() const;
};

using Choices = std::vector<std::int64_t>;

/// A field of a family's configuration, and the values to try for it.
template <class Typed>
struct Parameter {
  template <class Field, class Owner>
  Parameter(Field Owner::*field, Choices values)
      : assign([field](Typed& typed, std::int64_t value) { typed.*field = static_cast<Field>(value); }),
        choices(std::move(values)) {}

  std::function<void(Typed&, std::int64_t)> assign;
  Choices choices;
};

/// Each combination of the choices that `rules.is_legal` and `rules.is_sensible` accept, with its `rules.penalty`. A
/// legal configuration computes the right result within the device's limits; a sensible one is also worth timing. The
/// last parameter changes fastest, and that order breaks ties between penalties.
template <class Typed, class Rules>
std::vector<Config> enumerate(const std::vector<Parameter<Typed>>& parameters, const Rules& rules) {
  std::vector<Config> configs;
  Typed typed{};
  const auto choose = [&](const auto& self, std::size_t which) -> void {
    if (which == parameters.size()) {
      if (rules.is_legal(typed) && rules.is_sensible(typed))
        configs.emplace_back(Config::of(typed)).penalty = rules.penalty(typed);
      return;
    }
    for (const std::int64_t value : parameters[which].choices) {
      parameters[which].assign(typed, value);
      self(self, which + 1);
    }
  };
  choose(choose, 0);
  return configs;
}

/// Shifts a family's penalties so that its best has this one, which ranks it among the other families.
std::vector<Config> with_best_at(double penalty, std::vector<Config> configs);

Choices powers_of_two(std::int64_t first, std::int64_t last);
/// How many doublings lie between the two.
double log2_distance(std::int64_t a, std::int64_t b);
/// How many doublings `value` lacks to reach `wanted`.
double log2_shortfall(std::int64_t value, std::int64_t wanted);

}  // namespace fusion_cache::codegen
