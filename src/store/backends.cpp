#include "store/backends.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "base/text.hpp"

namespace fusion_cache::store {
namespace {

namespace fs = std::filesystem;

/// A command whose job is to write waits longer for other writers than an application's start should.
constexpr int kStrictPatienceSeconds = 300;

std::uint64_t inode_of(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

/// The program may change its working folder later.
std::string anchored(const std::string& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  return error ? path : absolute.string();
}

}  // namespace

std::string damage_warning(const std::string& path, std::size_t records) {
  return fmt::format("{}: ignoring {}", path, counted(records, "damaged record"));
}

Backends::Backends(const std::string& path, const std::vector<Shipped>& shipped, Warn warn, std::int64_t max_bytes)
    : warn_(std::move(warn)), max_bytes_(max_bytes), backends_(kLocal + 1) {
  backends_[kLocal].path = anchored(path);
  if (inode_of(path) != 0) guard(kLocal, [&] { open(kLocal); });
  for (const Shipped& one : shipped) {
    const std::size_t which = backends_.size();
    Backend& backend = backends_.emplace_back();
    if (const auto* file = std::get_if<std::string>(&one)) {
      backend.path = anchored(*file);
      guard(which, [&] { open(which); });
    } else {
      guard(which, [&] { backend.store = std::make_unique<Store>(std::get<1>(one)); });
    }
  }
}

void Backends::open(std::size_t which) {
  Backend& backend = backends_[which];
  backend.store.reset();
  backend.inode = inode_of(backend.path);
  backend.store = std::make_unique<Store>(backend.path, which == kLocal ? Store::Access::Write : Store::Access::Read);
  if (backend.inode == 0) backend.inode = inode_of(backend.path);
}

bool Backends::refresh() {
  const std::lock_guard lock(mutex_);
  bool has_changed = false;
  for (std::size_t which = kLocal; which < backends_.size(); ++which) {
    const Backend& backend = backends_[which];
    const std::uint64_t inode = inode_of(backend.path);
    if (inode == 0 || (inode == backend.inode && !(backend.store && backend.store->is_blank()))) continue;
    backends_[which].store.reset();
    guard(which, [&] { open(which); });
    has_changed = true;
  }
  return has_changed;
}

void Backends::set_aside(const std::string& cause) {
  backends_[kLocal].store.reset();
  // Another process may have done so already, and made a new file.
  if (inode_of(path()) != backends_[kLocal].inode) return warn_(cause);
  std::error_code error;
  std::string aside = path() + ".damaged";
  for (int number = 2; fs::exists(aside, error); ++number) aside = fmt::format("{}.damaged{}", path(), number);
  fs::rename(path(), aside, error);
  was_set_aside_ = !error;
  warn_(error ? fmt::format("{}; going on without it", cause)
              : fmt::format("{}; it was set aside as {}", cause, aside));
}

void Backends::guard(std::size_t which, const std::function<void()>& work) {
  std::unique_ptr<Store>& store = backends_[which].store;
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
    if (is_damaged && which == kLocal) return set_aside(error.what());
    warn_(fmt::format("{}; going on without it", error.what()));
    store.reset();
  }
}

void Backends::read(const Visit& visit) {
  const std::lock_guard lock(mutex_);
  for (std::size_t which = 0; which < backends_.size(); ++which) {
    if (Store* store = backends_[which].store.get()) guard(which, [&] { visit(*store, which > kLocal); });
  }
}

void Backends::write_local(const std::function<void(Store&)>& work, bool is_strict) {
  // The file may have been deleted or replaced, which makes SQLite refuse to write.
  if (!backends_[kLocal].store || inode_of(path()) != backends_[kLocal].inode) open(kLocal);
  const auto restore = [](Store* store) { store->set_patience(Database::kPatienceSeconds); };
  const std::unique_ptr<Store, decltype(restore)> local(backends_[kLocal].store.get(), restore);
  if (is_strict) local->set_patience(kStrictPatienceSeconds);
  local->transaction([&] {
    work(*local);
    if (max_bytes_ == 0 || local->bytes() <= max_bytes_) return;
    // Some room is made, so that the next write need not evict again.
    const std::size_t evicted = local->prune(max_bytes_ / 10 * 9);
    if (is_strict)
      warn_(fmt::format("{} has reached its size cap, and {} had to go; see FUSION_CACHE_MAX_SIZE", path(),
                        counted(evicted, "record")));
  });
}

void Backends::write(const std::function<void(Store&)>& work, bool is_strict) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Store>& memory = backends_[kMemory].store;
  if ((!memory || is_strict) && !path().empty()) {
    try {
      try {
        return write_local(work, is_strict);
      } catch (const DamagedDatabase& error) {
        set_aside(error.what());
        return write_local(work, is_strict);
      }
    } catch (const Error& error) {
      if (is_strict) throw Error(ErrorKind::Storage, error.what());
      warn_(fmt::format("{}; new results are kept in memory only", error.what()));
    }
  }
  if (!memory) memory = std::make_unique<Store>("", Store::Access::Write);
  memory->transaction([&] { work(*memory); });
}

void Backends::record_uses() {
  const std::lock_guard lock(mutex_);
  try {
    if (backends_[kLocal].store) backends_[kLocal].store->record_uses();
  } catch (const std::exception&) {
    return;
  }
}

std::string Backends::unusable_shipped() {
  const std::lock_guard lock(mutex_);
  for (const auto& [path, inode, store] : std::span(backends_).subspan(kLocal + 1)) {
    if (!store || store->is_blank() || store->damaged() > 0) return path.empty() ? "an embedded cache" : path;
  }
  return "";
}

std::size_t Backends::damaged() {
  const std::lock_guard lock(mutex_);
  return damaged_;
}

}  // namespace fusion_cache::store
