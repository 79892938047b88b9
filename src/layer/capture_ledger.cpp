#include "layer/capture_ledger.hpp"

#include <unistd.h>

#include <bit>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "layer/capture_staging.hpp"
#include "layer/chores.hpp"

namespace fusion_cache::layer {
namespace {

/// Each counts as at least this much, so that a program of countless small shapes stages only a few hundred.
constexpr std::size_t kLeastReserved = kLargestCapture / 500;

double duration_of(cl_event launch) {
  cl_ulong start = 0;
  cl_ulong end = 0;
  clGetEventProfilingInfo(launch, CL_PROFILING_COMMAND_START, sizeof start, &start, nullptr);
  clGetEventProfilingInfo(launch, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr);
  return start > 0 && end > start ? static_cast<double>(end - start) : 0;
}

}  // namespace

bool Ledger::is_due(const Hash& id, const std::string& kernel, const Geometry& geometry) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.try_emplace(id, Entry{kernel, geometry}).first->second;
  // What stood in the way may pass, so it is tried again, ever more seldom.
  return std::has_single_bit(++entry.launches) && entry.bytes == 0;
}

void Ledger::reserve(const Hash& id, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  bytes = std::max(bytes, kLeastReserved);
  std::size_t needed = bytes;
  std::multimap<double, Hash> cheaper;
  for (const auto& [other, entry] : entries_) {
    needed += entry.bytes;
    if (!entry.folder.empty() && entry.ns < entries_.at(id).ns) cheaper.emplace(entry.ns, other);
  }
  auto end = cheaper.begin();
  for (; needed > kLargestCapture && end != cheaper.end(); ++end) needed -= entries_.at(end->second).bytes;
  if (needed > kLargestCapture) refuse("{}", kNoRoom);
  for (auto victim = cheaper.begin(); victim != end; ++victim) {
    Entry& entry = entries_.at(victim->second);
    evicted_.emplace_back(victim->second, std::exchange(entry.folder, ""));
    entry.bytes = 0;
    entry.reason = kNoRoom;
  }
  entries_.at(id).bytes = bytes;
  entries_.at(id).reason.clear();
}

void Ledger::leave_out(const Hash& id, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(id);
  if (!entry.folder.empty()) return;
  entry.bytes = 0;
  entry.reason = reason;
}

void Ledger::await(const Hash& id, opencl::Event launch, std::shared_ptr<const Snapshot> snapshot) {
  {
    const std::lock_guard lock(mutex_);
    running_.push_back({id, std::move(launch), std::move(snapshot)});
  }
  defer(this, [this] { return settle(); });
}

bool Ledger::settle() {
  std::unique_lock lock(mutex_);
  std::vector<Running> taken = std::exchange(running_, {});
  const auto evicted = std::exchange(evicted_, {});
  lock.unlock();
  std::map<Hash, std::pair<std::size_t, double>> added;
  for (const auto& [id, folder] : evicted) {
    std::error_code ignored;
    std::filesystem::remove_all(staging_ / folder, ignored);
    added[id];
  }
  std::erase_if(taken, [&](const Running& running) {
    if (!has_ended(running.snapshot ? running.snapshot->done : running.launch)) return false;
    ++added[running.id].first;
    added[running.id].second += duration_of(running.launch.get());
    if (running.snapshot) save(running.id, *running.snapshot);
    return true;
  });
  for (const auto& [id, sums] : added) log(id, sums.first, sums.second);
  lock.lock();
  std::ranges::move(taken, std::back_inserter(running_));
  return running_.empty();
}

void Ledger::save(const Hash& id, const Snapshot& snapshot) {
  const std::string folder = fmt::format("{}.{}.{}", id.short_hex(), getpid(), ++saves_);
  try {
    if (opencl::info<cl_int>(clGetEventInfo, snapshot.done.get(), cl_uint{CL_EVENT_COMMAND_EXECUTION_STATUS}) < 0)
      refuse("failed");
    std::filesystem::create_directory(staging_ / folder);
    const std::size_t bytes = snapshot.save(staging_ / folder);
    const std::lock_guard lock(mutex_);
    entries_.at(id).folder = folder;
    entries_.at(id).bytes = std::max(bytes, kLeastReserved);
  } catch (const std::exception& error) {
    std::error_code ignored;
    std::filesystem::remove_all(staging_ / folder, ignored);
    leave_out(id, error.what());
  }
}

void Ledger::log(const Hash& id, std::size_t launches, double ns) {
  std::unique_lock lock(mutex_);
  Entry& entry = entries_.at(id);
  entry.ns += ns;
  const nlohmann::json line{{"id", id.hex()},
                            {"kernel", entry.kernel},
                            {"global", entry.geometry.global},
                            {"local", entry.geometry.local},
                            {"launches", launches},
                            {"ns", ns},
                            {"folder", entry.folder},
                            {"reason", entry.reason}};
  lock.unlock();
  append_to(staging_ / kCaptureLog, line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

}  // namespace fusion_cache::layer
