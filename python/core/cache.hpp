#pragma once

#include <atomic>
#include <mutex>

#include "bindings.hpp"
#include "fusion_cache/cache.hpp"
#include "stream/pool.hpp"

namespace fusion_cache::python {

/// `Cache`, with a pool for arrays.
class PyCache {
 public:
  /// A `queue` of 0 makes one. `on_progress` gets a line of text, on any thread, and None once the work has ended.
  PyCache(CacheOptions options, std::uintptr_t queue, const std::optional<nb::callable>& on_progress);
  ~PyCache();
  PyCache(const PyCache&) = delete;
  PyCache& operator=(const PyCache&) = delete;

  Cache& cache() { return *cache_; }
  [[nodiscard]] const opencl::Queue& queue() const { return *queue_; }
  stream::Pool& pool() { return *pool_; }
  /// Refuses a cache from before a fork.
  void expect_usable() const { static_cast<void>(cache_->queue()); }

  /// The library warns on any thread, where taking the GIL could deadlock. This passes its warnings on to Python.
  void raise_warnings();

 private:
  std::mutex warnings_mutex_;
  std::vector<std::string> warnings_;
  std::atomic<bool> has_warnings_ = false;
  nb::object on_progress_;
  std::optional<Cache> cache_;
  std::unique_ptr<opencl::Queue> queue_;
  std::shared_ptr<stream::Pool> pool_;
};

/// A row-major tensor on a cache's device.
struct DeviceArray {
  nb::object cache;
  std::shared_ptr<stream::Storage> storage;
  DType type;
  Extents shape;

  static DeviceArray empty(nb::handle cache, DType type, const Extents& shape);
  [[nodiscard]] PyCache& owner() const { return *nb::inst_ptr<PyCache>(cache); }
};

/// Refuses a size that is negative, and a shape too large to count.
std::int64_t bytes_in(DType type, const Extents& shape);

}  // namespace fusion_cache::python
