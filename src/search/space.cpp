#include "search/space.hpp"

#include <map>

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::search {
namespace {

// A hand-written kernel's values may hold spaces.
std::string escaped(const std::string& value) { return replace_all(replace_all(value, "%", "%25"), " ", "%20"); }
std::string unescaped(const std::string& word) { return replace_all(replace_all(word, "%20", " "), "%25", "%"); }

std::optional<std::vector<Space::Choice>> choices_of(const std::string& text,
                                                     const std::vector<Parameter>& parameters) {
  const auto settings = settings_of(text);
  const std::map<std::string, std::string> given(settings.begin(), settings.end());
  std::vector<Space::Choice> choices;
  std::size_t used = 0;
  for (const auto& [name, values] : parameters) {
    used += given.count(name);
    const std::size_t position = position_of(values, given.contains(name) ? given.at(name) : "");
    if (position == values.size()) return std::nullopt;
    choices.push_back(static_cast<Space::Choice>(position));
  }
  return used == given.size() ? std::optional(choices) : std::nullopt;
}

}  // namespace

std::vector<std::pair<std::string, std::string>> settings_of(const std::string& text) {
  std::vector<std::pair<std::string, std::string>> settings;
  for (const std::string& word : split(text, ' ')) {
    const std::size_t sign = word.find('=');
    if (sign != std::string::npos) settings.emplace_back(word.substr(0, sign), unescaped(word.substr(sign + 1)));
  }
  return settings;
}

Space Space::of_texts(const std::vector<std::string>& texts) {
  std::vector<std::string> names;
  std::map<std::string, std::map<std::string, std::size_t>> uses;
  for (const std::string& text : texts) {
    for (const auto& [name, value] : settings_of(text)) {
      intern(names, name);
      ++uses[name][value];
    }
  }
  Space space;
  for (const std::string& name : names) {
    std::vector<std::string>& values = space.parameters_.emplace_back(Parameter{name, {}}).values;
    std::size_t points = 0;
    for (const auto& [value, count] : uses[name]) {
      values.push_back(value);
      points += count;
    }
    std::ranges::stable_sort(values, {},
                             [](const std::string& value) { return parse_number<double>(value).value_or(0); });
    if (points < texts.size()) values.insert(values.begin(), "");
  }
  for (const std::string& text : texts) space.add(*choices_of(text, space.parameters_));
  return space;
}

void Space::add(std::span<const Choice> choices) {
  choices_.insert(choices_.end(), choices.begin(), choices.end());
  ++size_;
}

std::string Space::text(std::size_t point) const {
  std::vector<std::string> words;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const std::string& value = parameters_[i].values[choices(point)[i]];
    if (!value.empty()) words.push_back(parameters_[i].name + "=" + escaped(value));
  }
  return join(words, " ");
}

std::vector<std::optional<std::size_t>> Space::find(const std::vector<std::string>& texts) const {
  std::multimap<std::vector<Choice>, std::size_t> wanted;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (const auto sought = choices_of(texts[i], parameters_)) wanted.emplace(*sought, i);
  }
  std::vector<std::optional<std::size_t>> points(texts.size());
  std::vector<Choice> own;
  for (std::size_t point = 0; point < size_ && !wanted.empty(); ++point) {
    own.assign(choices(point).begin(), choices(point).end());
    while (const auto match = wanted.extract(own)) points[match.mapped()] = point;
  }
  return points;
}

}  // namespace fusion_cache::search
