#include "selection.hpp"

#include <set>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "frontend/fuse/sizes.hpp"
#include "models.hpp"
#include "output.hpp"

namespace fusion_cache::cli {

using definition::SharedDefinition;

namespace {

/// One `--dim`. A formula may use the `dimensions`, and the sizes that other options give.
definition::DimensionSizes read_dimension(const std::string& name, const std::string& text,
                                          std::vector<std::string> dimensions,
                                          const std::map<std::string, std::int64_t>& singles) {
  if (const auto size = parse_number<std::int64_t>(text); size && *size >= 0 && *size <= frontend::kLargestSize)
    return definition::DimensionSizes::of(*size);
  if (text.find_first_not_of("+-.0123456789") == std::string::npos && text.find_first_of("+-", 1) == std::string::npos)
    refuse("--dim {}: '{}' is not a size from 0 to 2**48", name, text);
  for (const auto& [other, size] : singles) intern(dimensions, other);
  definition::DimensionSizes sizes = frontend::parse_sizes(text, "--dim " + name, dimensions);
  if (!sizes.formula) return sizes;
  sizes.formula = sizes.formula->substitute(tabulated(dimensions.size(), [&](std::size_t i) {
    return singles.contains(dimensions[i]) ? singles.at(dimensions[i]) : ir::Size::symbol(i);
  }));
  const bool is_settled = sizes.formula->is_constant() && sizes.formula->constant() >= 0;
  return is_settled ? definition::DimensionSizes::of(sizes.formula->constant()) : sizes;
}

/// The text of each `--dim`. Refuses a dimension that none of the fusions has.
std::map<std::string, std::string> known_dimensions(const Arguments& arguments,
                                                    const std::vector<SharedDefinition>& definitions) {
  std::vector<std::string> known;
  for (const SharedDefinition& definition : definitions) {
    for (const std::string& name : definition->signature().dimensions) intern(known, name);
    append(known, definition->fixed_dimensions);
  }
  std::map<std::string, std::string> texts = assignments("--dim", arguments.dimensions);
  for (const auto& [name, text] : texts) {
    if (contains(known, name)) continue;
    const std::string message =
        fmt::format("--dim: there is no dimension '{}'; there are {}", name, known.empty() ? "none" : join(known));
    // One list of sizes may serve a whole file, of which --only picks a part.
    if (arguments.only.empty()) refuse("{}", message);
    print_warning(message);
  }
  return texts;
}

}  // namespace

std::string cache_path(const Arguments& arguments) {
  return arguments.cache.empty() ? store::default_cache_path() : arguments.cache;
}

std::string required_cache_path(const Arguments& arguments) {
  std::string path = cache_path(arguments);
  if (path.empty())
    fail(ErrorKind::Storage, "there is no home folder to keep a cache in; pass --cache, or set FUSION_CACHE_PATH");
  return path;
}

std::vector<std::vector<opencl::Device>> selected_kinds(const Arguments& arguments) {
  if (arguments.device != kAllDevices) return {{opencl::select_device(arguments.device)}};
  std::vector<Hash> keys;
  std::vector<std::vector<opencl::Device>> kinds;
  for (const opencl::Device& device : opencl::list_devices()) {
    if (!device.is_available) {
      print_warning(device.name + " is left out, since its driver says that it is not available");
      continue;
    }
    const std::size_t kind = intern(keys, hash_of(device.model, device.architecture, device.driver, device.target));
    kinds.resize(keys.size());
    kinds[kind].push_back(device);
  }
  if (kinds.empty()) fail(ErrorKind::Device, "no OpenCL device is available");
  return kinds;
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
    for (const std::string& remark : found[0]->remarks) print_warning(remark);
    append(definitions, found);
  }
  check_only(arguments, mapped(definitions, [](const SharedDefinition& definition) { return definition->title(); }));
  std::erase_if(definitions, [&](const SharedDefinition& definition) {
    return !arguments.only.empty() && !contains(arguments.only, definition->title());
  });
  return definitions;
}

std::map<std::string, std::int64_t> dimension_options(const Arguments& arguments) {
  const std::map<std::string, std::string> texts = assignments("--dim", arguments.dimensions);
  std::map<std::string, std::int64_t> singles;
  // Each round may settle a formula of the sizes that are known so far.
  for (std::size_t round = 0; round < texts.size(); ++round) {
    for (const auto& [name, text] : texts) {
      try {
        if (const auto sizes = read_dimension(name, text, {}, singles); sizes.is_single())
          singles[name] = sizes.runs[0].first;
      } catch (const Error&) {
        // It may name a dimension that only the fusion knows. If not, it is refused once that is read.
        continue;
      }
    }
  }
  return singles;
}

std::map<std::string, std::int64_t> given_dimensions(const Arguments& arguments, const SharedDefinition& definition) {
  const std::map<std::string, std::int64_t> singles = dimension_options(arguments);
  for (const auto& [name, text] : known_dimensions(arguments, {definition})) {
    if (singles.contains(name)) continue;
    read_dimension(name, text, definition->signature().dimensions, singles);
    refuse("--dim {}: inputs have one size, not '{}'", name, text);
  }
  return singles;
}

std::vector<runtime::Case> select_cases(const std::vector<SharedDefinition>& definitions, const Arguments& arguments) {
  const std::map<std::string, std::int64_t> singles = dimension_options(arguments);
  const std::map<std::string, std::string> given = known_dimensions(arguments, definitions);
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
        if (given.contains(names[i])) line[i] = read_dimension(names[i], given.at(names[i]), names, singles);
      }
      for (const runtime::Case& wanted : runtime::cases_covering(definition, line)) {
        if (seen.emplace(wanted.definition->id(), wanted.variant).second) cases.push_back(wanted);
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
