#pragma once

#include <mutex>
#include <set>

#include "base/system.hpp"
#include "remote/bundle.hpp"
#include "store/backends.hpp"

namespace fusion_cache::remote {

inline constexpr const char* kRemoteVariable = "FUSION_CACHE_REMOTE";
inline constexpr const char* kTrustVariable = "FUSION_CACHE_TRUST";
/// For a command whose job is to transfer.
inline constexpr long kLongPatienceSeconds = 30;

struct Settings {
  std::string url;                 ///< empty for no remote
  std::vector<std::string> trust;  ///< as `read_public_keys` takes them

  /// The variables fill in what is not given.
  static Settings of(const std::optional<std::string>& url, const std::vector<std::string>& trust);
};

/// Gives the bundles that trusted keys have signed, for any thread. Nothing is read or sent before the first is asked
/// for.
class Remote {
 public:
  using Take = std::function<void(store::Store& bundle)>;

  /// Without `warn`, a failure is an error, and the time-outs are long.
  Remote(Settings settings, store::Warn warn) : settings_(std::move(settings)), warn_(std::move(warn)) {}

  [[nodiscard]] bool is_set() const { return !settings_.url.empty(); }
  /// Calls `take` with each of the wanted bundles that it has not given before, the latest last. After a failure, the
  /// server is left alone for a while.
  void fetch(const std::function<bool(const Subject&)>& is_wanted, const Take& take);
  /// Breaks off any request, and makes no more.
  void close() { closing_.request_stop(); }

 private:
  struct Listed {
    Shelf shelf;
    Index index;
  };

  void read_indexes();
  /// Gives the name of a bundle that is listed but missing, if it met one.
  std::optional<std::string> fetch_or_throw(const std::function<bool(const Subject&)>& is_wanted, const Take& take);

  const Settings settings_;
  const store::Warn warn_;
  std::stop_source closing_;

  std::mutex mutex_;  // guards the rest; only misses take it
  std::unique_ptr<Server> server_;
  std::vector<Listed> shelves_;
  Stopwatch since_listed_;
  std::optional<Stopwatch> since_failure_;  // until it works again
  std::set<Hash> given_;
  bool has_warned_of_loss_ = false;
};

}  // namespace fusion_cache::remote
