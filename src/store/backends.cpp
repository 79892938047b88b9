#include "store/backends.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "base/text.hpp"

namespace fusion_cache::store {
namespace {

namespace fs = std::filesystem;

double patience_for(Need need) {
  return need == Need::Note ? 0.25 : need == Need::Result ? Database::kPatienceSeconds : 300;
}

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

/// Reads a file that someone has locked. False unless it was whole, and stayed as it was.
bool peek(const std::string& path, const std::function<void(Store&)>& visit) {
  const auto before = resting_state(path);
  if (!before) return false;
  try {
    Store store(path, Access::Peek);
    visit(store);
    return store.damaged() == 0 && resting_state(path) == before;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string damage_warning(const std::string& path, std::size_t records) {
  return fmt::format("{}: ignoring {}", path, counted(records, "damaged record"));
}

Backends::Backends(const std::string& path, const std::vector<Shipped>& shipped, Warn warn, std::int64_t max_bytes)
    : warn_(std::move(warn)), max_bytes_(max_bytes), backends_(kLocal + 1 + shipped.size()) {
  backends_[kLocal].path = anchored(path);
  if (inode_of(path) != 0) reopen(kLocal);
  for (std::size_t which = kLocal + 1; which < backends_.size(); ++which) {
    const Shipped& one = shipped[which - kLocal - 1];
    try {
      if (const auto* file = std::get_if<std::string>(&one)) {
        backends_[which].path = anchored(*file);
        reopen(which);
      } else {
        backends_[which].store = std::make_unique<Store>(std::get<1>(one));
      }
    } catch (const Error& error) {
      give_up(which, error);
    }
  }
}

void Backends::warn(std::string_view message) const {
  const std::lock_guard lock(warning_);
  warn_(message);
}

void Backends::open(std::size_t which, double patience_seconds) {
  Backend& backend = backends_[which];
  backend.store.reset();
  backend.is_blank = false;
  backend.inode = inode_of(backend.path);
  backend.store =
      std::make_unique<Store>(backend.path, which == kLocal ? Access::Write : Access::Read, patience_seconds);
  backend.awaits_opening = false;
  backend.is_blank = backend.store->is_blank();
  if (backend.inode == 0) backend.inode = inode_of(backend.path);
}

void Backends::reopen(std::size_t which) {
  backends_[which].awaits_opening = true;
  use(which, 0, [](Store& /*store*/) {});
}

bool Backends::refresh() {
  bool has_changed = false;
  for (std::size_t which = kLocal; which < backends_.size(); ++which) {
    Backend& backend = backends_[which];
    const auto is_stale = [&] {
      const std::uint64_t inode = inode_of(backend.path);
      return inode != 0 && (inode != backend.inode || backend.is_blank);
    };
    if (!is_stale()) continue;
    const std::lock_guard lock(backend.mutex);
    if (is_stale()) reopen(which);
    has_changed = true;
  }
  return has_changed;
}

void Backends::set_aside(const std::string& cause) {
  backends_[kLocal].store.reset();
  // Another process may have done so already, and made a new file.
  if (inode_of(path()) != backends_[kLocal].inode) return warn(cause);
  std::error_code error;
  std::string aside = path() + ".damaged";
  for (int number = 2; fs::exists(aside, error); ++number) aside = fmt::format("{}.damaged{}", path(), number);
  fs::rename(path(), aside, error);
  was_set_aside_ = !error;
  warn(error ? fmt::format("{}; going on without it", cause) : fmt::format("{}; it was set aside as {}", cause, aside));
}

void Backends::give_up(std::size_t which, const Error& error) {
  backends_[which].awaits_opening = false;
  const bool is_damaged = dynamic_cast<const DamagedDatabase*>(&error) != nullptr;
  damaged_ += is_damaged ? 1 : 0;
  if (is_damaged && which == kLocal) return set_aside(error.what());
  warn(fmt::format("{}; going on without it", error.what()));
  backends_[which].store.reset();
}

std::optional<bool> Backends::use(std::size_t which, double patience_seconds, const std::function<void(Store&)>& work) {
  const std::unique_ptr<Store>& store = backends_[which].store;
  try {
    if (backends_[which].awaits_opening) open(which, patience_seconds);
    if (!store) return false;
    const std::size_t before = store->damaged();
    store->set_patience(patience_seconds);
    work(*store);
    if (const std::size_t found = store->damaged() - before; found > 0) {
      damaged_ += found;
      warn(damage_warning(store->path(), found));
    }
    return true;
  } catch (const Error& error) {
    if (patience_seconds == 0 && dynamic_cast<const BusyDatabase*>(&error) != nullptr) return std::nullopt;
    give_up(which, error);
    return false;
  }
}

bool Backends::read(std::size_t which, const std::function<void(Store&)>& visit) {
  Backend& backend = backends_[which];
  if (const std::unique_lock lock(backend.mutex, std::try_to_lock); lock) {
    if (const std::optional<bool> counts = use(which, 0, visit)) return *counts;
  }
  if (peek(backend.path, visit)) return true;
  const std::lock_guard lock(backend.mutex);
  return use(which, Database::kPatienceSeconds, visit).value_or(false);
}

void Backends::write_local(const std::function<void(Store&)>& work, Need need, const std::stop_token& stop) {
  const std::unique_ptr<Store>& local = backends_[kLocal].store;
  // The file may have been deleted or replaced, which makes SQLite refuse to write.
  if (!local || inode_of(path()) != backends_[kLocal].inode) open(kLocal, patience_for(need));
  local->set_patience(patience_for(need), stop);
  local->transaction([&] {
    work(*local);
    if (max_bytes_ == 0 || local->bytes() <= max_bytes_) return;
    // Some room is made, so that the next write need not evict again.
    const std::size_t evicted = local->prune(max_bytes_ / 10 * 9);
    if (need == Need::Strict)
      warn(fmt::format("{} has reached its size cap, and {} had to go; see FUSION_CACHE_MAX_SIZE", path(),
                       counted(evicted, "record")));
  });
}

void Backends::write(const std::function<void(Store&)>& work, Need need, const std::stop_token& stop) {
  if (const std::lock_guard lock(backends_[kLocal].mutex);
      (!writes_to_memory_ || need == Need::Strict) && !path().empty()) {
    try {
      try {
        return write_local(work, need, stop);
      } catch (const DamagedDatabase& error) {
        set_aside(error.what());
        return write_local(work, need, stop);
      }
    } catch (const Error& error) {
      if (need == Need::Strict) throw Error(ErrorKind::Storage, error.what());
      if ((need == Need::Note || stop.stop_requested()) && dynamic_cast<const BusyDatabase*>(&error) != nullptr) return;
      warn(fmt::format("{}; new results are kept in memory only", error.what()));
      writes_to_memory_ = true;
    }
  }
  const std::lock_guard lock(backends_[kMemory].mutex);
  std::unique_ptr<Store>& memory = backends_[kMemory].store;
  if (!memory) memory = std::make_unique<Store>("", Access::Write);
  memory->transaction([&] { work(*memory); });
}

void Backends::record_uses() {
  Backend& local = backends_[kLocal];
  const std::unique_lock lock(local.mutex, std::try_to_lock);
  if (!lock || !local.store) return;
  try {
    local.store->set_patience(0);
    local.store->record_uses();
  } catch (const std::exception&) {
    return;
  }
}

std::string Backends::unusable_shipped() {
  for (Backend& backend : std::span(backends_).subspan(kLocal + 1)) {
    const std::lock_guard lock(backend.mutex);
    if (backend.store ? backend.store->is_blank() || backend.store->damaged() > 0 : !backend.awaits_opening)
      return backend.path.empty() ? "an embedded cache" : backend.path;
  }
  return "";
}

}  // namespace fusion_cache::store
