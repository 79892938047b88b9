#pragma once

#include "store/database.hpp"
#include "store/records.hpp"

namespace fusion_cache::store {

/// The texts of `cache_schema/`, in order. The build embeds them.
std::vector<std::string_view> migrations();

/// One cache file. Every entry is checked as it is read, and a damaged one counts as absent.
class Store {
 public:
  enum class Access : std::uint8_t { Read, Write };

  /// To write, creates the file or brings its schema up to date. An empty path gives a cache in memory.
  /// Refuses a file that is not a cache or is from a newer release, and leaves it as it is.
  Store(const std::string& path, Access access);

  [[nodiscard]] const std::string& path() const { return database_.path(); }
  /// The damaged entries met so far.
  [[nodiscard]] std::size_t damaged() const { return damaged_; }

  template <class Record>
  void put(const Record& record) {
    put_bytes(Record::kTable, record.address(), encode(record));
  }

  template <class Record>
  std::optional<Record> find(const Address& address) {
    std::optional<Record> found;
    read<Record>(address.owner, address.key, [&](Record record) { found = std::move(record); });
    return found;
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
  void erase(const Hash& owner) {
    erase_rows(Record::kTable, owner);
  }

  void transaction(const std::function<void()>& work) { database_.transaction(work); }

  /// Takes the other's records. Of two at one address the better stays, so the order of merges does not matter.
  /// Gives the number that were taken.
  std::size_t merge(Store& other, bool with_binaries);
  /// Writes a compact file whose bytes depend only on the records.
  void export_to(const std::string& path, bool with_binaries);

 private:
  /// `visit` gives false for bytes that it cannot use.
  void read_bytes(std::string_view table, const std::optional<Hash>& owner, const std::optional<Hash>& key,
                  const std::function<bool(const Address&, std::string_view)>& visit);
  void put_bytes(std::string_view table, const Address& address, std::string_view bytes);
  void erase_rows(std::string_view table, const Hash& owner);
  /// The file's version, which is 0 for an empty one.
  std::size_t check_version();
  void migrate();

  template <class Record>
  void read(const std::optional<Hash>& owner, const std::optional<Hash>& key,
            const std::function<void(Record)>& visit) {
    read_bytes(Record::kTable, owner, key, [&](const Address& address, std::string_view bytes) {
      Record record;
      try {
        record = decode<Record>(bytes);
      } catch (const Error&) {
        return false;
      }
      if (record.address() != address) return false;
      visit(std::move(record));
      return true;
    });
  }

  Database database_;
  bool has_tables_ = true;
  bool stamps_time_ = true;
  std::size_t damaged_ = 0;
};

}  // namespace fusion_cache::store
