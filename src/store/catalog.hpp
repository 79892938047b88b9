#pragma once

#include "base/system.hpp"
#include "store/backends.hpp"

namespace fusion_cache::store {

/// `FUSION_CACHE_PATH`, else a file in the XDG cache folder; empty where there is no home folder.
std::string default_cache_path();

/// `FUSION_CACHE_MAX_SIZE`, else 2 GB. Refuses a value that is not a size.
std::int64_t default_max_bytes();

/// To standard error.
void print_warning(std::string_view message);

/// A writable cache in front of any shipped ones, for any thread. Reading never fails: a cache that cannot be used is
/// reported once, and then counts as empty. The writable one is created at the first write. Copies share the caches.
class Catalog {
 public:
  /// Without a path, results are kept in memory.
  Catalog(const std::string& path, const std::vector<Shipped>& shipped, Warn warn,
          std::optional<std::int64_t> max_bytes = {});

  /// The same caches, for a caller whose job is to write: a write waits longer, and one that fails is an error.
  /// Otherwise that is a warning, and results are kept in memory.
  [[nodiscard]] Catalog strict() const;

  /// Of the writable cache, and absolute.
  [[nodiscard]] const std::string& path() const { return backends_->path(); }
  /// Whether this process was forked from the one that opened it. It must then not be used, nor even destroyed.
  [[nodiscard]] bool is_inherited() const { return generation_ != fork_generation(); }

  /// The damaged entries met so far.
  std::size_t damaged() { return backends_->damaged(); }
  /// The path of a shipped cache that could not be read, or not whole; empty where there is none.
  std::string unusable_shipped() { return backends_->unusable_shipped(); }
  /// Whether the writable cache was damaged as a whole, and was renamed.
  [[nodiscard]] bool was_set_aside() const { return backends_->was_set_aside(); }
  void warn(std::string_view message) const { backends_->warn(message); }

  /// Opens the files that have appeared, or been replaced, since they were last looked for. False where none has.
  bool refresh() { return backends_->refresh(); }
  /// One transaction. Past the size cap, it also evicts.
  void write(const std::function<void(Store&)>& work) { backends_->write(work, is_strict_); }
  /// Notes in the file which entries were looked up. A cache that cannot be written goes without.
  void record_uses() { backends_->record_uses(); }
  /// Visits each cache, the writable one first.
  void read(const Backends::Visit& visit) { backends_->read(visit); }

  /// What each cache has at the address, the writable one first.
  template <class Record>
  std::vector<Record> find_all(const Address& address) {
    std::vector<Record> found;
    read([&](Store& store, bool /*is_shipped*/) {
      if (auto record = store.find<Record>(address)) found.push_back(std::move(*record));
    });
    return found;
  }

  template <class Record>
  std::optional<Record> find(const Address& address) {
    std::optional<Record> found;
    read([&](Store& store, bool /*is_shipped*/) {
      if (!found) found = store.find<Record>(address);
    });
    return found;
  }

  template <class Record>
  struct Listing {
    std::vector<Record> records;
    bool is_shipped;
  };

  /// What each cache has, the writable one first.
  template <class Record>
  std::vector<Listing<Record>> list_apart(const std::optional<Hash>& owner = {}) {
    std::vector<Listing<Record>> lists;
    read([&](Store& store, bool is_shipped) { lists.push_back({store.list<Record>(owner), is_shipped}); });
    return lists;
  }

  /// Each address once.
  template <class Record>
  std::vector<Record> list(const std::optional<Hash>& owner = {}) {
    std::map<Address, Record> found;
    read([&](Store& store, bool /*is_shipped*/) {
      store.each<Record>(owner, [&](Record record) { found.emplace(record.address(), std::move(record)); });
    });
    std::vector<Record> records;
    records.reserve(found.size());
    for (auto& [address, record] : found) records.push_back(std::move(record));
    return records;
  }

 private:
  std::shared_ptr<Backends> backends_;
  std::uint64_t generation_ = fork_generation();
  bool is_strict_ = false;
};

}  // namespace fusion_cache::store
