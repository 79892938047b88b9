#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace fusion_cache::search {

struct Parameter {
  std::string name;
  /// Numbers come in ascending order. An empty value means that the parameter does not apply to a point.
  std::vector<std::string> values;
};

/// The legal configurations of one kernel. A point is known by its position.
class Space {
 public:
  using Choice = std::uint16_t;

  Space() = default;
  explicit Space(std::vector<Parameter> parameters) : parameters_(std::move(parameters)) {}
  /// The space whose points have these texts, in this order.
  static Space of_texts(const std::vector<std::string>& texts);

  /// `choices` has the position of a value for each parameter.
  void add(std::span<const Choice> choices);

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<const Choice> choices(std::size_t point) const {
    return std::span(choices_).subspan(point * parameters_.size(), parameters_.size());
  }
  /// "name=value name=value", without the parameters that do not apply.
  [[nodiscard]] std::string text(std::size_t point) const;
  /// The point of each text, where there is one, in one pass over the space.
  [[nodiscard]] std::vector<std::optional<std::size_t>> find(const std::vector<std::string>& texts) const;

 private:
  std::vector<Parameter> parameters_;
  std::vector<Choice> choices_;
  std::size_t size_ = 0;
};

/// The names and values in a point's text.
std::vector<std::pair<std::string, std::string>> settings_of(const std::string& text);

}  // namespace fusion_cache::search
