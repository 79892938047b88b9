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
#include "definition/include_macros.hpp"
#include "definition/source_lines.hpp"

namespace fusion_cache::definition {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxBytes = 16'000'000;
constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxIncludes = 20'000;
/// Of files inside themselves. Conditions are not evaluated, so their number can double with each level.
constexpr std::size_t kMaxRepeats = 1100;
/// Embedded headers count as files in this folder, which cannot exist.
constexpr std::string_view kEmbeddedFolder = "/dev/null/embedded";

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

/// What a source can include besides files that it names outright.
struct Surroundings {
  std::map<fs::path, std::string_view> embedded = {};
  std::optional<IncludeMacros> macros = {};
};

class Inliner {
 public:
  /// A file without a guard is repeated inside itself `levels` deep. With 0, the text is only good as a key.
  Inliner(std::vector<fs::path> folders, std::size_t levels, Surroundings surroundings)
      : folders_(std::move(folders)),
        levels_(levels),
        embedded_(std::move(surroundings.embedded)),
        macros_(std::move(surroundings.macros)) {}

  /// False where the text does not say which file it reads.
  bool add(const std::vector<SourceLine>& lines, const std::vector<fs::path>& beside) {
    std::string closing;
    for (const SourceLine& line : lines) {
      std::string text = line.text;
      if (line.directive == "include") {
        const std::optional<IncludeMacros::Expansion> file = file_named_by(line);
        if (!file) return false;
        if (const auto header = find(file->name, beside)) {
          if (line.starts_in_comment) text_ += "*/\n";
          text_ += file->checks;
          if (!add(*header)) return false;
          text = fmt::format("#line {}{}", line.last + 1, line.ends_in_comment ? " /*" : "");
        }
      } else if (line.directive == "define" && macros_) {
        macros_->define(line.operand + (line.ends_in_comment ? "/*" : ""));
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

  /// In a repeat that was skipped, a macro may name another file.
  [[nodiscard]] bool is_ambiguous() const { return is_ambiguous_ || (has_followed_macros_ && has_skipped_repeats_); }
  [[nodiscard]] bool has_repeats() const { return repeats_ > 0; }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  /// A compiler looks for a header's own includes in the folder where it found it, even if that holds only a link.
  struct Header {
    fs::path file;
    fs::path folder;
    bool operator==(const Header&) const = default;
  };

  std::optional<IncludeMacros::Expansion> file_named_by(const SourceLine& line) {
    const std::string& operand = line.operand;
    if (operand.starts_with('"') || operand.starts_with('<'))
      return IncludeMacros::Expansion{operand.substr(1, operand.find_first_of("\">", 1) - 1)};
    has_followed_macros_ = true;
    return macros_ && !line.ends_in_comment ? macros_->expand(operand) : std::nullopt;
  }

  /// `beside` has the includer's folder, then that of its link's target.
  std::optional<Header> find(std::string_view name, const std::vector<fs::path>& beside) {
    std::vector<fs::path> folders = folders_;
    folders.insert(folders.begin(), beside.front());
    folders.push_back(beside.back());
    folders.emplace_back(kEmbeddedFolder);
    std::error_code ignored;
    std::vector<Header> found;
    std::vector<Header> embedded;
    for (const fs::path& folder : folders) {
      const fs::path path = folder / name;
      if (const fs::path normal = path.lexically_normal(); embedded_.contains(normal))
        intern(embedded, {normal, normal.parent_path()});
      if (fs::is_regular_file(path, ignored))
        intern(found,
               {fs::canonical(path, ignored), fs::canonical(fs::absolute(path, ignored).parent_path(), ignored)});
    }
    // Programs often embed a file that the driver could also find.
    if (embedded.size() == 1 && found.size() == 1 && text_of(embedded[0]) == text_of(found[0])) {
      embedded[0].folder = found[0].folder;
      found.clear();
    }
    found.insert(found.begin(), embedded.begin(), embedded.end());
    is_ambiguous_ = is_ambiguous_ || found.size() > 1;
    return found.empty() ? std::nullopt : std::optional(found.front());
  }

  [[nodiscard]] std::string text_of(const Header& header) const {
    const auto embedded = embedded_.find(header.file);
    return embedded != embedded_.end() ? std::string(embedded->second) : read_file(header.file, kMaxBytes);
  }

  bool add(const Header& header) {
    if (!files_.contains(header.file)) files_[header.file] = source_lines(text_of(header));
    const std::vector<SourceLine>& lines = files_.at(header.file);
    if (const auto level = static_cast<std::size_t>(std::ranges::count(open_, header)); level > 0) {
      if (is_guarded(lines)) return true;
      if (levels_ == 0) return has_skipped_repeats_ = true;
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
  std::map<fs::path, std::string_view> embedded_;
  std::optional<IncludeMacros> macros_;
  std::map<fs::path, std::vector<SourceLine>> files_;
  std::vector<Header> open_;
  std::vector<fs::path> guarded_;
  std::string text_;
  std::size_t included_ = 0;
  std::size_t repeats_ = 0;
  bool is_ambiguous_ = false;
  bool has_followed_macros_ = false;
  bool has_skipped_repeats_ = false;
};

std::optional<program::Source> inlined(const program::Source& source, const fs::path& folder, bool driver_reads_files,
                                       const Surroundings& surroundings) {
  Options options(source.options, folder);
  if (!options.has_only_plain_folders) return std::nullopt;
  options.folders.emplace_back(".");
  append(options.folders, Options(driver_options(), ".").folders);
  const std::vector<SourceLine> lines = source_lines(source.text);
  for (std::size_t levels = driver_reads_files ? 0 : kMaxDepth / 2;; levels /= 2) {
    Inliner inliner(options.folders, levels, surroundings);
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

Surroundings surroundings_of(const program::Source& source, const std::vector<EmbeddedHeader>& headers) {
  Surroundings surroundings;
  for (const EmbeddedHeader& header : headers)
    surroundings.embedded.emplace((fs::path(kEmbeddedFolder) / header.name).lexically_normal(), header.text);
  // A header that the driver forces in may define anything.
  const std::string added = driver_options();
  if (Options(added, ".").forced_headers.empty()) surroundings.macros.emplace(source.options + added);
  return surroundings;
}

}  // namespace

std::optional<program::Source> self_contained(const program::Source& source, const fs::path& folder,
                                              bool driver_reads_files) {
  return inlined(source, folder, driver_reads_files, {});
}

std::optional<program::Source> as_the_driver_reads(const program::Source& source,
                                                   const std::vector<EmbeddedHeader>& headers) {
  return inlined(source, ".", true, surroundings_of(source, headers));
}

std::optional<program::Source> portable_source(const program::Source& source,
                                               const std::vector<EmbeddedHeader>& headers) {
  return inlined(source, ".", false, surroundings_of(source, headers));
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
    has_any = has_any || is_unread || line.text == IncludeMacros::kFailedCheck;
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
