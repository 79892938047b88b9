#include "selection.hpp"

#include <set>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "definition/coverage.hpp"
#include "models.hpp"
#include "output.hpp"

namespace fusion_cache::cli {

using definition::SharedDefinition;

std::string cache_path(const Arguments& arguments) {
  return arguments.cache.empty() ? store::default_cache_path() : arguments.cache;
}

std::string required_cache_path(const Arguments& arguments) {
  std::string path = cache_path(arguments);
  if (path.empty())
    fail(ErrorKind::Storage, "there is no home folder to keep a cache in; pass --cache, or set FUSION_CACHE_PATH");
  return path;
}

std::map<std::string, std::string> assignments(std::string_view option, const std::vector<std::string>& words) {
  std::map<std::string, std::string> values;
  for (const std::string& word : words) {
    const std::size_t sign = word.find('=');
    if (sign == 0 || sign == std::string::npos) refuse("{} needs NAME=VALUE, not '{}'", option, word);
    if (!values.emplace(word.substr(0, sign), word.substr(sign + 1)).second)
      refuse("{} gives {} twice", option, word.substr(0, sign));
  }
  return values;
}

double parse_duration(std::string_view option, const std::string& text) {
  const std::map<std::string, double> units{{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = parse_number<double>(text.substr(0, digits));
  if (!number || !units.contains(text.substr(digits)))
    refuse("{} needs a time such as 500ms, 30s, 5m or 1h, not '{}'", option, text);
  return *number * units.at(text.substr(digits));
}

void check_only(const Arguments& arguments, const std::vector<std::string>& names) {
  for (const std::string& name : arguments.only) {
    if (!contains(names, name)) refuse("--only: there is no fusion '{}'{}", name, suggestion(name, names));
  }
}

std::vector<SharedDefinition> select_definitions(const std::vector<std::string>& files, const Arguments& arguments) {
  std::vector<SharedDefinition> definitions;
  for (const std::string& file : files) {
    const std::vector<SharedDefinition> found = read_any_definitions(file, arguments);
    if (found.empty()) refuse("{} defines no fusion; a fusion is a function whose parameters have types", file);
    append(definitions, found);
  }
  check_only(arguments, mapped(definitions, [](const SharedDefinition& definition) { return definition->title(); }));
  std::erase_if(definitions, [&](const SharedDefinition& definition) {
    return !arguments.only.empty() && !contains(arguments.only, definition->title());
  });
  return definitions;
}

std::map<std::string, std::int64_t> dimension_options(const Arguments& arguments) {
  std::map<std::string, std::int64_t> sizes;
  for (const auto& [name, text] : assignments("--dim", arguments.dimensions)) {
    const std::optional<std::int64_t> size = parse_number<std::int64_t>(text);
    if (!size || *size < 0 || *size > std::int64_t{1} << 48)
      refuse("--dim {}: '{}' is not a size from 0 to 2**48", name, text);
    sizes[name] = *size;
  }
  return sizes;
}

std::map<std::string, std::int64_t> given_dimensions(const Arguments& arguments,
                                                     const std::vector<SharedDefinition>& definitions) {
  std::vector<std::string> known;
  for (const SharedDefinition& definition : definitions) {
    for (const std::string& name : definition->signature().dimensions) intern(known, name);
    append(known, definition->fixed_dimensions);
  }
  std::map<std::string, std::int64_t> sizes = dimension_options(arguments);
  for (const auto& [name, size] : sizes) {
    if (contains(known, name)) continue;
    const std::string message =
        fmt::format("--dim: there is no dimension '{}'; there are {}", name, known.empty() ? "none" : join(known));
    // One list of sizes may serve a whole file, of which --only picks a part.
    if (arguments.only.empty()) refuse("{}", message);
    print_warning(message);
  }
  return sizes;
}

std::vector<runtime::Case> select_cases(const std::vector<SharedDefinition>& definitions, const Arguments& arguments) {
  const std::map<std::string, std::int64_t> given = given_dimensions(arguments, definitions);
  const bool some_have_lines = std::ranges::any_of(
      definitions, [](const SharedDefinition& definition) { return !definition->warm_lines.empty(); });
  std::vector<runtime::Case> cases;
  for (const SharedDefinition& definition : definitions) {
    const std::vector<std::string>& names = definition->signature().dimensions;
    std::vector<definition::WarmLine> lines = definition->warm_lines;
    if (lines.empty() && some_have_lines && arguments.only.empty() &&
        !std::ranges::all_of(names, [&](const std::string& name) { return given.contains(name); })) {
      print_warning(fmt::format("{} is left out, since it has no warm line", definition->signature().name));
      continue;
    }
    if (lines.empty()) lines.emplace_back(names.size());
    std::set<std::pair<Hash, plan::Variant>> seen;
    for (definition::WarmLine& line : lines) {
      for (std::size_t i = 0; i < names.size(); ++i) {
        if (given.contains(names[i])) line[i] = {{given.at(names[i]), given.at(names[i])}};
      }
      for (const auto& [chosen, sizes] : launches_covering(definition, line)) {
        const auto wanted = runtime::Case::of(chosen, sizes);
        if (seen.emplace(chosen->id(), wanted.variant).second) cases.push_back(wanted);
      }
    }
  }
  return cases;
}

std::vector<runtime::Case> cases_to_warm(const Arguments& arguments) {
  const std::vector<SharedDefinition> definitions = select_definitions(arguments.files, arguments);
  std::vector<runtime::Case> cases = select_cases(definitions, arguments);
  for (const SharedDefinition& definition : definitions) {
    if (const auto& other = definition->with_names) cases.push_back(runtime::Case::of(other->definition, other->sizes));
  }
  return cases;
}

}  // namespace fusion_cache::cli
