#include "base/collections.hpp"
#include "base/text.hpp"
#include "contents.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {

int import_command(const Arguments& arguments) {
  const auto sources = mapped(arguments.files, open_existing);
  store::Store cache(required_cache_path(arguments), store::Store::Access::Write);
  std::size_t taken = 0;
  cache.transaction([&] {
    for (const auto& source : sources) {
      if (std::error_code ignored; std::filesystem::equivalent(source->path(), cache.path(), ignored)) continue;
      taken += cache.merge(*source, !arguments.no_binaries);
      if (source->damaged() > 0)
        print_warning(fmt::format("{}: left out {}", source->path(), counted(source->damaged(), "damaged record")));
    }
  });
  arguments.json ? print_json({{"records", taken}})
                 : fmt::print("Took {} from {} into {}.\n", counted(taken, "record"), counted(sources.size(), "file"),
                              cache.path());
  return 0;
}

}  // namespace fusion_cache::cli
