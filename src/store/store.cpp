#include "store/store.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include <ctime>
#include <filesystem>

#include "base/system.hpp"

namespace fusion_cache::store {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kApplicationId = 0x46757343;  // "FusC"
constexpr std::size_t kHashBytes = 16;
constexpr unsigned long long kLargestEntry = 512U << 20U;
constexpr int kCompressionLevel = 6;
/// A use is noted only this long after the last, so that most starts write nothing.
constexpr std::int64_t kUseSeconds = 3600;

std::string bytes_of(const Hash& hash) {
  std::string bytes;
  for (const std::uint64_t half : {hash.high, hash.low}) {
    for (unsigned shift = 64; shift > 0; shift -= 8) bytes += static_cast<char>(half >> (shift - 8));
  }
  return bytes;
}

Hash hash_from(std::string_view bytes) {
  Hash hash;
  for (std::size_t i = 0; i < std::min(bytes.size(), kHashBytes); ++i) {
    std::uint64_t& half = i < 8 ? hash.high : hash.low;
    half = half << 8U | static_cast<unsigned char>(bytes[i]);
  }
  return hash;
}

/// Each entry says how its fields are laid out, since a shipped file cannot be migrated, nor can SQL rewrite an entry.
std::string seal(std::string_view bytes, int format) {
  const std::string packed = static_cast<char>(format) + compressed(bytes);
  return bytes_of(Hash::of(packed)) + packed;
}

bool has_sound_checksum(std::string_view entry) {
  return entry.size() > kHashBytes && hash_from(entry) == Hash::of(entry.substr(kHashBytes));
}

int format_of(std::string_view entry) {
  return entry.size() > kHashBytes ? static_cast<unsigned char>(entry[kHashBytes]) : 0;
}

std::optional<std::string> unseal(std::string_view entry) {
  return has_sound_checksum(entry) ? decompressed(entry.substr(kHashBytes + 1)) : std::nullopt;
}

/// A cache holds code that its readers run, so only its owner may write to it.
std::string created(const std::string& path, Access access) {
  std::error_code ignored;
  if (path.empty() || access != Access::Write || fs::exists(path, ignored)) return path;
  fs::create_directories(fs::path(path).parent_path(), ignored);
  const int file = open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0644);
  if (file < 0 && errno != EEXIST)
    fail(ErrorKind::Storage, "cannot create {}: {}", path, std::generic_category().message(errno));
  if (file >= 0) close(file);
  return path;
}

}  // namespace

std::string compressed(std::string_view bytes) {
  std::string frame(ZSTD_compressBound(bytes.size()), 0);
  const std::size_t size = ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), kCompressionLevel);
  if (ZSTD_isError(size) != 0 || bytes.size() > kLargestEntry)
    fail(ErrorKind::Storage, "cannot store an entry of {} bytes", bytes.size());
  frame.resize(size);
  return frame;
}

std::optional<std::string> decompressed(std::string_view frame) {
  const unsigned long long size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kLargestEntry) return std::nullopt;
  std::string bytes(size, 0);
  if (ZSTD_decompress(bytes.data(), bytes.size(), frame.data(), frame.size()) != size) return std::nullopt;
  return bytes;
}

Store::Store(const std::string& path, Access access, double patience_seconds)
    : database_(created(path, access), access, patience_seconds) {
  const std::size_t version = check_version();
  if (version < migrations().size() && access == Access::Write) migrate();
  has_tables_ = version > 0 || access == Access::Write;
  stamps_time_ = access == Access::Write;
}

Store::Store(std::span<const unsigned char> image)
    : database_(image), has_tables_(check_version() > 0), stamps_time_(false) {}

std::size_t Store::check_version() {
  std::int64_t application = 0;
  std::int64_t version = 0;
  std::int64_t tables = 0;
  // One statement, so that another process cannot create the schema between the three.
  database_.run(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, "
      "pragma_user_version",
      {}, [&](const Database::Row& row) {
        std::tie(application, version, tables) = std::tuple(row.integer(0), row.integer(1), row.integer(2));
      });
  if (application == 0 && version == 0 && tables == 0) return 0;
  if (application != kApplicationId && database_.has_our_schema())
    throw DamagedDatabase(path() + ": its header is damaged");
  if (application != kApplicationId) refuse("{} is not a fusion-cache file", path());
  if (version < 1 || version > std::ssize(migrations())) {
    refuse("{} has schema version {}, and this release of fusion-cache reads up to {}; use a newer release", path(),
           version, migrations().size());
  }
  return static_cast<std::size_t>(version);
}

