#include "definition/includes.hpp"

#include <unistd.h>

#include <ctime>
#include <iomanip>
#include <map>
#include <sstream>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "definition/source_lines.hpp"

namespace fusion_cache::definition {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxBytes = 16'000'000;
constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxIncludes = 20'000;
/// Of files inside themselves. Conditions are not evaluated, so their number can double with each level.
constexpr std::size_t kMaxRepeats = 1100;

/// Build options, with those that lead to files taken out.
struct Options {
  std::string rest;
  std::vector<fs::path> folders;
  std::vector<std::string> forced_headers;
  bool has_only_plain_folders = true;

  Options(const std::string& text, const fs::path& base) {
    std::istringstream words(text);
    for (std::string word; words >> word;) {
      const auto takes = [&](std::string_view option) {
        if (!word.starts_with(option)) return false;
        words.clear();
        words.seekg(std::ssize(option) - std::ssize(word), std::ios::cur);
        words >> std::quoted(word);
        return true;
      };
      if (word.starts_with("-i") || word.starts_with("--include") || word.starts_with('@'))
        has_only_plain_folders = false;
      if (takes("-I") || takes("-isystem") || takes("-iquote") || takes("-idirafter")) {
        folders.push_back(base / word);
      } else if (takes("-include") || takes("-imacros")) {
        forced_headers.push_back(word);
      } else {
        rest += (rest.empty() ? "" : " ") + word;
      }
    }
  }
};

/// What drivers add to every build.
std::string driver_options() {
  std::string options;
  for (const char* variable : {"POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND",
                               "CLOVER_EXTRA_BUILD_OPTIONS", "OCLGRIND_BUILD_OPTIONS"}) {
    if (const std::string value = environment(variable); !value.empty()) options += " " + value;
  }
  return options;
}

class Inliner {
 public:
  /// A file without a guard is repeated inside itself `levels` deep. With 0, the text is only good as a key.
  Inliner(std::vector<fs::path> folders, std::size_t levels) : folders_(std::move(folders)), levels_(levels) {}

  /// False where the text does not say which file it reads.
  bool add(const std::vector<SourceLine>& lines, const std::vector<fs::path>& beside) {
    std::string closing;
    for (const SourceLine& line : lines) {
      std::string text = line.text;
      if (line.directive == "include") {
        if (!line.operand.starts_with('"') && !line.operand.starts_with('<')) return false;
        if (const auto header = find(line.operand.substr(1, line.operand.find_first_of("\">", 1) - 1), beside)) {
          if (line.starts_in_comment) text_ += "*/\n";
          if (!add(*header)) return false;
          text = fmt::format("#line {}{}", line.last + 1, line.ends_in_comment ? " /*" : "");
        }
      } else if (contains(std::array{"include_next", "import", "embed", "?"}, line.directive)) {
        return false;
      } else if (line.directive == "pragma" && line.operand == "once" && !open_.empty() && closing.empty()) {
        text = line.replaced_by(
            fmt::format("#ifndef INCLUDED_{0}\n#define INCLUDED_{0}", intern(guarded_, open_.back().file)));
        closing = "#endif\n";
      }
      text_ += text + "\n";
      if (text_.size() > kMaxBytes)
        refuse("a kernel's source with its includes is longer than the limit of {} bytes", kMaxBytes);
    }
    text_ += closing;
    return true;
  }

  [[nodiscard]] bool is_ambiguous() const { return is_ambiguous_; }
  [[nodiscard]] bool has_repeats() const { return repeats_ > 0; }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  /// A compiler looks for a header's own includes in the folder where it found it, even if that holds only a link.
  struct Header {
    fs::path file;
    fs::path folder;
    bool operator==(const Header&) const = default;
  };

  /// `beside` has the includer's folder, then that of its link's target.
  std::optional<Header> find(std::string_view name, const std::vector<fs::path>& beside) {
    std::vector<fs::path> folders = folders_;
    folders.insert(folders.begin(), beside.front());
    folders.push_back(beside.back());
    std::error_code ignored;
    std::vector<Header> found;
    for (const fs::path& folder : folders) {
      const fs::path path = folder / name;
      if (fs::is_regular_file(path, ignored))
        intern(found,
               {fs::canonical(path, ignored), fs::canonical(fs::absolute(path, ignored).parent_path(), ignored)});
    }
    is_ambiguous_ = is_ambiguous_ || found.size() > 1;
    return found.empty() ? std::nullopt : std::optional(found.front());
  }

