#include "tune/worker_pool.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <utility>

#include "base/collections.hpp"
#include "base/installation.hpp"
#include "base/text.hpp"
#include "opencl/mesa.hpp"
#include "remote/remote.hpp"

namespace fusion_cache::tune {
namespace {

constexpr double kStartSeconds = 120;
constexpr double kBuildSeconds = 180;
constexpr double kLoadSeconds = 600;
/// A worker at low priority may be starved by other processes, and must not be taken for one that hangs.
constexpr double kLowPriorityStretch = 5;
constexpr int kPollMs = 20;

}  // namespace

WorkerPool::WorkerPool(const opencl::Device& device, Setup setup)
    : setup_(std::move(setup)), devices_{device}, shares_host_(device.target.is_cpu), turns_(1 + setup_.equals.size()) {
  append(devices_, setup_.equals);
  if (!setup_.cache.empty()) variables_ = layer_variables(setup_.cache);
  // No remote has the candidates.
  variables_[remote::kRemoteVariable] = "";
}

Worker::Turn::Turn(Worker& worker)
    : worker_(worker), lock_(worker.pool_.turns_[worker.pool_.shares_host_ ? 0 : worker.device_]) {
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

void Worker::spawn() {
  std::vector<std::string> arguments{find_worker_program().string(), "--worker"};
  std::map<std::string, std::string> variables = pool_.variables_;
  if (!pool_.setup_.stands_in) {
    if (!driver_cache_) driver_cache_.emplace(pool_.shares_host_ ? environment("POCL_CACHE_DIR") : "");
    variables["POCL_CACHE_DIR"] = driver_cache_->path();
    if (environment("CUDA_CACHE_PATH").empty()) variables["CUDA_CACHE_PATH"] = driver_cache_->path();
    if (pool_.devices_[device_].is_rusticl()) variables.merge(opencl::private_shader_cache(driver_cache_->path()));
  }
  std::vector<std::string> settings = environment_with(variables);

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail(ErrorKind::Tuning, "cannot make a socket for a worker: {}", std::strerror(errno));
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], kWorkerSocket);
  // It would keep the program's pipes, ports and locks open.
  posix_spawn_file_actions_addclosefrom_np(&files, kWorkerSocket + 1);
  // Compilers print about every candidate that fails. Their logs come back in the replies.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (stream != STDERR_FILENO || !pool_.setup_.stands_in)
      posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
  }
  // In a group of its own, Ctrl-C does not look like a crash of the candidate.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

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
  // It keeps its share of the cores, but never takes one from a thread that is launching.
  const sched_param no_priority{};
  if (pool_.setup_.stands_in) sched_setscheduler(process, SCHED_BATCH, &no_priority);
  process_ = process;
  socket_ = ends[0];
}

void Worker::start() {
  if (process_ != 0 || at_home_) return;
  const opencl::Device& device = pool_.devices_[device_];
  const auto ids = mapped(opencl::list_devices(), [](const opencl::Device& listed) { return listed.id; });
  const std::string identity = fmt::format("{} {}", position_of(ids, device.id), identity_of(device));
  spawn();
  // A start is never abandoned, since that would look like a worker that does not work.
  const auto abandoned = std::exchange(is_abandoned, {});
  const Reply reply = exchange({.kind = Command::Kind::Open, .text = identity}, kStartSeconds);
  is_abandoned = abandoned;
  if (!reply.is_right()) {
    stop();
    if (reply.error != ErrorKind::Device || !pool_.setup_.on_staying_home)
      throw StartError(fmt::format("the worker {} did not start: {}", find_worker_program().string(), reply.detail));
    pool_.setup_.on_staying_home(reply.detail);
    at_home_ = timing_runner(device);
    return;
  }
  // Only now is it sure to die with us, and so safe to stop.
  const std::lock_guard lock(pool_.members_mutex_);
  pool_.members_.insert(process_);
  if (pool_.is_paused_ && !has_turn_) kill(-process_, SIGSTOP);
}

void Worker::reset() {
  stop();
  loaded = {};
  if (at_home_) at_home_->reset();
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

double Worker::deadline_for(Command::Kind kind) const {
  using Kind = Command::Kind;
  if (kind == Kind::Load || kind == Kind::Bandwidth) return fixed_deadline_ > 0 ? kBuildSeconds : kLoadSeconds;
  return fixed_deadline_ > 0 && kind == Kind::Check ? fixed_deadline_ : std::max(deadline_, fixed_deadline_);
}

Reply Worker::ask(const Command& command) {
  using Kind = Command::Kind;
  start();
  if (command.kind == Kind::Build || command.kind == Kind::Share) {
    slots_ = (command.kind == Kind::Build ? command.slot : slots_) + 1;
    return exchange(command, kBuildSeconds);
  }
  const bool samples = contains(std::array{Kind::Time, Kind::Race, Kind::Duel}, command.kind);
  // On a CPU, a worker that only checks is stopped while another measures. A GPU would go on running.
  std::optional<Turn> turn;
  if (samples || command.kind == Kind::Bandwidth || !pool_.shares_host_) turn.emplace(*this);
  const double deadline = deadline_for(command.kind);
  if (samples) return sample(command, deadline);
  if (command.kind == Kind::Bandwidth) return measure(command, deadline);
  // A GPU has no priorities.
  if (pool_.setup_.lookout != nullptr && !pool_.shares_host_) pool_.setup_.lookout->await_idle();
  return exchange(command, deadline);
}

Reply Worker::exchange(const Command& command, double deadline_seconds) {
  if (at_home_) {
    const Stopwatch clock;
    Reply reply = at_home_->ask(command);
    last_seconds_ = clock.seconds();
    return reply;
  }
  Lookout* const lookout = pool_.setup_.lookout;
  if (lookout != nullptr) deadline_seconds *= kLowPriorityStretch;
  const bool was_sent = send_message(socket_, encode(kProtocolVersion, command));
  last_seconds_ = 0;
  for (pollfd waiting{socket_, POLLIN, 0}; was_sent && waiting.revents == 0;) {
    const Stopwatch slice;
    poll(&waiting, 1, kPollMs);
    if (lookout != nullptr) lookout->throw_if_cancelled();
    if (lookout == nullptr && interruption()) {
      stop();
      throw Cancelled{};
    }
    const bool was_held_up = waiting.revents == 0 && lookout != nullptr && lookout->saw_activity();
    // A long slice means that we were suspended ourselves.
    if ((has_turn_ || !pool_.is_paused_) && !was_held_up) last_seconds_ += std::min(slice.seconds(), 0.005 * kPollMs);
    if (waiting.revents == 0 && (last_seconds_ > deadline_seconds || (is_abandoned && is_abandoned()))) {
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
