#include "output.hpp"

#include <fmt/core.h>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "search/space.hpp"

namespace fusion_cache::cli {
namespace {

std::string markdown_cell(const std::string& text) {
  std::string cell;
  for (const char c : printable(text)) {
    if (std::string_view("\\|`*_<>[]&").find(c) != std::string_view::npos) cell += '\\';
    cell += c;
  }
  return cell;
}

}  // namespace

std::string valid_utf8(const std::string& text) { return Json::parse(json_text(text)).get<std::string>(); }

std::string printable(const std::string& text) {
  std::string shown;
  for (const char c : valid_utf8(text)) {
    const auto byte = static_cast<unsigned char>(c);
    // U+0080 to U+009F are controls too.
    const bool ends_control = shown.ends_with('\xC2') && byte < 0xA0;
    if (ends_control) shown.pop_back();
    shown += ends_control || byte < ' ' || byte == 0x7F ? ' ' : c;
  }
  return shown;
}

void create_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail(ErrorKind::Storage, "cannot create {}: {}", folder.string(), error.message());
}

std::string json_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }
void print_json(const Json& json) { fmt::print("{}", json_text(json)); }

Json microseconds(double nanoseconds) { return nanoseconds > 0 ? Json(nanoseconds / 1e3) : Json(); }

Json sizes_json(const std::vector<std::string>& dimensions, const std::vector<std::int64_t>& sizes) {
  Json json = Json::object();
  for (std::size_t i = 0; i < std::min(dimensions.size(), sizes.size()); ++i) json[dimensions[i]] = sizes[i];
  return json;
}

Json config_json(const std::string& config) {
  Json json = Json::object();
  for (const auto& [name, value] : search::settings_of(config)) {
    json[name] = value;
    if (const auto real = parse_number<double>(value); real && std::isfinite(*real)) json[name] = *real;
    if (const auto whole = parse_number<std::int64_t>(value)) json[name] = *whole;
  }
  return json;
}

Json stats_json(const Stats& stats, double context_ms, double ready_ms) {
  return {{"compiles", stats.compiles}, {"loads", stats.loads},   {"trials", stats.trials},
          {"launches", stats.launches}, {"misses", stats.misses}, {"context_ms", context_ms},
          {"ready_ms", ready_ms}};
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    is_right_aligned_.push_back(heading.ends_with('>'));
    if (is_right_aligned_.back()) heading.pop_back();
  }
  rows_.push_back(std::move(headings));
}

void Table::print(std::string_view indent) const {
  std::vector<std::size_t> widths(is_right_aligned_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += (is_right_aligned_[i] ? padding + printable(row[i]) : printable(row[i]) + padding) + "  ";
    }
    fmt::print("{}{}\n", indent, line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void Table::print_markdown() const {
  for (const auto& row : rows_) {
    fmt::print("| {} |\n", join(mapped(row, markdown_cell), " | "));
    if (&row == rows_.data())
      fmt::print("|{}|\n",
                 join(mapped(is_right_aligned_, [](bool right) { return std::string(right ? "--:" : "---"); }), "|"));
  }
}

std::string speedup(double before_ns, double after_ns) {
  return before_ns > 0 && after_ns > 0 ? fmt::format("{:.2f}x", before_ns / after_ns) : "-";
}
std::string duration_or_dash(double nanoseconds) { return nanoseconds > 0 ? format_duration(nanoseconds) : "-"; }

}  // namespace fusion_cache::cli
