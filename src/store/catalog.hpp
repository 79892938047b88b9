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
/// reported once, and then counts as empty. Nor does it wait for a lock, except while a commit writes to the file.
/// The writable one is created at the first write. Copies share the caches.
class Catalog {
 public:
  /// Without a path, results are kept in memory.
  Catalog(const std::string& path, const std::vector<Shipped>& shipped, Warn warn,
          std::optional<std::int64_t> max_bytes = {});

  /// The same caches, for a caller whose job is to write: a write waits longer, and one that fails is an error.
  /// Otherwise that is a warning, and results are kept in memory.
  [[nodiscard]] Catalog strict() const;
  /// The same caches, for work that can be cancelled. After `stop`, a write that would have to wait is dropped.
  [[nodiscard]] Catalog impatient_after(std::stop_token stop) const;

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
  void write(const std::function<void(Store&)>& work) { backends_->write(work, need_, stop_); }
  /// The same for what is not worth a wait. It is dropped where another process holds the file.
  void note(const std::function<void(Store&)>& work) { backends_->write(work, Need::Note, stop_); }
  /// Notes in the file which entries were looked up, unless it is in use or cannot be written.
  void record_uses() { backends_->record_uses(); }

  /// The first answer that the writable cache gives. `question` may be asked again, so it must change nothing.
  template <class Question>
  auto ask_writable(const Question& question) {
    std::invoke_result_t<Question, Store&> answer{};
    for (std::size_t which = 0; !answer && !Backends::is_shipped(which); ++which) answer = ask(which, question);
    return answer;
  }

  /// What each cache has at the address, the writable one first.
  template <class Record>
  std::vector<Record> find_all(const Address& address) {
    std::vector<Record> found;
    for (std::size_t which = 0; which < backends_->count(); ++which) {
      if (auto record = ask(which, [&](Store& store) { return store.find<Record>(address); }))
        found.push_back(std::move(*record));
    }
    return found;
  }

  template <class Record>
  std::optional<Record> find(const Address& address) {
    std::optional<Record> found;
    for (std::size_t which = 0; !found && which < backends_->count(); ++which)
      found = ask(which, [&](Store& store) { return store.find<Record>(address); });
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
    lists.reserve(backends_->count());
    for (std::size_t which = 0; which < backends_->count(); ++which)
      lists.push_back(
          {ask(which, [&](Store& store) { return store.list<Record>(owner); }), Backends::is_shipped(which)});
    return lists;
  }

  /// Each address once.
  template <class Record>
  std::vector<Record> list(const std::optional<Hash>& owner = {}) {
    std::map<Address, Record> found;
    for (Listing<Record>& listing : list_apart<Record>(owner)) {
      for (Record& record : listing.records) found.emplace(record.address(), std::move(record));
    }
    std::vector<Record> records;
    records.reserve(found.size());
    for (auto& [address, record] : found) records.push_back(std::move(record));
    return records;
  }

 private:
  /// An empty answer where that cache cannot be used.
  template <class Question, class Answer = std::invoke_result_t<Question, Store&>>
  Answer ask(std::size_t which, const Question& question) {
    Answer answer{};
    if (!backends_->read(which, [&](Store& store) { answer = question(store); })) answer = {};
    return answer;
  }

  std::shared_ptr<Backends> backends_;
  std::uint64_t generation_ = fork_generation();
  Need need_ = Need::Result;
  std::stop_token stop_;
};

}  // namespace fusion_cache::store
