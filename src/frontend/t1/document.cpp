#include "frontend/t1/document.hpp"

#include <nlohmann/json.hpp>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::frontend::t1 {
namespace {

using Json = nlohmann::json;

constexpr int kMaxNesting = 64;

/// Blanks comments, and commas before closing brackets, which JSON as people save it may have. Refuses deep nesting.
std::string strict_json(std::string_view json) {
  std::string text(json);
  std::size_t last = 0;  // the latest character that means something
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "//") == 0 || text.compare(i, 2, "/*") == 0) {
      const std::string_view closing = text[i + 1] == '/' ? "\n" : "*/";
      const std::size_t end = std::min(text.find(closing, i + 2), text.size()) + closing.size();
      for (; i < std::min(end, text.size()); ++i) text[i] = text[i] == '\n' ? '\n' : ' ';
      --i;
      continue;
    }
    if (std::isspace(static_cast<unsigned char>(text[i])) != 0) continue;
    if (text[i] == '}' || text[i] == ']') {
      --depth;
      if (text[last] == ',') text[last] = ' ';
    }
    if ((text[i] == '{' || text[i] == '[') && ++depth > kMaxNesting)
      refuse("values nest more than {} deep", kMaxNesting);
    last = i;
    if (text[i] != '"') continue;
    for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1U : 0U;
  }
  return text;
}

std::string path_of(const std::string& parent, const std::string& key) {
  return parent.empty() ? key : parent + "." + key;
}

}  // namespace

Document::Document(std::string_view text) try : json_(std::make_unique<const Json>(Json::parse(strict_json(text)))) {
} catch (const Json::exception& error) {
  const std::string_view message = error.what();
  refuse("{}", message.substr(message.find("] ") + 2));
}

Document::~Document() = default;

Field Document::root() { return {*this, *json_, ""}; }

void Document::collect_unread(const Json& json, const std::string& path, std::vector<std::string>& paths) const {
  constexpr std::size_t kMostPaths = 40;
  if (!json.is_structured()) return;
  for (const auto& [key, value] : json.items()) {
    if (json.is_array()) {
      collect_unread(value, path, paths);
    } else if (read_.contains(&value)) {
      collect_unread(value, path_of(path, key), paths);
    } else if (!value.is_null() && paths.size() < kMostPaths) {
      intern(paths, path_of(path, key));
    }
  }
}

std::vector<std::string> Document::unread_paths() const {
  std::vector<std::string> paths;
  collect_unread(*json_, "", paths);
  return paths;
}

Field::Field(Document& document, const Json& json, std::string path)
    : document_(&document), json_(&json), path_(std::move(path)) {
  document.read_.insert(json_);
}

bool Field::has(const std::string& key) const {
  return json_->is_object() && json_->contains(key) && !json_->at(key).is_null();
}

Field Field::operator[](const std::string& key) const {
  if (!has(key)) refuse("{} is missing", path_of(path_, key));
  return {*document_, json_->at(key), path_of(path_, key)};
}

std::vector<Field> Field::items(const std::string& key, std::size_t most) const {
  if (!has(key)) refuse_misspelling_of(key);
  if (!has(key)) return {};
  const Field list = (*this)[key];
  if (!list.json_->is_array()) return {list};
  if (list.json_->size() > most) refuse("{} can have at most {} items", list.path_, most);
  std::size_t position = 0;
  return mapped(*list.json_, [&](const Json& item) {
    return Field(*document_, item, fmt::format("{}[{}]", list.path_, position++));
  });
}

void Field::pass_over(const std::string& key) const {
  if (!has(key)) return;
  const Field field = (*this)[key];
  if (!field.json_->is_object()) return;
  for (const auto& [inner, value] : field.json_->items()) field.pass_over(inner);
}

std::string Field::text() const {
  if (json_->is_boolean()) return json_->get<bool>() ? "1" : "0";
  return json_->is_string() ? json_->get<std::string>() : json_->dump();
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  const std::int64_t found = Formula(path_, text()).size({}).constant();
  if (found < least || found > most) refuse("{} is {}; it must be from {} to {}", path_, found, least, most);
  return found;
}

std::size_t Field::choice(const std::vector<std::string>& words) const {
  if (!contains(words, text())) refuse("{} is {}; it must be one of {}", path_, text(), join(words));
  return position_of(words, text());
}

std::optional<std::size_t> Field::lenient_choice(const std::vector<std::string>& words) const {
  if (contains(words, text())) return position_of(words, text());
  remark(fmt::format("is {}, which is not one of {}, and has no effect", text(), join(words)));
  return std::nullopt;
}

void Field::remark(std::string_view text) const { document_->remarks.push_back(fmt::format("{} {}", path_, text)); }

/// Other tools add keys of their own, so only a near miss is refused.
void Field::refuse_misspelling_of(const std::string& key) const {
  if (!json_->is_object()) return;
  for (const auto& [other, value] : json_->items()) {
    if (other != key && (lowercase(other) == lowercase(key) || lowercase(other) + "s" == lowercase(key)))
      refuse("{} has the key '{}'; did you mean '{}'?", path_, other, key);
  }
}

}  // namespace fusion_cache::frontend::t1
