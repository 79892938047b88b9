#include "definition/includes.hpp"

#include <iomanip>
#include <sstream>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace fusion_cache::definition {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxBytes = 16'000'000;
constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxIncludes = 20'000;

/// What follows `#word` on the line, if it is that directive.
std::optional<std::string_view> directive(std::string_view line, std::string_view word) {
  line = trimmed(line);
  if (!line.starts_with('#') || !trimmed(line.substr(1)).starts_with(word)) return std::nullopt;
  return trimmed(trimmed(line.substr(1)).substr(word.size()));
}

/// The line with its comments blanked. `in_comment` carries over to the next line.
std::string without_comments(std::string line, bool& in_comment) {
  bool in_string = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (!in_comment && line[i] == '"' && (i == 0 || line[i - 1] != '\\')) in_string = !in_string;
    if (!in_comment && !in_string && line.compare(i, 2, "//") == 0) return line.substr(0, i);
    if (!in_string && line.compare(i, 2, in_comment ? "*/" : "/*") == 0) {
      in_comment = !in_comment;
      line.replace(i++, 2, "  ");
    } else if (in_comment) {
      line[i] = ' ';
    }
  }
  return line;
}

class Inliner {
 public:
  explicit Inliner(std::vector<fs::path> folders) : folders_(std::move(folders)) {}

  /// False where an include is a macro.
  bool add(std::string_view text, const fs::path& folder) {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    bool in_comment = false;
    std::size_t number = 0;
    std::string closing;
    for (std::string line : split(text, '\n')) {
      ++number;
      if (line.ends_with('\r')) line.pop_back();
      const std::string code = without_comments(line, in_comment);
      const auto operand = directive(code, "include");
      if (operand && !operand->starts_with('"') && !operand->starts_with('<')) return false;
      if (const auto file =
              operand ? find(operand->substr(1, operand->find_first_of("\">", 1) - 1), folder) : std::nullopt) {
        if (!add_file(*file)) return false;
        line = fmt::format("#line {}{}", number + 1, in_comment ? " /*" : "");
      } else if (directive(code, "pragma") == "once" && !open_.empty() && closing.empty()) {
        line = fmt::format("#ifndef INCLUDED_{0}\n#define INCLUDED_{0}", intern(guarded_, open_.back()));
        closing = "#endif\n";
      }
      text_ += line + "\n";
      if (text_.size() > kMaxBytes)
        refuse("a kernel's source with its includes is longer than the limit of {} bytes", kMaxBytes);
    }
    text_ += closing;
    return true;
  }

  [[nodiscard]] bool is_ambiguous() const { return is_ambiguous_; }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::optional<fs::path> find(std::string_view name, const fs::path& beside) {
    std::vector<fs::path> folders{beside};
    append(folders, folders_);
    std::error_code ignored;
    std::vector<fs::path> files;
    for (const fs::path& folder : folders) {
      if (fs::is_regular_file(folder / name, ignored)) intern(files, fs::canonical(folder / name, ignored));
    }
    is_ambiguous_ = is_ambiguous_ || files.size() > 1;
    return files.empty() ? std::nullopt : std::optional(files.front());
  }

  bool add_file(const fs::path& file) {
    // A file that includes itself has a guard, which would hide the second copy.
    if (contains(open_, file)) return true;
    if (open_.size() == kMaxDepth) refuse("includes nest more than {} deep at {}", kMaxDepth, file.string());
    if (++included_ > kMaxIncludes) refuse("a kernel's source includes files more than {} times", kMaxIncludes);
    open_.push_back(file);
    const bool added = add(read_file(file, kMaxBytes), file.parent_path());
    open_.pop_back();
    return added;
  }

  std::vector<fs::path> folders_;
  std::vector<fs::path> open_;
  std::vector<fs::path> guarded_;
  std::string text_;
  std::size_t included_ = 0;
  bool is_ambiguous_ = false;
};

}  // namespace

std::optional<program::Source> self_contained(const program::Source& source, const fs::path& folder,
                                              bool driver_reads_files) {
  std::vector<fs::path> folders;
  std::string options;
  std::istringstream words(source.options);
  for (std::string word; words >> word;) {
    // -include, -isystem and their kin.
    if (word.starts_with("-i") || word.starts_with("--include")) return std::nullopt;
    if (!word.starts_with("-I")) {
      options += (options.empty() ? "" : " ") + word;
      continue;
    }
    words.clear();
    words.seekg(2 - std::ssize(word), std::ios::cur);
    words >> std::quoted(word);
    folders.push_back(folder / word);
  }
  folders.emplace_back(".");
  Inliner inliner(folders);
  if (!inliner.add(source.text, folder) || (driver_reads_files && inliner.is_ambiguous())) return std::nullopt;
  for (const char* macro : {"__DATE__", "__TIME__", "__TIMESTAMP__", "__has_include"}) {
    if (inliner.text().find(macro) != std::string::npos) return std::nullopt;
  }
  return program::Source{inliner.text(), options};
}

program::Source keyable_source(const std::string& kernel_name, const program::Source& source,
                               const std::string& folder) {
  const auto contained = self_contained(source, folder);
  if (!contained)
    refuse("{} cannot be cached: it uses the date or time, or includes a file that a macro names", kernel_name);
  return *contained;
}

}  // namespace fusion_cache::definition
