#include "support/workspace.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::test {
namespace {

constexpr std::size_t kLargestFile = 1U << 30U;

}  // namespace

nlohmann::json Ended::json() const {
  INFO(out, err);
  REQUIRE(status == 0);
  return nlohmann::json::parse(out);
}

Ended Process::wait() const {
  int status = 0;
  REQUIRE(waitpid(id, &status, 0) == id);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_file(output_stem + ".out", kLargestFile), read_file(output_stem + ".err", kLargestFile)};
}

std::string Workspace::write(std::string_view name, std::string_view contents) {
  std::filesystem::create_directories(std::filesystem::path(*this / name).parent_path());
  write_file(*this / name, contents);
  return *this / name;
}

std::string Workspace::read(std::string_view name) const { return read_file(*this / name, kLargestFile); }

Process Workspace::start(const Words& command, const Variables& variables) {
  Words words{"env", "-C", folder_.path(), fmt::format("PATH={}:{}", build_folder().string(), environment("PATH")),
              "FUSION_CACHE_PATH=" + *this / "cache.db"};
  for (const auto& [name, value] : variables) words.push_back(fmt::format("{}={}", name, value));
  append(words, command);
  Process process{0, *this / fmt::format("process{}", ++started_)};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const auto& [stream, ending] : {std::pair(STDOUT_FILENO, ".out"), std::pair(STDERR_FILENO, ".err")})
    posix_spawn_file_actions_addopen(&files, stream, (process.output_stem + ending).c_str(), O_WRONLY | O_CREAT, 0600);
  const int error = posix_spawnp(&process.id, "env", &files, nullptr, pointers_to(words).data(), environ);
  posix_spawn_file_actions_destroy(&files);
  REQUIRE(error == 0);
  return process;
}

Ended Workspace::cli(std::string_view line, const Variables& variables) {
  return run(split(fmt::format("fusion-cache {}", line), ' '), variables);
}

Variables Workspace::on_a_new_machine() {
  const std::string folder = *this / fmt::format("driver{}", ++started_);
  std::filesystem::create_directory(folder);
  return {{"POCL_CACHE_DIR", folder}, {"CUDA_CACHE_PATH", folder}, {"POCL_DEBUG", "general,llvm"}};
}

std::filesystem::path build_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

Variables other_driver(Variables settings) {
  settings["OPENCL_LAYERS"] = build_folder() / "libother-driver.so";
  return settings;
}

bool eventually(const std::function<bool()>& condition) {
  for (const Stopwatch clock; !condition(); std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    if (clock.seconds() > 120) return false;
  }
  return true;
}

}  // namespace fusion_cache::test
