#include "stream/pool.hpp"

#include <bit>

#include "base/collections.hpp"

namespace fusion_cache::stream {

Storage::~Storage() {
  if (!pool) return;
  const std::lock_guard lock(pool->mutex_);
  pool->in_use_ -= bytes;
  pool->idle_.emplace(bytes, std::move(memory));
}

std::shared_ptr<Storage> Pool::take(std::int64_t bytes) {
  // Eight sizes to each doubling, so that nearly equal tensors share buffers.
  const auto grain =
      std::max<std::int64_t>(static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes))) / 8, 256);
  bytes = std::max(
      bytes, std::min(divide_up(std::max<std::int64_t>(bytes, 1), grain) * grain, queue_.device().largest_buffer));
  const std::lock_guard lock(mutex_);
  opencl::Memory memory;
  if (auto idle = idle_.extract(bytes)) {
    memory = std::move(idle.mapped());
  } else {
    // Sizes that no one asks for any more would otherwise pile up.
    if (allocated_ > std::min(2 * most_in_use_, queue_.device().memory_bytes / 2)) {
      idle_.clear();
      allocated_ = in_use_;
    }
    memory = queue_.allocate(bytes);
    allocated_ += bytes;
  }
  most_in_use_ = std::max(most_in_use_, in_use_ += bytes);
  return std::make_shared<Storage>(std::move(memory), bytes, shared_from_this());
}

void Pool::disown(Storage& storage) {
  const std::shared_ptr<Pool> self = std::exchange(storage.pool, nullptr);
  if (!self) return;
  const std::lock_guard lock(mutex_);
  in_use_ -= storage.bytes;
  allocated_ -= storage.bytes;
}

std::int64_t Pool::bytes() {
  const std::lock_guard lock(mutex_);
  return allocated_;
}

}  // namespace fusion_cache::stream
