#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace fusion_cache {

/// The whole file. Refuses one that is missing or longer than `limit` bytes.
std::string read_file(const std::filesystem::path& path, std::size_t limit);

/// Replaces the file in one step, so that a failure leaves the old one.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// The variable's value; empty where it is not set.
std::string environment(const char* name);

/// This process's environment as NAME=VALUE, with these variables set.
std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables);

/// As `exec` takes them, with a null at the end.
std::vector<char*> pointers_to(std::vector<std::string>& texts);

/// Differs between a process and one that it forks, and costs no system call.
std::uint64_t fork_generation();

/// The cores that this thread may run on.
std::int64_t usable_cores();

void sleep_unless_stopped(double seconds, const std::stop_token& stop);

/// A new private folder, removed with its contents on destruction.
class TemporaryFolder {
 public:
  TemporaryFolder() : TemporaryFolder("") {}
  /// Inside `parent`, unless that is empty.
  explicit TemporaryFolder(std::string parent);
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  [[nodiscard]] double milliseconds() const { return seconds() * 1e3; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace fusion_cache
