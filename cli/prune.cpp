#include "base/text.hpp"
#include "contents.hpp"
#include "selection.hpp"
#include "store/names.hpp"

namespace fusion_cache::cli {

int prune_command(const Arguments& arguments) {
  const std::optional<std::int64_t> max_bytes =
      arguments.max_size.empty() ? store::default_max_bytes() : parse_bytes(arguments.max_size);
  if (!max_bytes) refuse("--max-size needs a size such as 200M or 5G, not '{}'", arguments.max_size);

  const std::string path = required_cache_path(arguments);
  require_existing(path);
  const auto before = static_cast<double>(std::filesystem::file_size(path));

  store::Catalog catalog = store::Catalog(path, {}, print_warning, 0).strict();
  const auto is_called = [](const store::DefinitionRecord& record, const std::string& text) {
    return record.name == text || record.id.is_spelt_by(text);
  };
  for (const std::string& text : arguments.remove) {
    if (std::ranges::none_of(catalog.list<store::DefinitionRecord>(),
                             [&](const auto& record) { return is_called(record, text); }))
      refuse("--remove: {} has no fusion with the name or ID '{}'", path, text);
  }
  const auto goes = [&](const store::DefinitionRecord& record) {
    return (arguments.superseded && store::is_superseded(record.name, record.id)) ||
           std::ranges::any_of(arguments.remove, [&](const std::string& text) { return is_called(record, text); });
  };
  std::size_t damaged = 0;
  std::size_t removed = 0;
  std::size_t evicted = 0;
  catalog.write([&](store::Store& store) {
    damaged = store.verify(true).faults.size();
    if (arguments.superseded || !arguments.remove.empty()) removed = remove_fusions(store, goes);
    evicted = store.prune(*max_bytes > 0 ? *max_bytes : INT64_MAX / 2);
  });
  const std::uintmax_t bytes = std::filesystem::file_size(path);
  if (arguments.json) {
    print_json({{"removed", removed},
                {"evicted", evicted},
                {"damaged", damaged},
                {"set_aside", catalog.was_set_aside()},
                {"bytes", bytes}});
  } else {
    fmt::print("{}: from {} to {}; {} and {} removed, {} evicted.\n", path, format_bytes(before),
               format_bytes(static_cast<double>(bytes)), counted(removed, "fusion"), counted(damaged, "damaged record"),
               counted(evicted, "record"));
  }
  return 0;
}

}  // namespace fusion_cache::cli
