#pragma once

#include <nlohmann/json_fwd.hpp>
#include <set>

#include "frontend/python/value.hpp"

namespace fusion_cache::frontend::t1 {

class Field;

/// A JSON file as people save it. It knows which of its fields have been read.
class Document {
 public:
  explicit Document(std::string_view text);
  ~Document();

  Field root();
  /// Of the keys that nobody has asked for, without their positions in lists.
  [[nodiscard]] std::vector<std::string> unread_paths() const;

  /// What the user should hear, though it is no error.
  std::vector<std::string> remarks;

 private:
  friend class Field;

  void collect_unread(const nlohmann::json& json, const std::string& path, std::vector<std::string>& paths) const;

  std::unique_ptr<const nlohmann::json> json_;
  std::set<const nlohmann::json*> read_;
};

/// A JSON value that knows its path, for messages.
class Field {
 public:
  static constexpr std::size_t kMaxItems = 1000;

  Field(Document& document, const nlohmann::json& json, std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool has(const std::string& key) const;
  Field operator[](const std::string& key) const;
  /// A value that is not a list is its only item.
  [[nodiscard]] std::vector<Field> items(const std::string& key, std::size_t most = kMaxItems) const;
  /// For a key that rightly makes no difference here.
  void pass_over(const std::string& key) const;

  /// Numbers and lists are read as the Python that they look like.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string text_or(const std::string& key, const std::string& otherwise) const {
    return has(key) ? (*this)[key].text() : otherwise;
  }
  [[nodiscard]] PythonValue value(const PythonScope& scope = {}) const {
    return Formula(path_, text()).evaluate(scope);
  }
  /// Refuses a value outside these bounds.
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  /// The position of its text among these words. Refuses any other.
  [[nodiscard]] std::size_t choice(const std::vector<std::string>& words) const;
  /// The same for a field that release 0.1.0 took with any text. Another word gets a remark, and gives nothing.
  [[nodiscard]] std::optional<std::size_t> lenient_choice(const std::vector<std::string>& words) const;

  void remark(std::string_view text) const;

 private:
  void refuse_misspelling_of(const std::string& key) const;

  Document* document_;
  const nlohmann::json* json_;
  std::string path_;
};

}  // namespace fusion_cache::frontend::t1
