#include "definition/source_lines.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::definition {
namespace {

/// The line with its comments blanked. `in_comment` carries over to the next line.
std::string without_comments(std::string line, bool& in_comment) {
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (quote != 0) {
      if (line[i] == quote) quote = 0;
      if (line[i] == '\\') ++i;
    } else if (line.compare(i, 2, in_comment ? "*/" : "/*") == 0) {
      in_comment = !in_comment;
      line.replace(i++, 2, "  ");
    } else if (in_comment) {
      line[i] = ' ';
    } else if (line.compare(i, 2, "//") == 0) {
      line.resize(i);
    } else if (line[i] == '"' || line[i] == '\'') {
      quote = line[i];
    }
  }
  return line;
}

void read_directive(std::string_view code, SourceLine& line) {
  line.has_code = !code.empty();
  for (const std::string_view sign : {"#", "%:", "?\?="}) {
    if (!code.starts_with(sign)) continue;
    code = trimmed(code.substr(sign.size()));
    const std::size_t end = std::min(code.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"), code.size());
    line.directive = code.empty() && line.ends_in_comment ? "?" : code.substr(0, end);
    line.operand = trimmed(code.substr(end));
    return;
  }
}

std::vector<std::string> physical_lines(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string> lines;
  for (std::string& line : split(text, '\n')) {
    if (line.ends_with('\r')) line.pop_back();
    // A lone carriage return also ends a line. Elsewhere it stays, since the text is part of released IDs.
    if (line.find("include") != std::string::npos) {
      append(lines, split(line, '\r'));
    } else {
      lines.push_back(std::move(line));
    }
  }
  return lines;
}

/// The X of `#ifndef X` or `#if !defined(X)`.
std::string guard_macro(const SourceLine& line) {
  std::string condition = line.operand;
  std::erase_if(condition, [](char c) { return c == ' ' || c == '\t' || c == '(' || c == ')'; });
  if (line.directive == "ifndef") return condition;
  return line.directive == "if" && condition.starts_with("!defined") ? condition.substr(8) : "";
}

}  // namespace

std::string SourceLine::replaced_by(std::string_view other) const {
  return fmt::format("{}{}{}", starts_in_comment ? "*/\n" : "", other, ends_in_comment ? " /*" : "");
}

std::vector<SourceLine> source_lines(std::string_view text) {
  const std::vector<std::string> physical = physical_lines(text);
  std::vector<SourceLine> lines;
  bool in_comment = false;
  for (std::size_t next = 0; next < physical.size();) {
    SourceLine& line = lines.emplace_back(SourceLine{physical[next++]});
    std::string joined = line.text;
    for (; trimmed(physical[next - 1]).ends_with('\\') && next < physical.size(); ++next) {
      joined.resize(joined.rfind('\\'));
      joined += physical[next];
      line.text += "\n" + physical[next];
    }
    line.last = next;
    line.starts_in_comment = in_comment;
    const std::string code = without_comments(std::move(joined), in_comment);
    line.ends_in_comment = in_comment;
    read_directive(trimmed(code), line);
  }
  return lines;
}

bool is_guarded(const std::vector<SourceLine>& lines) {
  const auto is_once = [](const SourceLine& line) { return line.directive == "pragma" && line.operand == "once"; };
  if (std::ranges::any_of(lines, is_once)) return true;
  const auto first = std::ranges::find_if(lines, &SourceLine::has_code);
  const std::string macro = first == lines.end() ? "" : guard_macro(*first);
  if (macro.empty()) return false;
  int depth = 1;
  bool is_defined = false;
  for (auto line = first + 1; line != lines.end(); ++line) {
    const bool names_it = line->operand.substr(0, line->operand.find_first_of(" \t")) == macro;
    if ((depth == 0 && line->has_code) || (depth == 1 && line->directive.starts_with("el")) ||
        (line->directive == "undef" && names_it) || (line->directive == "include" && !is_defined))
      return false;
    is_defined = is_defined || (depth == 1 && line->directive == "define" && names_it);
    depth += line->directive.starts_with("if") ? 1 : line->directive == "endif" ? -1 : 0;
  }
  return is_defined;
}

}  // namespace fusion_cache::definition
