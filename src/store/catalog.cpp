#include "store/catalog.hpp"

#include <filesystem>

#include "base/system.hpp"
#include "base/text.hpp"

namespace fusion_cache::store {

namespace fs = std::filesystem;

std::string default_cache_path() {
  if (std::string path = environment("FUSION_CACHE_PATH"); !path.empty()) return path;
  std::string folder = environment("XDG_CACHE_HOME");
  if (folder.empty() && !environment("HOME").empty()) folder = environment("HOME") + "/.cache";
  return folder.empty() ? "" : folder + "/fusion-cache/cache.db";
}

Catalog::Catalog(std::string path, const std::vector<std::string>& shipped, Warn warn)
    : path_(std::move(path)), warn_(std::move(warn)) {
  if (std::error_code ignored; fs::exists(path_, ignored)) {
    guard(local_, path_, [&] { local_ = std::make_unique<Store>(path_, Store::Access::Write); });
  }
  for (const std::string& file : shipped) {
    std::unique_ptr<Store>& store = shipped_.emplace_back();
    guard(store, file, [&] { store = std::make_unique<Store>(file, Store::Access::Read); });
  }
}

void Catalog::set_aside(const std::string& cause) {
  local_.reset();
  std::error_code error;
  std::string aside = path_ + ".damaged";
  for (int number = 2; fs::exists(aside, error); ++number) aside = fmt::format("{}.damaged{}", path_, number);
  fs::rename(path_, aside, error);
  warn_(error ? fmt::format("{}; going on without it", cause)
              : fmt::format("{}; it was set aside as {}", cause, aside));
}

void Catalog::guard(std::unique_ptr<Store>& store, const std::string& path, const std::function<void()>& work) {
  const std::size_t before = store ? store->damaged() : 0;
  try {
    work();
    if (const std::size_t found = store->damaged() - before; found > 0) {
      damaged_ += found;
      warn_(fmt::format("{}: ignoring {}", path, counted(found, "damaged record")));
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
    if (store) guard(store, std::string(store->path()), [&] { work(*store); });
  };
  read_from(overflow_);
  read_from(local_);
  for (std::unique_ptr<Store>& store : shipped_) read_from(store);
}

void Catalog::write(const std::function<void(Store&)>& work) {
  const std::lock_guard lock(mutex_);
  const auto write_to = [&](std::unique_ptr<Store>& store, const std::string& path) {
    if (!store) store = std::make_unique<Store>(path, Store::Access::Write);
    store->transaction([&] { work(*store); });
  };
  if ((!overflow_ || must_write_) && !path_.empty()) {
    try {
      try {
        return write_to(local_, path_);
      } catch (const DamagedDatabase& error) {
        set_aside(error.what());
        return write_to(local_, path_);
      }
    } catch (const Error& error) {
      if (must_write_) throw Error(ErrorKind::Storage, error.what());
      warn_(fmt::format("{}; new results are kept in memory only", error.what()));
    }
  }
  write_to(overflow_, "");
}

std::size_t Catalog::damaged() {
  const std::lock_guard lock(mutex_);
  return damaged_;
}

}  // namespace fusion_cache::store
