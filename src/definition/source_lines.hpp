#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fusion_cache::definition {

/// A line of OpenCL C as the preprocessor sees it: joined with the next wherever it ends in a backslash.
struct SourceLine {
  std::string text;            ///< as it was written, without carriage returns at the ends
  std::size_t last = 0;        ///< the number of its last physical line
  bool has_code = false;       ///< outside comments
  std::string directive = {};  ///< such as "include"; "?" where a comment hides it, and empty for other lines
  std::string operand = {};
  bool starts_in_comment = false;
  bool ends_in_comment = false;

  /// Another directive that can stand in its place, whatever comments it is between.
  [[nodiscard]] std::string replaced_by(std::string_view other) const;
};

std::vector<SourceLine> source_lines(std::string_view text);

/// Whether the file is empty to an include that it reaches itself: it has `#pragma once`, or a guard around all of it.
bool is_guarded(const std::vector<SourceLine>& lines);

}  // namespace fusion_cache::definition