void Store::migrate() {
  database_.run("PRAGMA auto_vacuum = INCREMENTAL");
  database_.transaction([&] {
    const std::vector<std::string_view> scripts = migrations();
    for (std::size_t version = check_version(); version < scripts.size(); ++version)
      database_.run_script(std::string(scripts[version]));
    database_.run_script(
        fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, scripts.size()));
  });
}

void Store::scan(std::string_view table, int newest_format, const std::optional<Hash>& owner,
                 const std::optional<Hash>& key, const std::function<void(const Entry&)>& visit) {
  if (!has_tables_) return;
  const std::string owner_bytes = bytes_of(owner.value_or(Hash{}));
  const std::string key_bytes = bytes_of(key.value_or(Hash{}));
  std::vector<Database::Parameter> values;
  if (owner) values.emplace_back(owner_bytes);
  if (key) values.emplace_back(key_bytes);
  const std::string_view filter = owner && key ? "WHERE owner = ? AND key = ?"
                                  : owner      ? "WHERE owner = ?"
                                  : key        ? "WHERE key = ?"
                                               : "";
  database_.run(fmt::format("SELECT owner, key, entry, rowid, used FROM {} {} ORDER BY owner, key", table, filter),
                values, [&](const Database::Row& row) {
                  const int format = format_of(row.bytes(2));
                  // A newer release's entry is neither read nor taken for damage.
                  if (format > newest_format && has_sound_checksum(row.bytes(2))) return;
                  // The address that was asked for counts, in case a damaged index leads to another row.
                  const Address address{owner.value_or(hash_from(row.bytes(0))), key.value_or(hash_from(row.bytes(1)))};
                  // An export has no times, and stays as it is.
                  const bool is_due = row.integer(4) > 0 && row.integer(4) < std::time(nullptr) - kUseSeconds;
                  if (key && stamps_time_ && is_due) used_rows_.emplace_back(table, row.integer(3));
                  visit({address, row.integer(3), unseal(row.bytes(2)), format});
                });
}

void Store::put_bytes(std::string_view table, int format, const Address& address, std::string_view bytes) {
  const std::string entry = seal(bytes, format);
  transaction([&] {
    database_.run(
        fmt::format("INSERT OR REPLACE INTO {} VALUES (?, ?, ?, ?)", table),
        {bytes_of(address.owner), bytes_of(address.key), stamps_time_ ? std::int64_t{std::time(nullptr)} : 0, entry});
  });
}

bool Store::has_rows(std::string_view table, const Hash& owner) {
  bool found = false;
  if (has_tables_)
    database_.run(fmt::format("SELECT 1 FROM {} WHERE owner = ? LIMIT 1", table), {bytes_of(owner)},
                  [&](const Database::Row&) { found = true; });
  return found;
}

void Store::erase_rows(std::string_view table, const Hash& owner, const std::optional<Hash>& key) {
  transaction([&] {
    database_.run(fmt::format("DELETE FROM {} WHERE owner = ? AND (? OR key = ?)", table),
                  {bytes_of(owner), key ? 0 : 1, bytes_of(key.value_or(Hash{}))});
  });
}

std::size_t Store::merge(Store& other, bool with_binaries,
                         const std::function<void(const DefinitionRecord&)>& on_conflict) {
  std::size_t taken = 0;
  transaction([&] {
    for_each_kind([&]<class Record>(const Record& /*kind*/) {
      if (std::is_same_v<Record, BinaryRecord> && !with_binaries) return;
      other.each<Record>(std::nullopt, [&](const Record& theirs) {
        if (!is_sound(theirs)) return static_cast<void>(++other.damaged_);
        const std::optional<Record> ours = find<Record>(theirs.address());
        if constexpr (std::is_same_v<Record, DefinitionRecord>) {
          if (ours && ours->body != theirs.body && on_conflict) on_conflict(theirs);
        }
        if (ours && std::pair(ours->rank(), encode(*ours)) <= std::pair(theirs.rank(), encode(theirs))) return;
        put(theirs);
        ++taken;
      });
    });
  });
  return taken;
}

void Store::export_into(Store& empty, bool with_binaries) {
  // Filling a new file in the order of addresses leaves no trace of this one's history.
  empty.stamps_time_ = false;
  empty.merge(*this, with_binaries);
}

std::string Store::exported() {
  Store copy("", Access::Write);
  export_into(copy, true);
  return copy.database_.image();
}

void Store::export_to(const std::string& path, bool with_binaries) {
  const std::string draft = fmt::format("{}.{}.part", path, getpid());
  std::error_code error;
  fs::remove(draft, error);
  try {
    Store copy(draft, Access::Write);
    export_into(copy, with_binaries);
    replace_database(draft, path);
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
}

}  // namespace fusion_cache::store
