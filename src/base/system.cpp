#include "base/system.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string read_file(const std::filesystem::path& path, std::size_t limit) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) refuse("cannot read {}: {}", path.string(), last_error());
  std::string bytes;
  std::array<char, 65536> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), count);
    if (bytes.size() > limit) {
      refuse("{} is larger than the limit of {}", path.string(), format_bytes(static_cast<double>(limit)));
    }
  }
  if (std::ferror(file.get()) != 0) refuse("cannot read {}: {}", path.string(), last_error());
  return bytes;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  const std::string draft = fmt::format("{}.{}.part", path.string(), getpid());
  const File file(std::fopen(draft.c_str(), "wbe"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() || std::fflush(file.get()) != 0 ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    const std::string cause = last_error();
    unlink(draft.c_str());
    fail(ErrorKind::Storage, "cannot write {}: {}", path.string(), cause);
  }
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!variables.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (std::size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

std::uint64_t fork_generation() {
  static std::uint64_t generation = 0;
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

std::int64_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void sleep_unless_stopped(double seconds, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(seconds), [] { return false; });
}

TemporaryFolder::TemporaryFolder(std::string parent) {
  std::error_code ignored;
  std::filesystem::create_directories(parent, ignored);
  if (parent.empty()) parent = environment("TMPDIR");
  std::string pattern = (parent.empty() ? "/tmp" : parent) + "/fusion-cache-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail(ErrorKind::Storage, "cannot create {}: {}", pattern, last_error());
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace fusion_cache
