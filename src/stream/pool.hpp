#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "opencl/queue.hpp"

namespace fusion_cache::stream {

class Pool;

/// A tensor's memory. A pooled one goes back when it is destroyed; the caller's own is only released.
struct Storage {
  Storage(opencl::Memory buffer, std::int64_t size, std::shared_ptr<Pool> from)
      : memory(std::move(buffer)), bytes(size), pool(std::move(from)) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  opencl::Memory memory;
  std::int64_t bytes;
  std::shared_ptr<Pool> pool;
  std::size_t input = 0;  ///< its place among the pending operations' inputs, if it is there
};

/// Buffers for one in-order queue, on which the next command may use a buffer as soon as it is given back. For any
/// thread.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  explicit Pool(opencl::Queue queue) : queue_(std::move(queue)) {}

  std::shared_ptr<Storage> take(std::int64_t bytes);
  /// The buffer is never reused, since someone else may now hold it.
  void disown(Storage& storage);
  /// What it has allocated, in use or not.
  std::int64_t bytes();

 private:
  friend struct Storage;

  opencl::Queue queue_;
  std::mutex mutex_;
  std::multimap<std::int64_t, opencl::Memory> idle_;
  std::int64_t allocated_ = 0;
  std::int64_t in_use_ = 0;
  std::int64_t most_in_use_ = 0;
};

}  // namespace fusion_cache::stream
