#include "tune/worker_pool.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/collections.hpp"
#include "base/installation.hpp"
#include "base/text.hpp"

namespace fusion_cache::tune {
namespace {

constexpr double kStartSeconds = 120;
constexpr int kPollMs = 20;

}  // namespace

WorkerPool::WorkerPool(const opencl::Device& device, const std::string& cache)
    : program_(find_worker_program()), shares_host_(device.target.is_cpu) {
  const auto ids = mapped(opencl::list_devices(), [](const opencl::Device& listed) { return listed.id; });
  device_identity_ = fmt::format("{} {}{}", position_of(ids, device.id), device.name, device.driver);
  if (!cache.empty()) variables_ = layer_variables(cache);
  // Thousands of losing candidates should not fill the user's own driver cache.
  if (environment("CUDA_CACHE_PATH").empty()) variables_["CUDA_CACHE_PATH"] = cuda_cache_.path();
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
  if (!pocl_cache_) pocl_cache_.emplace(pool_.shares_host_ ? environment("POCL_CACHE_DIR") : "");
  std::map<std::string, std::string> variables = pool_.variables_;
  variables["POCL_CACHE_DIR"] = pocl_cache_->path();
  std::vector<std::string> settings = environment_with(variables);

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
                                pointers_to(settings).data());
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
