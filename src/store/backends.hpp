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

/// How long a write waits for other processes, and what its failure means.
enum class Need : std::uint8_t {
  Note,    ///< it is dropped after a moment
  Result,  ///< a failure is a warning, and results are then kept in memory
  Strict,  ///< it waits for minutes, and a failure is an error
};

/// The stores behind a `Catalog`, which describes each member: opening them, and going on when one fails.
class Backends {
 public:
  /// `max_bytes` is 0 for no cap.
  Backends(const std::string& path, const std::vector<Shipped>& shipped, Warn warn, std::int64_t max_bytes);
  ~Backends() { record_uses(); }
  Backends(const Backends&) = delete;
  Backends& operator=(const Backends&) = delete;

  [[nodiscard]] const std::string& path() const { return backends_[kLocal].path; }
  [[nodiscard]] std::size_t count() const { return backends_.size(); }
  static bool is_shipped(std::size_t which) { return which > kLocal; }
  [[nodiscard]] bool was_set_aside() const { return was_set_aside_; }
  [[nodiscard]] std::size_t damaged() const { return damaged_; }
  void warn(std::string_view message) const;
  std::string unusable_shipped();

  bool refresh();
  /// `visit` may be called again, and only its last call counts. False where even that one does not.
  bool read(std::size_t which, const std::function<void(Store&)>& visit);
  void write(const std::function<void(Store&)>& work, Need need, const std::stop_token& stop);
  void record_uses();

 private:
  struct Backend {
    std::string path;  // empty where it is in memory
    std::atomic<std::uint64_t> inode = 0;
    std::atomic<bool> is_blank = false;
    std::mutex mutex;  // guards the rest; a write holds it while it waits for another process
    std::unique_ptr<Store> store;
    bool awaits_opening = false;  // a file that is locked is opened at a later use
  };
  // Positions in `backends_`. The shipped caches follow.
  static constexpr std::size_t kMemory = 0;  // in use once the file cannot be written
  static constexpr std::size_t kLocal = 1;

  // These need the back end's lock.
  void open(std::size_t which, double patience_seconds);
  void reopen(std::size_t which);
  /// Closes the back end if it fails. Nothing where it is locked, and there is no patience.
  std::optional<bool> use(std::size_t which, double patience_seconds, const std::function<void(Store&)>& work);
  void give_up(std::size_t which, const Error& error);
  void write_local(const std::function<void(Store&)>& work, Need need, const std::stop_token& stop);
  void set_aside(const std::string& cause);

  const Warn warn_;
  const std::int64_t max_bytes_;
  mutable std::mutex warning_;  // so that `warn_` is called by one thread at a time
  std::atomic<bool> was_set_aside_ = false;
  bool writes_to_memory_ = false;  // guarded by the local back end's lock
  std::atomic<std::size_t> damaged_ = 0;
  std::vector<Backend> backends_;
};

}  // namespace fusion_cache::store