  bool add(const Header& header) {
    if (!files_.contains(header.file)) files_[header.file] = source_lines(read_file(header.file, kMaxBytes));
    const std::vector<SourceLine>& lines = files_.at(header.file);
    if (const auto level = static_cast<std::size_t>(std::ranges::count(open_, header)); level > 0) {
      if (levels_ == 0 || is_guarded(lines)) return true;
      if (++repeats_ > kMaxRepeats) refuse("{} includes itself too often", header.file.string());
      if (level > levels_) {
        text_ += fmt::format("#error this header includes itself more than {} deep\n", levels_);
        return true;
      }
    }
    if (open_.size() == kMaxDepth) refuse("includes nest more than {} deep at {}", kMaxDepth, header.file.string());
    if (++included_ > kMaxIncludes) refuse("a kernel's source includes files more than {} times", kMaxIncludes);
    open_.push_back(header);
    const bool added = add(lines, {header.folder, header.file.parent_path()});
    open_.pop_back();
    return added;
  }

  std::vector<fs::path> folders_;
  std::size_t levels_;
  std::map<fs::path, std::vector<SourceLine>> files_;
  std::vector<Header> open_;
  std::vector<fs::path> guarded_;
  std::string text_;
  std::size_t included_ = 0;
  std::size_t repeats_ = 0;
  bool is_ambiguous_ = false;
};

}  // namespace

std::optional<program::Source> self_contained(const program::Source& source, const fs::path& folder,
                                              bool driver_reads_files) {
  Options options(source.options, folder);
  if (!options.has_only_plain_folders) return std::nullopt;
  options.folders.emplace_back(".");
  append(options.folders, Options(driver_options(), ".").folders);
  const std::vector<SourceLine> lines = source_lines(source.text);
  for (std::size_t levels = driver_reads_files ? 0 : kMaxDepth / 2;; levels /= 2) {
    Inliner inliner(options.folders, levels);
    try {
      if (!inliner.add(lines, {folder}) || (driver_reads_files && inliner.is_ambiguous())) return std::nullopt;
    } catch (const Error&) {
      if (!inliner.has_repeats() || levels == 1) throw;
      continue;
    }
    for (const char* macro : {"__DATE__", "__TIME__", "__TIMESTAMP__", "__has_include"}) {
      if (inliner.text().find(macro) != std::string::npos) return std::nullopt;
    }
    return program::Source{inliner.text(), options.rest};
  }
}

program::Source keyable_source(const std::string& kernel_name, const program::Source& source,
                               const std::string& folder) {
  const auto contained = self_contained(source, folder);
  if (!contained) {
    refuse(
        "{} cannot be cached: it uses the date or time, or reads a file in a way that cannot be followed, such as "
        "through a macro, __has_include, -include or -isystem",
        kernel_name);
  }
  return *contained;
}

std::optional<program::Source> with_unread_includes_refused(const program::Source& contained) {
  if (contained.text.find("include") == std::string::npos) return std::nullopt;
  std::string text;
  bool has_any = false;
  for (const SourceLine& line : source_lines(contained.text)) {
    const bool is_unread = line.directive == "include";
    has_any = has_any || is_unread;
    text += is_unread ? line.replaced_by(fmt::format("#error {} was not found; name its folder with -I", line.operand))
                      : line.text;
    text += '\n';
  }
  return has_any ? std::optional(program::Source{text, contained.options}) : std::nullopt;
}

std::string digest_of_forced_headers() {
  const std::string options = driver_options();
  if (options.empty()) return "";
  std::string text;
  for (const std::string& name : Options(options, ".").forced_headers) text += fmt::format("#include \"{}\"\n", name);
  if (text.empty()) return "";
  // What cannot be keyed gets a key that no other process has.
  static const std::string kUnique = fmt::format("unknown {} {}", getpid(), std::time(nullptr));
  try {
    const std::optional<program::Source> contained = self_contained({text, ""}, ".", true);
    return contained && !with_unread_includes_refused(*contained) ? Hash::of(contained->text).short_hex() : kUnique;
  } catch (const Error&) {
    return kUnique;
  }
}

}  // namespace fusion_cache::definition
