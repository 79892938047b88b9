#include "base/collections.hpp"
#include "base/text.hpp"
#include "contents.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {

int import_command(const Arguments& arguments) {
  const auto sources = mapped(arguments.files, open_existing);
  store::Catalog catalog = store::Catalog(required_cache_path(arguments), {}, print_warning).strict();
  for (const auto& source : sources) {
    // Damage in a source must not be taken for damage in the cache.
    if (const auto faults = source->check_structure(); !faults.empty())
      refuse("{} is damaged: {}", source->path(), faults[0]);
  }
  std::size_t taken = 0;
  catalog.write([&](store::Store& cache) {
    for (const auto& source : sources) {
      if (std::error_code ignored; std::filesystem::equivalent(source->path(), cache.path(), ignored)) continue;
      taken += cache.merge(*source, !arguments.no_binaries, [](const store::DefinitionRecord& record) {
        print_warning(
            fmt::format("the caches give '{}' different defaults or names of parameters; warm it again to settle them",
                        record.name));
      });
      warn_of_damage(*source);
    }
    warn_of_ambiguous_names(cache);
  });
  arguments.json ? print_json({{"records", taken}})
                 : fmt::print("Took {} from {} into {}.\n", counted(taken, "record"), counted(sources.size(), "file"),
                              catalog.path());
  return 0;
}

}  // namespace fusion_cache::cli
