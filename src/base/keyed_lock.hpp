#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

namespace fusion_cache {

/// A mutex for each key, so that a piece of work is in flight once while other pieces go on.
template <class Key>
class KeyedMutex {
 public:
  class Lock {
   public:
    Lock(KeyedMutex& owner, Key key) : owner_(owner), key_(std::move(key)) {
      std::unique_lock lock(owner_.mutex_);
      owner_.released_.wait(lock, [&] { return owner_.held_.insert(key_).second; });
    }
    Lock(KeyedMutex& owner, Key key, std::try_to_lock_t /*tag*/) : owner_(owner), key_(std::move(key)) {
      const std::lock_guard lock(owner_.mutex_);
      is_held_ = owner_.held_.insert(key_).second;
    }
    ~Lock() {
      if (!is_held_) return;
      const std::lock_guard lock(owner_.mutex_);
      owner_.held_.erase(key_);
      owner_.released_.notify_all();
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    [[nodiscard]] bool is_held() const { return is_held_; }

   private:
    KeyedMutex& owner_;
    Key key_;
    bool is_held_ = true;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<Key> held_;
};

}  // namespace fusion_cache
