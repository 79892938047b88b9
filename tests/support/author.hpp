#pragma once

#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {

/// Writes a fusion's text. Each draw is a statement of its own, which fixes their order.
class Author {
 public:
  explicit Author(std::uint64_t seed) : random_(seed) {}

  bool one_in(std::size_t count) { return random_.below(count) == 0; }
  std::string pick(const std::vector<std::string>& texts) { return texts[random_.below(texts.size())]; }
  /// Makes `$name` stand for one of the sizes, as a constant or as a named dimension.
  void size(const std::string& name, const Sizes& choices, bool may_be_named = true) {
    const std::int64_t chosen = choices[random_.below(choices.size())];
    sizes_[name] = chosen;
    define(name, may_be_named && one_in(2) ? name : std::to_string(chosen));
  }
  void define(const std::string& name, const std::string& text) { words_.emplace_back("$" + name, text); }
  void parameter(const std::string& text) { parameters_.push_back(text); }
  void line(const std::string& text) { body_ += "    " + text + "\n"; }

  [[nodiscard]] RandomGraph finish() const {
    std::string text = "def f(" + join(parameters_) + "):\n" + body_;
    for (const auto& [word, meaning] : words_) text = replace_all(text, word, meaning);
    const auto definition = definition_of(text);
    return {fusion_of(text),
            mapped(definition->signature().dimensions, [&](const std::string& name) { return sizes_.at(name); })};
  }

 private:
  Random random_;
  std::map<std::string, std::int64_t> sizes_;
  std::vector<std::pair<std::string, std::string>> words_;
  std::vector<std::string> parameters_;
  std::string body_;
};

}  // namespace fusion_cache::test
