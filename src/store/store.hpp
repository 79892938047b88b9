#pragma once

#include "store/database.hpp"
#include "store/records.hpp"

namespace fusion_cache::store {

/// The texts of `cache_schema/`, in order. The build embeds them.
std::vector<std::string_view> migrations();

/// One zstd frame. Refuses more than 512 MiB.
std::string compressed(std::string_view bytes);
/// Nothing unless it is such a frame.
std::optional<std::string> decompressed(std::string_view frame);

/// One cache file. Every entry is checked as it is read, and a damaged one counts as absent.
class Store {
 public:
  using Access = store::Access;

  /// To write, creates the file or brings its schema up to date. An empty path gives a cache in memory.
  /// Refuses a file that is not a cache or is from a newer release, and leaves it as it is.
  Store(const std::string& path, Access access, double patience_seconds = Database::kPatienceSeconds);
  /// Reads an exported file's bytes, which must outlive it.
  explicit Store(std::span<const unsigned char> image);

  [[nodiscard]] const std::string& path() const { return database_.path(); }
  /// Whether the file was empty when it was opened to be read.
  [[nodiscard]] bool is_blank() const { return !has_tables_; }
  /// The damaged entries met so far.
  [[nodiscard]] std::size_t damaged() const { return damaged_; }

  template <class Record>
  void put(const Record& record) {
    put_bytes(Record::kTable, Record::kFormat, record.address(), encode(record));
  }

  template <class Record>
  std::optional<Record> find(const Address& address) {
    std::optional<Record> found;
    read<Record>(address.owner, address.key, [&](Record record) { found = std::move(record); });
    return found;
  }

  /// Whether there is an entry, sound or not, with this owner.
  template <class Record>
  bool has(const Hash& owner) {
    return has_rows(Record::kTable, owner);
  }

  /// The owner's records, or everyone's, in the order of their addresses.
  template <class Record>
  void each(const std::optional<Hash>& owner, const std::function<void(Record)>& visit) {
    read<Record>(owner, std::nullopt, visit);
  }

  template <class Record>
  std::vector<Record> list(const std::optional<Hash>& owner = {}) {
    std::vector<Record> records;
    each<Record>(owner, [&](Record record) { records.push_back(std::move(record)); });
    return records;
  }

  template <class Record>
  std::vector<Record> list_by_key(const Hash& key) {
    std::vector<Record> records;
    read<Record>(std::nullopt, key, [&](Record record) { records.push_back(std::move(record)); });
    return records;
  }

  template <class Record>
  void erase(const Hash& owner, const std::optional<Hash>& key = {}) {
    erase_rows(Record::kTable, owner, key);
  }

  void set_patience(double seconds, const std::stop_token& stop = {}) { database_.set_patience(seconds, stop); }
  void transaction(const std::function<void()>& work) { database_.transaction(work); }

  /// Takes the other's records. Of two at one address the better stays, so the order of merges does not matter.
  /// Gives the number that were taken. `on_conflict` hears of definitions that differ outside their ID.
  std::size_t merge(Store& other, bool with_binaries,
                    const std::function<void(const DefinitionRecord&)>& on_conflict = {});
  /// Writes a compact file whose bytes depend only on the records.
  void export_to(const std::string& path, bool with_binaries);

  /// The bytes of such a file.
  std::string exported();

  /// What its pages in use take.
  std::int64_t bytes();
  /// Notes in the file which entries were looked up, so that they are evicted last.
  void record_uses();
  /// Evicts until the file fits, and gives the number of entries that went.
  std::size_t prune(std::int64_t max_bytes);

  struct Report {
    std::size_t entries = 0;
    std::vector<std::string> faults;
  };
  /// The faults that SQLite finds, and any table that is missing.
  std::vector<std::string> check_structure();
  /// Checks the file's structure and every entry.
  Report verify(bool removes_damage);

 private:
  struct Entry {
    Address address;
    std::int64_t row;
    std::optional<std::string> bytes;  ///< nothing where the checksum fails
    int format;
  };

  /// Skips entries of a format after `newest_format`.
  void scan(std::string_view table, int newest_format, const std::optional<Hash>& owner, const std::optional<Hash>& key,
            const std::function<void(const Entry&)>& visit);
  std::size_t evict(std::string_view table, std::int64_t kept_bytes, std::int64_t max_bytes);
  void put_bytes(std::string_view table, int format, const Address& address, std::string_view bytes);
  bool has_rows(std::string_view table, const Hash& owner);
  void erase_rows(std::string_view table, const Hash& owner, const std::optional<Hash>& key);
  /// The file's version, which is 0 for an empty one.
  std::size_t check_version();
  void migrate();
  void export_into(Store& empty, bool with_binaries);

  template <class Record>
  static std::optional<Record> opened(const Entry& entry) {
    try {
      std::optional<Record> record =
          entry.bytes ? std::optional(decode<Record>(*entry.bytes, entry.format)) : std::nullopt;
      if (record && record->address() == entry.address) return record;
    } catch (const Error&) {
      return std::nullopt;
    }
    return std::nullopt;
  }

  template <class Record>
  void read(const std::optional<Hash>& owner, const std::optional<Hash>& key,
            const std::function<void(Record)>& visit) {
    scan(Record::kTable, Record::kFormat, owner, key, [&](const Entry& entry) {
      std::optional<Record> record = opened<Record>(entry);
      record ? visit(std::move(*record)) : static_cast<void>(++damaged_);
    });
  }

  Database database_;
  bool has_tables_ = true;
  bool stamps_time_ = true;
  std::vector<std::pair<std::string_view, std::int64_t>> used_rows_;
  std::size_t damaged_ = 0;
};

}  // namespace fusion_cache::store
