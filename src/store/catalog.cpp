#include "store/catalog.hpp"

#include "base/text.hpp"

namespace fusion_cache::store {

namespace {

constexpr std::int64_t kDefaultMaxBytes = 2'000'000'000;

/// A bad cap must not cost a program its start, nor its cache.
std::int64_t usable_cap(std::optional<std::int64_t> given, const Warn& warn) {
  try {
    if (!given) return default_max_bytes();
  } catch (const Error& error) {
    warn(error.what());
    return kDefaultMaxBytes;
  }
  if (*given < 0) warn(fmt::format("a cache's size cap cannot be {}; going on without one", *given));
  return std::max<std::int64_t>(*given, 0);
}

}  // namespace

std::int64_t default_max_bytes() {
  const std::string text = environment("FUSION_CACHE_MAX_SIZE");
  const std::optional<std::int64_t> bytes = text.empty() ? kDefaultMaxBytes : parse_bytes(text);
  if (!bytes) refuse("FUSION_CACHE_MAX_SIZE needs a size such as 200M or 5G, not '{}'", text);
  return *bytes;
}

void print_warning(std::string_view message) {
  const std::string line = fmt::format("fusion-cache: warning: {}\n", message);
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

std::string default_cache_path() {
  if (std::string path = environment("FUSION_CACHE_PATH"); !path.empty()) return path;
  std::string folder = environment("XDG_CACHE_HOME");
  if (folder.empty() && !environment("HOME").empty()) folder = environment("HOME") + "/.cache";
  return folder.empty() ? "" : folder + "/fusion-cache/cache.db";
}

Catalog::Catalog(const std::string& path, const std::vector<Shipped>& shipped, Warn warn,
                 std::optional<std::int64_t> max_bytes) {
  const std::int64_t cap = usable_cap(max_bytes, warn);
  backends_ = std::make_shared<Backends>(path, shipped, std::move(warn), cap);
}

Catalog Catalog::strict() const {
  Catalog copy = *this;
  copy.need_ = Need::Strict;
  return copy;
}

Catalog Catalog::impatient_after(std::stop_token stop) const {
  Catalog copy = *this;
  copy.stop_ = std::move(stop);
  return copy;
}

}  // namespace fusion_cache::store
