#pragma once

#include <atomic>
#include <mutex>

#include "base/system.hpp"
#include "store/store.hpp"

namespace fusion_cache::store {

/// `FUSION_CACHE_PATH`, else a file in the XDG cache folder; empty where there is no home folder.
std::string default_cache_path();

/// `FUSION_CACHE_MAX_SIZE`, else 2 GB. Refuses a value that is not a size.
std::int64_t default_max_bytes();

/// To standard error.
void print_warning(std::string_view message);

/// "PATH: ignoring 2 damaged records".
std::string damage_warning(const std::string& path, std::size_t records);

/// A file's path, or its bytes.
using Shipped = std::variant<std::string, std::span<const unsigned char>>;

/// A writable cache in front of any shipped ones, for any thread. Reading never fails: a cache that cannot be used is
/// reported once, and then counts as empty. The writable one is created at the first write.
class Catalog {
 public:
  using Warn = std::function<void(std::string_view)>;

  /// Without a path, results are kept in memory.
  Catalog(std::string path, const std::vector<Shipped>& shipped, Warn warn, std::optional<std::int64_t> max_bytes = {});
  ~Catalog() { record_uses(); }
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Whether this process was forked from the one that opened it. It must then not be used, nor even destroyed.
  [[nodiscard]] bool is_inherited() const { return generation_ != fork_generation(); }

  /// While it lives, a write that fails is an error. Otherwise that is a warning, and results are kept in memory.
  class Insistence {
   public:
    explicit Insistence(Catalog& catalog) : catalog_(catalog) { catalog_.must_write_ = true; }
    ~Insistence() { catalog_.must_write_ = false; }
    Insistence(const Insistence&) = delete;
    Insistence& operator=(const Insistence&) = delete;

   private:
    Catalog& catalog_;
  };

  /// The damaged entries met so far.
  std::size_t damaged();
  /// The path of a shipped cache that could not be read, or not whole; empty where there is none.
  std::string unusable_shipped();
  /// Whether the writable cache was damaged as a whole, and was renamed.
  [[nodiscard]] bool was_set_aside() const { return was_set_aside_; }
  void warn(std::string_view message) const { warn_(message); }

  /// One transaction. Past the size cap, it also evicts.
  void write(const std::function<void(Store&)>& work);
  /// Notes in the file which entries were looked up. A cache that cannot be written goes without.
  void record_uses();

  /// What each cache has at the address, the writable one first.
  template <class Record>
  std::vector<Record> find_all(const Address& address) {
    std::vector<Record> found;
    read([&](Store& store) {
      if (auto record = store.find<Record>(address)) found.push_back(std::move(*record));
    });
    return found;
  }

  template <class Record>
  std::optional<Record> find(const Address& address) {
    std::optional<Record> found;
    read([&](Store& store) {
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
    read([&](Store& store) {
      lists.push_back({store.list<Record>(owner), &store != local_.get() && &store != overflow_.get()});
    });
    return lists;
  }

  /// Each address once.
  template <class Record>
  std::vector<Record> list(const std::optional<Hash>& owner = {}) {
    std::map<Address, Record> found;
    read([&](Store& store) {
      store.each<Record>(owner, [&](Record record) { found.emplace(record.address(), std::move(record)); });
    });
    std::vector<Record> records;
    records.reserve(found.size());
    for (auto& [address, record] : found) records.push_back(std::move(record));
    return records;
  }

 private:
  void read(const std::function<void(Store&)>& work);
  /// Runs `work`, which uses `store`, and closes the store if it fails.
  void guard(std::unique_ptr<Store>& store, const std::function<void()>& work);
  void open_local();
  void write_local(const std::function<void(Store&)>& work);
  void set_aside(const std::string& cause);

  std::mutex mutex_;
  std::string path_;
  Warn warn_;
  std::int64_t max_bytes_ = 0;
  std::uint64_t generation_ = fork_generation();
  std::uint64_t local_file_ = 0;  // its inode
  std::atomic<bool> must_write_ = false;
  std::atomic<bool> was_set_aside_ = false;
  std::unique_ptr<Store> overflow_;  // in memory, once the file cannot be written
  std::unique_ptr<Store> local_;
  std::vector<std::unique_ptr<Store>> shipped_;
  std::vector<std::string> shipped_paths_;
  std::size_t damaged_ = 0;
};

}  // namespace fusion_cache::store
