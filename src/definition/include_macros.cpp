#include "definition/include_macros.hpp"

#include <set>
#include <span>
#include <sstream>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::definition {
namespace {

constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
/// Also ends a macro that uses itself.
constexpr int kMaxExpansions = 200;
constexpr std::size_t kMaxMacroTokens = 2000;

struct MacroToken {
  std::string text;
  bool follows_space = false;

  [[nodiscard]] bool is_name() const { return kNameLetters.find(text[0]) <= kNameLetters.find('_'); }
};
using MacroTokens = std::vector<MacroToken>;

void require_certain(bool is_certain) {
  if (!is_certain) refuse("the name of an included file is not certain");
}

std::size_t token_length(std::string_view text) {
  if (text.starts_with("##")) return 2;
  if (text[0] == '"') return std::min(text.find('"', 1), text.size() - 1) + 1;
  // A number takes in letters and points, as in "3des.h".
  const bool is_number = text[0] >= '0' && text[0] <= '9';
  const std::size_t end = text.find_first_not_of(std::string(kNameLetters) + (is_number ? "." : ""));
  return std::clamp<std::size_t>(end, 1, text.size());
}

MacroTokens macro_tokens(std::string_view text) {
  for (const char* unclear : {"\\", "'", "//", "/*", "...", "%:", "??"})
    require_certain(text.find(unclear) == std::string_view::npos);
  MacroTokens tokens;
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t")) != std::string_view::npos;) {
    const std::size_t length = token_length(text.substr(at));
    tokens.push_back({std::string(text.substr(at, length)), at > 0});
    text.remove_prefix(at + length);
  }
  return tokens;
}

/// Compilers differ on spaces and quotes in a name.
std::string spelling_of(std::span<const MacroToken> tokens) {
  std::string text;
  for (const MacroToken& token : tokens) {
    require_certain(token.text[0] != '"' && (text.empty() || !token.follows_space));
    text += token.text;
  }
  return text;
}

/// Takes a list in parentheses off the front of the tokens.
std::vector<MacroTokens> take_list(MacroTokens& tokens) {
  std::vector<MacroTokens> items(1);
  std::size_t at = 1;
  for (int depth = 0;; ++at) {
    require_certain(at < tokens.size());
    const std::string& text = tokens[at].text;
    if (depth == 0 && text == ")") break;
    depth += text == "(" ? 1 : text == ")" ? -1 : 0;
    if (depth == 0 && text == ",") {
      items.emplace_back();
    } else {
      items.back().push_back(tokens[at]);
    }
  }
  tokens = part_of(tokens, at + 1, tokens.size());
  return items;
}

class MacroExpander {
 public:
  explicit MacroExpander(const std::map<std::string, std::vector<std::string>>& definitions)
      : definitions_(definitions) {}

  MacroTokens expand(MacroTokens rest) {
    MacroTokens done;
    while (!rest.empty()) {
      const MacroToken token = rest.front();
      rest.erase(rest.begin());
      const auto found = definitions_.find(token.text);
      if (found == definitions_.end()) {
        if (token.is_name()) checks.insert("#ifdef " + token.text);
        done.push_back(token);
        continue;
      }
      // The driver may have its own macro of a reserved name.
      const bool is_reserved = token.text.starts_with("__") || lowercase(token.text).starts_with("cl_");
      require_certain(found->second.size() == 1 && !is_reserved && ++expansions_ <= kMaxExpansions);
      checks.insert("#ifndef " + token.text);
      const std::string& definition = found->second.front();
      if (definition.starts_with('(') && (rest.empty() || rest.front().text != "(")) {
        done.push_back(token);
        continue;
      }
      MacroTokens body = replacement(definition, rest);
      body.front().follows_space = token.follows_space;
      rest.insert(rest.begin(), body.begin(), body.end());
    }
    return done;
  }

  std::set<std::string> checks;

 private:
  /// Takes the macro's arguments, if it has any, off the front of `rest`.
  MacroTokens replacement(const std::string& definition, MacroTokens& rest) {
    MacroTokens body = macro_tokens(definition);
    std::vector<std::string> parameters;
    std::vector<MacroTokens> arguments;
    if (definition.starts_with('(')) {
      parameters = mapped(take_list(body), [](const MacroTokens& name) { return spelling_of(name); });
      arguments = take_list(rest);
      require_certain(arguments.size() == parameters.size());
    }
    MacroTokens result;
    for (std::size_t i = 0; i < body.size(); ++i) {
      if (body[i].text == "#" || body[i].text == "##") continue;
      const std::string before = i > 0 ? body[i - 1].text : "";
      const bool is_pasted = before == "##" || (i + 1 < body.size() && body[i + 1].text == "##");
      const std::size_t parameter = position_of(parameters, body[i].text);
      MacroTokens part = parameter < parameters.size() ? arguments[parameter] : MacroTokens{body[i]};
      if (before == "#") {
        part = {{'"' + spelling_of(part) + '"'}};
      } else if (parameter < parameters.size() && !is_pasted) {
        part = expand(part);
      }
      require_certain(!part.empty() && result.size() < kMaxMacroTokens && (before != "##" || !result.empty()));
      part.front().follows_space = body[before == "#" ? i - 1 : i].follows_space;
      if (before == "##") {
        result.back().text += part.front().text;
        part.erase(part.begin());
      }
      append(result, part);
    }
    require_certain(!result.empty());
    return result;
  }

  const std::map<std::string, std::vector<std::string>>& definitions_;
  int expansions_ = 0;
};

}  // namespace

IncludeMacros::IncludeMacros(const std::string& options) {
  std::istringstream words(options);
  for (std::string word; words >> word;) {
    if (!word.starts_with("-D")) {
      for (const char* hidden : {"\"-D", "'-D", ",-D", "-define-macro"})
        is_unclear_ = is_unclear_ || word.find(hidden) != std::string::npos;
      continue;
    }
    word.erase(0, 2);
    if (word.empty()) words >> word;
    is_unclear_ = is_unclear_ || word.find_first_not_of(kNameLetters) != word.find_first_of("=(");
    const std::size_t sign = word.find('=');
    // A driver that reads the quotes in another way finds no file name at all.
    define(sign == std::string::npos ? word + " 1" : replace_all(word.replace(sign, 1, " "), "\\\"", "\""));
  }
}

void IncludeMacros::define(std::string_view definition) {
  const std::size_t end = std::min(definition.find_first_not_of(kNameLetters), definition.size());
  intern(definitions_[std::string(definition.substr(0, end))], std::string(definition.substr(end)));
}

std::optional<IncludeMacros::Expansion> IncludeMacros::expand(std::string_view operand) const try {
  require_certain(!is_unclear_);
  MacroExpander expander(definitions_);
  const MacroTokens tokens = expander.expand(macro_tokens(operand));
  const std::string name = tokens.size() == 1 ? tokens[0].text : spelling_of(tokens);
  require_certain(name.size() > 2 &&
                  ((name[0] == '"' && name.back() == '"') || (name[0] == '<' && name.back() == '>')));
  Expansion expansion{name.substr(1, name.size() - 2)};
  for (const std::string& check : expander.checks)
    expansion.checks += fmt::format("{}\n{}\n#endif\n", check, kFailedCheck);
  return expansion;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace fusion_cache::definition
