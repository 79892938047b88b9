#include "opencl/log_lines.hpp"

#include <fmt/format.h>

#include <iomanip>
#include <sstream>

#include "base/text.hpp"

namespace fusion_cache::opencl {
namespace {

constexpr std::string_view kWholeText = "<kernel>";

std::string declared_place(const std::vector<std::string>& lines, std::size_t physical) {
  std::string file(kWholeText);
  std::size_t number = 1;
  for (std::size_t i = 0; i + 1 < physical && i < lines.size(); ++i) {
    ++number;
    if (!lines[i].starts_with("#line ")) continue;
    std::istringstream operands(lines[i].substr(lines[i].find(' ')));
    if (operands >> number >> std::ws && operands.peek() == '"') operands >> std::quoted(file);
  }
  return fmt::format("{}:{}", file, number);
}

}  // namespace

std::string with_line_directives_applied(std::string_view log, std::string_view source) {
  if (source.empty()) return std::string(log);
  const std::vector<std::string> source_lines = split(source, '\n');
  std::vector<std::string> messages = split(log, '\n');
  for (std::string& message : messages) {
    const std::vector<std::string> fields = split(message, ':');
    if (fields.size() < 3 || fields[0] != kWholeText) continue;
    if (const auto physical = parse_number<std::size_t>(fields[1]))
      message.replace(0, fields[0].size() + 1 + fields[1].size(), declared_place(source_lines, *physical));
  }
  return join(messages, "\n");
}

}  // namespace fusion_cache::opencl
