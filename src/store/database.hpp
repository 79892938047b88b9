#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/system.hpp"
#include "fusion_cache/error.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace fusion_cache::store {

/// A file's own structure is broken, as opposed to one of its entries.
class DamagedDatabase : public Error {
 public:
  explicit DamagedDatabase(const std::string& message) : Error(ErrorKind::Storage, message) {}
};

/// Another connection has held its lock for longer than this one waits.
class BusyDatabase : public Error {
 public:
  explicit BusyDatabase(const std::string& message) : Error(ErrorKind::Storage, message) {}
};

enum class Access : std::uint8_t {
  Read,
  Write,
  Peek,  ///< reads without any lock, so what it finds counts only if `resting_state` is the same before and after
};

/// One SQLite connection, for one thread at a time. It trusts nothing in the file, and waits for other processes.
class Database {
 public:
  /// How long to wait for another process's lock, unless `set_patience` says otherwise.
  static constexpr double kPatienceSeconds = 10;

  using Parameter = std::variant<std::int64_t, std::string_view>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    [[nodiscard]] std::int64_t integer(int column) const;
    [[nodiscard]] std::string_view bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  /// An empty path gives a database in memory.
  Database(std::string path, Access access, double patience_seconds = kPatienceSeconds);
  /// Reads the bytes of a database file, which must outlive it.
  explicit Database(std::span<const unsigned char> image);
  ~Database();
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Tells one of our files whose header is damaged from a stranger's.
  [[nodiscard]] bool has_our_schema() const;
  /// `stop` ends a wait early.
  void set_patience(double seconds, const std::stop_token& stop = {});
  /// The bytes of its file.
  std::string image();
  void run_script(const std::string& sql);
  /// Strings are bound as blobs.
  void run(const std::string& sql, const std::vector<Parameter>& values = {},
           const std::function<void(const Row&)>& each_row = {});
  std::int64_t integer(const std::string& sql);
  /// All or nothing. It takes the write lock first, since SQLite does not wait when a reader becomes a writer.
  void transaction(const std::function<void()>& work);

 private:
  void check(int status) const;
  /// SQLite's busy handler.
  static int wait_for_lock(void* database, int earlier_waits);

  std::string path_;
  sqlite3* connection_ = nullptr;
  double patience_seconds_ = 0;
  std::stop_token stop_;
  Stopwatch since_busy_;
  std::multimap<std::string, sqlite3_stmt*> idle_statements_;
};

/// Changes with the file's contents. Nothing while a commit is writing to it, or one that was killed is not yet undone.
std::optional<std::filesystem::file_time_type> resting_state(const std::string& path);

/// Renames a database over another, whose journal would otherwise be rolled back into it.
void replace_database(const std::string& from, const std::string& to);

}  // namespace fusion_cache::store
