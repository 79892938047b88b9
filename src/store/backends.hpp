#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <variant>

#include "store/store.hpp"

namespace fusion_cache::store {

/// A file's path, or its bytes.
using Shipped = std::variant<std::string, std::span<const unsigned char>>;
using Warn = std::function<void(std::string_view)>;

/// "PATH: ignoring 2 damaged records".
std::string damage_warning(const std::string& path, std::size_t records);

/// The stores behind a `Catalog`, which describes each member: opening them, and going on when one fails.
class Backends {
 public:
  using Visit = std::function<void(Store&, bool is_shipped)>;

  /// `max_bytes` is 0 for no cap.
  Backends(const std::string& path, const std::vector<Shipped>& shipped, Warn warn, std::int64_t max_bytes);
  ~Backends() { record_uses(); }
  Backends(const Backends&) = delete;
  Backends& operator=(const Backends&) = delete;

  [[nodiscard]] const std::string& path() const { return backends_[kLocal].path; }
  [[nodiscard]] bool was_set_aside() const { return was_set_aside_; }
  void warn(std::string_view message) const { warn_(message); }
  std::size_t damaged();
  std::string unusable_shipped();

  bool refresh();
  void read(const Visit& visit);
  void write(const std::function<void(Store&)>& work, bool is_strict);
  void record_uses();

 private:
  struct Backend {
    std::string path = {};  // empty where it is in memory
    std::uint64_t inode = 0;
    std::unique_ptr<Store> store = {};
  };
  // Positions in `backends_`. The shipped caches follow.
  static constexpr std::size_t kMemory = 0;  // in use once the file cannot be written
  static constexpr std::size_t kLocal = 1;

  // These need the lock.
  void open(std::size_t which);
  /// Runs `work`, which uses that back end, and closes it if it fails.
  void guard(std::size_t which, const std::function<void()>& work);
  void write_local(const std::function<void(Store&)>& work, bool is_strict);
  void set_aside(const std::string& cause);

  const Warn warn_;
  const std::int64_t max_bytes_;
  std::atomic<bool> was_set_aside_ = false;
  std::mutex mutex_;  // guards the rest, but for the paths
  std::vector<Backend> backends_;
  std::size_t damaged_ = 0;
};

}  // namespace fusion_cache::store
