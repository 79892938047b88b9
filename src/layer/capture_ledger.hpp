#pragma once

#include <mutex>

#include "layer/capture_snapshot.hpp"

namespace fusion_cache::layer {

/// Adds up the time of each kernel and geometry, chooses the launches to snapshot, and stages them. Which are the
/// costliest is known only at the end, so it stages all that fit, and later ones push out cheaper ones.
class Ledger {
 public:
  explicit Ledger(std::filesystem::path staging) : staging_(std::move(staging)) {}

  /// Counts a launch, and says whether to try a snapshot of it.
  bool is_due(const Hash& id, const std::string& kernel, const Geometry& geometry);
  /// Refuses where there is no room.
  void reserve(const Hash& id, std::size_t bytes);
  void leave_out(const Hash& id, const std::string& reason);
  /// Takes the launch's time when it has run, and saves its snapshot, which may be null.
  void await(const Hash& id, opencl::Event launch, std::shared_ptr<const Snapshot> snapshot);

 private:
  struct Entry {
    std::string kernel;
    Geometry geometry;
    std::uint64_t launches = 0;
    double ns = 0;
    std::size_t bytes = 0;    ///< reserved for it
    std::string folder = {};  ///< once it is saved
    std::string reason = {};
  };
  struct Running {
    Hash id;
    opencl::Event launch;
    std::shared_ptr<const Snapshot> snapshot;
  };

  /// False while launches are still running.
  bool settle();
  void save(const Hash& id, const Snapshot& snapshot);
  void log(const Hash& id, std::size_t launches, double ns);

  std::filesystem::path staging_;
  std::mutex mutex_;
  std::map<Hash, Entry> entries_;
  std::vector<Running> running_;
  std::vector<std::pair<Hash, std::string>> evicted_;  // with their folders
  std::size_t saves_ = 0;
};

}  // namespace fusion_cache::layer
