#pragma once

#include "base/keyed_lock.hpp"
#include "build/pipeline.hpp"
#include "fusion_cache/cache.hpp"
#include "runtime/plain_source.hpp"

namespace fusion_cache::runtime {

/// A cache's counts of slow work, for any thread.
class Counters {
 public:
  void add(std::size_t compiles, std::size_t trials = 0);
  void add_load();
  void add_miss(const std::string& reason);
  [[nodiscard]] Stats stats() const;

 private:
  mutable std::mutex mutex_;
  Stats stats_;
};

/// The programs of one context, by the hashes of their sources. Any thread may use it, and waits only for those that it
/// asks for.
class Programs {
 public:
  /// All must outlive it.
  Programs(const opencl::Context& context, store::Catalog& catalog, remote::Remote& remote, Counters& counters,
           bool may_compile)
      : context_(context), catalog_(catalog), remote_(remote), counters_(counters), may_compile_(may_compile) {}
  /// Stores the programs that `build` has put off.
  ~Programs();
  Programs(const Programs&) = delete;
  Programs& operator=(const Programs&) = delete;

  /// Null where the source has no finished binary that loads.
  opencl::ProgramHandle load(const Hash& source);
  /// Keeps what was just built. The cache may have no room for it, so it is not read back.
  void keep(const build::Built& built);
  /// With its stored binaries.
  void discard(const Hash& source);
  /// A program's own source, from the cache or compiled.
  opencl::ProgramHandle build(const program::Source& source);

 private:
  using Lock = KeyedMutex<Hash>::Lock;

  opencl::ProgramHandle find(const Hash& key);
  opencl::ProgramHandle put(const Hash& key, const opencl::ProgramHandle& program);
  opencl::ProgramHandle keep(const std::optional<LoadedBinary>& loaded);
  /// The members of a pack share one.
  opencl::ProgramHandle from_binary(const opencl::Binary& binary);

  const opencl::Context& context_;
  store::Catalog& catalog_;
  remote::Remote& remote_;
  Counters& counters_;
  const bool may_compile_;
  KeyedMutex<Hash> in_flight_;

  std::mutex mutex_;                               // guards the rest
  std::map<Hash, opencl::ProgramHandle> by_hash_;  // of a source, or of a binary's bytes
  std::vector<std::pair<PlainSource, opencl::ProgramHandle>> unstored_;
};

}  // namespace fusion_cache::runtime
