#include "base/text.hpp"
#include "contents.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {

int prune_command(const Arguments& arguments) {
  const std::optional<std::int64_t> max_bytes =
      arguments.max_size.empty() ? store::default_max_bytes() : parse_bytes(arguments.max_size);
  if (!max_bytes) refuse("--max-size needs a size such as 200M or 5G, not '{}'", arguments.max_size);
  const bool has_cap = *max_bytes > 0 || !arguments.max_size.empty();
  const std::string path = required_cache_path(arguments);
  require_existing(path);
  const auto before = static_cast<double>(std::filesystem::file_size(path));

  store::Catalog catalog(path, {}, print_warning, 0);
  const store::Catalog::Insistence must_write(catalog);
  std::size_t damaged = 0;
  std::size_t evicted = 0;
  catalog.write([&](store::Store& store) {
    damaged = store.verify(true).faults.size();
    evicted = store.prune(has_cap ? *max_bytes : INT64_MAX / 2);
  });
  const std::uintmax_t bytes = std::filesystem::file_size(path);
  arguments.json ? print_json({{"evicted", evicted}, {"damaged", damaged}, {"bytes", bytes}})
                 : fmt::print("{}: from {} to {}; {} evicted, {} damaged removed.\n", path, format_bytes(before),
                              format_bytes(static_cast<double>(bytes)), counted(evicted, "record"), damaged);
  return 0;
}

}  // namespace fusion_cache::cli
