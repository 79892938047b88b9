#include "tune/worker_pool.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::tune {
namespace {

namespace fs = std::filesystem;

constexpr double kStartSeconds = 120;
constexpr int kPollMs = 20;

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace

fs::path find_worker_program() {
  const auto is_program = [](const fs::path& path) {
    return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path);
  };
  if (const std::string named = environment("FUSION_CACHE_WORKER"); !named.empty()) {
    if (!is_program(named)) fail(ErrorKind::Tuning, "FUSION_CACHE_WORKER names {}, which is not a program", named);
    return named;
  }
  std::error_code ignored;
  std::vector<fs::path> folders{fs::read_symlink("/proc/self/exe", ignored).parent_path()};
  if (Dl_info library{}; dladdr(&kPollMs, &library) != 0 && library.dli_fname != nullptr) {
    const fs::path folder = fs::weakly_canonical(library.dli_fname, ignored).parent_path();
    append(folders, {folder, folder.parent_path() / "bin", folder.parent_path().parent_path() / "bin"});
  }
  const std::string near = join(mapped(folders, [](const fs::path& folder) { return folder.string(); }));
  for (const std::string& folder : split(environment("PATH"), ':')) folders.emplace_back(folder);
  for (const fs::path& folder : folders) {
    if (folder.is_absolute() && is_program(folder / "fusion-cache")) return folder / "fusion-cache";
  }
  fail(ErrorKind::Tuning,
       "tuning needs the fusion-cache program as its worker, and it is not in {} or on the PATH; install it, or name "
       "it in FUSION_CACHE_WORKER",
       near);
}

WorkerPool::WorkerPool(const opencl::Device& device)
    : program_(find_worker_program()), shares_host_(device.target.is_cpu) {
  const auto ids = mapped(opencl::list_devices(), [](const opencl::Device& listed) { return listed.id; });
  device_identity_ = fmt::format("{} {}{}", position_of(ids, device.id), device.name, device.driver);
  for (char** variable = environ; *variable != nullptr; ++variable) environment_.emplace_back(*variable);
  // Thousands of losing candidates should not fill the user's own driver cache.
  for (const char* variable : {"POCL_CACHE_DIR", "CUDA_CACHE_PATH"}) {
    if (environment(variable).empty())
      environment_.push_back(fmt::format("{}={}", variable, driver_cache_.path().string()));
  }
}

Worker::Turn::Turn(Worker& worker) : worker_(worker), lock_(worker.pool_.turn_) {
  worker_.has_turn_ = true;
  signal_others(SIGSTOP);
}

Worker::Turn::~Turn() {
  signal_others(SIGCONT);
  worker_.has_turn_ = false;
}

void Worker::Turn::signal_others(int signal) const {
  WorkerPool& pool = worker_.pool_;
  if (!pool.shares_host_) return;
  const std::lock_guard lock(pool.members_mutex_);
  pool.is_paused_ = signal == SIGSTOP;
  for (const pid_t member : pool.members_) {
    if (member != worker_.process_) kill(-member, signal);
  }
}

void Worker::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail(ErrorKind::Tuning, "cannot make a socket for a worker: {}", std::strerror(errno));
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], kWorkerSocket);
  // Compilers print about every candidate that fails. Their logs come back in the replies.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
  // In a group of its own, Ctrl-C does not look like a crash of the candidate.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::vector<std::string> arguments{pool_.program_.string(), "--worker"};
  pid_t process = 0;
  const int error = posix_spawn(&process, arguments[0].c_str(), &files, &attributes, pointers_to(arguments).data(),
                                pointers_to(pool_.environment_).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    fail(ErrorKind::Tuning, "cannot start the worker {}: {}", arguments[0], std::strerror(error));
  }
  process_ = process;
  socket_ = ends[0];
  const Reply reply = ask({.kind = Command::Kind::Open, .text = pool_.device_identity_}, kStartSeconds);
  if (!reply.is_right()) fail(ErrorKind::Tuning, "the worker {} did not start: {}", arguments[0], reply.detail);
  // Only now is it sure to die with us, and so safe to stop.
  const std::lock_guard lock(pool_.members_mutex_);
  pool_.members_.insert(process_);
  if (pool_.is_paused_ && !has_turn_) kill(-process_, SIGSTOP);
}

std::string Worker::stop() {
  if (process_ == 0) return "";
  {
    const std::lock_guard lock(pool_.members_mutex_);
    pool_.members_.erase(process_);
  }
  kill(-process_, SIGKILL);
  int status = 0;
  while (waitpid(process_, &status, 0) < 0 && errno == EINTR) continue;
  close(socket_);
  process_ = 0;
  loaded = {};
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : fmt::format("exit status {}", WEXITSTATUS(status));
}

Reply Worker::ask(const Command& command, double deadline_seconds, const std::function<bool()>& abandoned) {
  if (process_ == 0) start();
  const bool was_sent = send_message(socket_, encode(command));
  last_seconds_ = 0;
  for (pollfd waiting{socket_, POLLIN, 0}; was_sent && waiting.revents == 0;) {
    const Stopwatch slice;
    poll(&waiting, 1, kPollMs);
    // A long slice means that we were suspended ourselves.
    if (has_turn_ || !pool_.is_paused_) last_seconds_ += std::min(slice.seconds(), 0.005 * kPollMs);
    if (waiting.revents == 0 && (last_seconds_ > deadline_seconds || (abandoned && abandoned()))) {
      stop();
      return {store::Outcome::TimedOut, fmt::format("no answer within {}", format_duration(deadline_seconds * 1e9))};
    }
  }
  try {
    if (const auto message = was_sent ? receive_message(socket_) : std::nullopt) return decode<Reply>(*message);
  } catch (const Error& garbled) {
    return {store::Outcome::Crashed, fmt::format("{}: {}", stop(), garbled.what())};
  }
  return {store::Outcome::Crashed, stop()};
}

}  // namespace fusion_cache::tune
