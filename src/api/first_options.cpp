// The constructors that programs call if they were compiled against release 0.1.0, whose `CacheOptions` ends earlier.

#include "fusion_cache/cache.hpp"

namespace fusion_cache::api {

struct FirstOptions {
  std::optional<std::filesystem::path> path;
  std::vector<std::filesystem::path> shipped;
  std::vector<std::span<const unsigned char>> embedded;
  std::optional<std::int64_t> max_bytes;
  OnMiss on_miss;
  std::chrono::duration<double> tune_budget;
  bool use_clblast;
  std::string device;
  std::function<void(std::string_view)> log;

  [[nodiscard]] CacheOptions widened() const {
    return {path, shipped, embedded, max_bytes, on_miss, tune_budget, use_clblast, device, log};
  }
};

// Each constructor has two symbols: for a whole object, and for a base.
FUSION_CACHE_API void construct(void* place,
                                const FirstOptions& options) asm("_ZN12fusion_cache5CacheC1ERKNS_12CacheOptionsE");
FUSION_CACHE_API void construct_base(void* place,
                                     const FirstOptions& options) asm("_ZN12fusion_cache5CacheC2ERKNS_12CacheOptionsE");
FUSION_CACHE_API void construct(void* place, cl_command_queue queue, const FirstOptions& options) asm(
    "_ZN12fusion_cache5CacheC1EP17_cl_command_queueRKNS_12CacheOptionsE");
FUSION_CACHE_API void construct_base(void* place, cl_command_queue queue, const FirstOptions& options) asm(
    "_ZN12fusion_cache5CacheC2EP17_cl_command_queueRKNS_12CacheOptionsE");

void construct(void* place, const FirstOptions& options) { new (place) Cache(options.widened()); }
void construct_base(void* place, const FirstOptions& options) { construct(place, options); }

void construct(void* place, cl_command_queue queue, const FirstOptions& options) {
  new (place) Cache(queue, options.widened());
}

void construct_base(void* place, cl_command_queue queue, const FirstOptions& options) {
  construct(place, queue, options);
}

}  // namespace fusion_cache::api
