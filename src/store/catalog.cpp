#include "store/catalog.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "base/text.hpp"

namespace fusion_cache::store {

namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kDefaultMaxBytes = 2'000'000'000;
/// A command whose job is to write waits longer for other writers than an application's start should.
constexpr int kWriterPatienceSeconds = 300;

std::uint64_t inode_of(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

std::int64_t default_max_bytes() {
  const std::string text = environment("FUSION_CACHE_MAX_SIZE");
  const std::optional<std::int64_t> bytes = text.empty() ? kDefaultMaxBytes : parse_bytes(text);
  if (!bytes) refuse("FUSION_CACHE_MAX_SIZE needs a size such as 200M or 5G, not '{}'", text);
  return *bytes;
}

void print_warning(std::string_view message) {
  const std::string line = fmt::format("fusion-cache: warning: {}\n", message);
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

std::string damage_warning(const std::string& path, std::size_t records) {
  return fmt::format("{}: ignoring {}", path, counted(records, "damaged record"));
}

std::string default_cache_path() {
  if (std::string path = environment("FUSION_CACHE_PATH"); !path.empty()) return path;
  std::string folder = environment("XDG_CACHE_HOME");
  if (folder.empty() && !environment("HOME").empty()) folder = environment("HOME") + "/.cache";
  return folder.empty() ? "" : folder + "/fusion-cache/cache.db";
}

Catalog::Catalog(std::string path, const std::vector<Shipped>& shipped, Warn warn,
                 std::optional<std::int64_t> max_bytes)
    : path_(std::move(path)), warn_(std::move(warn)), max_bytes_(kDefaultMaxBytes) {
  try {
    max_bytes_ = max_bytes ? *max_bytes : default_max_bytes();
  } catch (const Error& error) {
    warn_(error.what());
  }
  if (inode_of(path_) != 0) guard(local_, [&] { open_local(); });
  for (const Shipped& one : shipped) {
    shipped_paths_.push_back(one.index() == 0 ? std::get<0>(one) : "an embedded cache");
    std::unique_ptr<Store>& store = shipped_.emplace_back();
    guard(store, [&] {
      store = one.index() == 0 ? std::make_unique<Store>(std::get<0>(one), Store::Access::Read)
                               : std::make_unique<Store>(std::get<1>(one));
    });
  }
}

void Catalog::open_local() {
  local_file_ = inode_of(path_);
  local_ = std::make_unique<Store>(path_, Store::Access::Write);
  if (local_file_ == 0) local_file_ = inode_of(path_);
}

void Catalog::set_aside(const std::string& cause) {
  local_.reset();
  // Another process may have done so already, and made a new file.
  if (inode_of(path_) != local_file_) return warn_(cause);
  std::error_code error;
  std::string aside = path_ + ".damaged";
  for (int number = 2; fs::exists(aside, error); ++number) aside = fmt::format("{}.damaged{}", path_, number);
  fs::rename(path_, aside, error);
  was_set_aside_ = !error;
  warn_(error ? fmt::format("{}; going on without it", cause)
              : fmt::format("{}; it was set aside as {}", cause, aside));
}

void Catalog::guard(std::unique_ptr<Store>& store, const std::function<void()>& work) {
  const std::size_t before = store ? store->damaged() : 0;
  try {
    work();
    if (const std::size_t found = store->damaged() - before; found > 0) {
      damaged_ += found;
      warn_(damage_warning(store->path(), found));
    }
  } catch (const Error& error) {
    const bool is_damaged = dynamic_cast<const DamagedDatabase*>(&error) != nullptr;
    damaged_ += is_damaged ? 1 : 0;
    if (is_damaged && &store == &local_) return set_aside(error.what());
    warn_(fmt::format("{}; going on without it", error.what()));
    store.reset();
  }
}

void Catalog::read(const std::function<void(Store&)>& work) {
  const std::lock_guard lock(mutex_);
  const auto read_from = [&](std::unique_ptr<Store>& store) {
    if (store) guard(store, [&] { work(*store); });
  };
  read_from(overflow_);
  read_from(local_);
  for (std::unique_ptr<Store>& store : shipped_) read_from(store);
}

void Catalog::write_local(const std::function<void(Store&)>& work) {
  // The file may have been deleted or replaced, which makes SQLite refuse to write.
  if (!local_ || inode_of(path_) != local_file_) open_local();
  if (must_write_) local_->set_patience(kWriterPatienceSeconds);
  local_->transaction([&] {
    work(*local_);
    if (max_bytes_ == 0 || local_->bytes() <= max_bytes_) return;
    // Some room is made, so that the next write need not evict again.
    const std::size_t evicted = local_->prune(max_bytes_ / 10 * 9);
    if (must_write_)
      warn_(fmt::format("{} has reached its size cap, and {} had to go; see FUSION_CACHE_MAX_SIZE", path_,
                        counted(evicted, "record")));
  });
}

void Catalog::write(const std::function<void(Store&)>& work) {
  const std::lock_guard lock(mutex_);
  if ((!overflow_ || must_write_) && !path_.empty()) {
    try {
      try {
        return write_local(work);
      } catch (const DamagedDatabase& error) {
        set_aside(error.what());
        return write_local(work);
      }
    } catch (const Error& error) {
      if (must_write_) throw Error(ErrorKind::Storage, error.what());
      warn_(fmt::format("{}; new results are kept in memory only", error.what()));
    }
  }
  if (!overflow_) overflow_ = std::make_unique<Store>("", Store::Access::Write);
  overflow_->transaction([&] { work(*overflow_); });
}

void Catalog::record_uses() {
  const std::lock_guard lock(mutex_);
  try {
    if (local_) local_->record_uses();
  } catch (const std::exception&) {
    return;
  }
}

std::string Catalog::unusable_shipped() {
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < shipped_.size(); ++i) {
    if (!shipped_[i] || shipped_[i]->is_blank() || shipped_[i]->damaged() > 0) return shipped_paths_[i];
  }
  return "";
}

std::size_t Catalog::damaged() {
  const std::lock_guard lock(mutex_);
  return damaged_;
}

}  // namespace fusion_cache::store
