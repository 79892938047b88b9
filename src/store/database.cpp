#include "store/database.hpp"

#include <sqlite3.h>

#include <fstream>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::store {
namespace {

namespace fs = std::filesystem;

fs::path journal_of(const fs::path& file) { return file.string() + "-journal"; }

}  // namespace

bool Database::has_our_schema() const {
  // SQLite keeps the schema's text on the first page.
  sqlite3_file* file = nullptr;
  std::string page(4096, 0);
  if (sqlite3_file_control(connection_, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file)) != SQLITE_OK ||
      file->pMethods == nullptr)
    return false;
  file->pMethods->xRead(file, page.data(), static_cast<int>(page.size()), 0);
  return page.find("CREATE TABLE definitions (owner BLOB") != std::string::npos;
}

std::int64_t Database::Row::integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Database::Row::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(std::string path, Access access, double patience_seconds) : path_(std::move(path)) {
  // A leading "./" keeps SQLite from reading a name as a URI or as ":memory:".
  std::string name = path_.empty() ? ":memory:" : path_.starts_with('/') ? path_ : "./" + path_;
  // Even a reader must first roll back what a killed writer left.
  std::error_code ignored;
  const bool writable = access == Access::Write || fs::exists(journal_of(fs::canonical(name, ignored)), ignored);
  int flags = writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;
  if (access == Access::Peek) {
    name = replace_all(replace_all(replace_all(name, "%", "%25"), "?", "%3F"), "#", "%23");
    name = fmt::format("file:{}?immutable=1", replace_all(name, "/", "%2F"));
    flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI;
  }
  const int status = sqlite3_open_v2(name.c_str(), &connection_, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  if (status != SQLITE_OK) {
    const int cause = sqlite3_system_errno(connection_);
    sqlite3_close(connection_);
    fail(ErrorKind::Storage, "cannot open {}: {}", path_,
         cause != 0 ? std::generic_category().message(cause) : sqlite3_errstr(status));
  }
  set_patience(patience_seconds);
  sqlite3_db_config(connection_, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  // Our files have no WAL, and a stranger's must stay as it is.
  sqlite3_db_config(connection_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  for (const int feature :
       {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_ENABLE_VIEW}) {
    sqlite3_db_config(connection_, feature, 0, nullptr);
  }
}

Database::Database(std::span<const unsigned char> image) : Database("", Access::Write) {
  path_ = "an embedded cache";
  check(sqlite3_deserialize(connection_, "main", const_cast<unsigned char*>(image.data()), std::ssize(image),
                            std::ssize(image), SQLITE_DESERIALIZE_READONLY));
}

void Database::set_patience(double seconds, const std::stop_token& stop) {
  patience_seconds_ = seconds;
  stop_ = stop;
  sqlite3_busy_handler(connection_, wait_for_lock, this);
}

int Database::wait_for_lock(void* database, int earlier_waits) {
  constexpr int kLongestNapMs = 50;
  auto& self = *static_cast<Database*>(database);
  if (earlier_waits == 0) self.since_busy_ = {};
  if (self.stop_.stop_requested() || self.since_busy_.seconds() >= self.patience_seconds_) return 0;
  sqlite3_sleep(std::min(1 + 2 * earlier_waits, kLongestNapMs));
  return 1;
}

std::string Database::image() {
  sqlite3_int64 size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> bytes(sqlite3_serialize(connection_, "main", &size, 0),
                                                              sqlite3_free);
  if (!bytes) fail(ErrorKind::Storage, "there is no memory for a copy of {}", path_);
  return {bytes.get(), bytes.get() + size};
}

Database::~Database() {
  for (const auto& [sql, statement] : idle_statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_DONE) return;
  const std::string message = fmt::format("{}: {}", path_, sqlite3_errmsg(connection_));
  // The statements are fixed, so a plain error means that the schema is not what its version says.
  if (status == SQLITE_CORRUPT || status == SQLITE_ERROR || status == SQLITE_CONSTRAINT ||
      (status == SQLITE_NOTADB && has_our_schema()))
    throw DamagedDatabase(message);
  if (status == SQLITE_BUSY) throw BusyDatabase(message);
  if (status == SQLITE_NOTADB) fail(ErrorKind::BadInput, "{} is not a fusion-cache file", path_);
  throw Error(ErrorKind::Storage, message);
}

void Database::run_script(const std::string& sql) {
  check(sqlite3_exec(connection_, sql.c_str(), nullptr, nullptr, nullptr));
}

void Database::run(const std::string& sql, const std::vector<Parameter>& values,
                   const std::function<void(const Row&)>& each_row) {
  sqlite3_stmt* prepared = nullptr;
  if (const auto idle = idle_statements_.extract(sql)) {
    prepared = idle.mapped();
  } else {
    check(sqlite3_prepare_v2(connection_, sql.c_str(), -1, &prepared, nullptr));
  }
  const auto put_back = [&](sqlite3_stmt* statement) {
    sqlite3_reset(statement);
    idle_statements_.emplace(sql, statement);
  };
  const std::unique_ptr<sqlite3_stmt, decltype(put_back)> statement(prepared, put_back);
  int position = 0;
  for (const Parameter& value : values) {
    const auto* bytes = std::get_if<std::string_view>(&value);
    check(bytes != nullptr ? sqlite3_bind_blob64(prepared, ++position, bytes->data(), bytes->size(), nullptr)
                           : sqlite3_bind_int64(prepared, ++position, std::get<std::int64_t>(value)));
  }
  int status = 0;
  while ((status = sqlite3_step(prepared)) == SQLITE_ROW) {
    if (each_row) each_row(Row(prepared));
  }
  check(status);
}

std::int64_t Database::integer(const std::string& sql) {
  std::int64_t value = 0;
  run(sql, {}, [&](const Row& row) { value = row.integer(0); });
  return value;
}

void Database::transaction(const std::function<void()>& work) {
  if (sqlite3_get_autocommit(connection_) == 0) return work();
  run("BEGIN IMMEDIATE");
  try {
    work();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_, "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

std::optional<fs::file_time_type> resting_state(const std::string& path) {
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(path, error);
  // SQLite fills in a journal's first bytes only when it has its lock, and is about to change the file.
  if (error || std::ifstream(journal_of(fs::canonical(path, error))).get() > 0) return std::nullopt;
  return time;
}

void replace_database(const std::string& from, const std::string& to) {
  std::error_code error;
  std::optional<Database> old;
  try {
    // Taking the lock waits for a live writer, and undoes a dead one's work, so the old file is whole until it goes.
    if (fs::exists(journal_of(to), error)) old.emplace(to, Access::Write).run("BEGIN IMMEDIATE");
  } catch (const Error&) {
    old.reset();
  }
  fs::remove(journal_of(to), error);
  if (!error) fs::rename(from, to, error);
  if (error) fail(ErrorKind::Storage, "cannot write {}: {}", to, error.message());
}

}  // namespace fusion_cache::store
