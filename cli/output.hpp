#pragma once

#include <nlohmann/json.hpp>

#include "fusion_cache/cache.hpp"
#include "store/catalog.hpp"

namespace fusion_cache::cli {

using Json = nlohmann::ordered_json;

/// With U+FFFD for the bytes that are not.
std::string valid_utf8(const std::string& text);
/// With spaces for control characters. Names come from users' files, and must not steer a terminal.
std::string printable(const std::string& text);
/// With its parents, unless it exists.
void create_folder(const std::filesystem::path& folder);

/// Bytes that are not UTF-8 are replaced.
std::string json_text(const Json& json);
void print_json(const Json& json);
using store::print_warning;

/// Null for 0, which stands for a time that is not known.
Json microseconds(double nanoseconds);
Json sizes_json(const std::vector<std::string>& dimensions, const std::vector<std::int64_t>& sizes);
/// Numbers as numbers, and the rest as strings.
Json config_json(const std::string& config);
Json stats_json(const Stats& stats, double context_ms, double ready_ms);

/// Rows of text in aligned columns. A heading that ends in '>' makes its column right-aligned.
class Table {
 public:
  explicit Table(std::vector<std::string> headings);
  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  [[nodiscard]] bool is_empty() const { return rows_.size() == 1; }
  void print(std::string_view indent = "") const;
  void print_markdown() const;

 private:
  std::vector<bool> is_right_aligned_;
  std::vector<std::vector<std::string>> rows_;
};

/// "1.25x", or "-" where either time is unknown.
std::string speedup(double before_ns, double after_ns);
/// The duration, or "-" for 0.
std::string duration_or_dash(double nanoseconds);

}  // namespace fusion_cache::cli
