// The process in which candidates are compiled and run, so that a crash or a hang costs only that trial.

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "base/system.hpp"
#include "opencl/mesa.hpp"
#include "tune/messages.hpp"
#include "verify/random_data.hpp"

namespace fusion_cache::tune {
namespace {

using Kind = Command::Kind;
using store::Outcome;

/// `identity` is the device's position, and then its `identity_of`.
opencl::Device device_called(const std::string& identity) {
  const std::vector<opencl::Device> devices = opencl::list_devices();
  const std::size_t position = std::stoul(identity);
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const opencl::Device& device = devices[(position + i) % devices.size()];
    if (identity.ends_with(identity_of(device))) return device;
  }
  fail(ErrorKind::Tuning, "it does not see the device");
}

/// Adds the commands that measure.
class TimingRunner : public build::LocalRunner {
 public:
  using LocalRunner::LocalRunner;

 private:
  Reply obey(const Command& command) override {
    switch (command.kind) {
      case Kind::Bandwidth: return {Outcome::Right, "", {time_copies()}};
      case Kind::Sample: return {Outcome::Right, "", {{sample(command.slot)}}};
      case Kind::Finish: return finish(command);
      default: return LocalRunner::obey(command);
    }
  }

  /// That loads the binary and runs it, so whatever Mesa then adds to an empty cache is what a start needs.
  Reply finish(const Command& command) {
    if (!opencl::has_private_shader_cache(queue_.device())) return LocalRunner::obey(command);
    opencl::empty_private_shader_cache();
    Reply reply = LocalRunner::obey(command);
    if (const auto entries = opencl::shader_cache_entries(queue_.device()))
      reply.binaries.insert(reply.binaries.begin(), *entries);
    return reply;
  }

  const opencl::Timer& timer() { return timer_ ? *timer_ : timer_.emplace(queue_); }

  /// In nanoseconds for each byte read or written.
  std::vector<double> time_copies() {
    const opencl::Queue& queue = queue_;
    const std::int64_t bytes =
        std::min(std::int64_t{queue.device().target.is_cpu ? 32 : 256} << 20, queue.device().largest_buffer / 2);
    const opencl::Memory from = queue.allocate(bytes);
    const opencl::Memory to = queue.allocate(bytes);
    queue.repeat(from.get(), bytes, verify::random_pattern(DType::U8, bytes, 0));
    std::vector<double> samples;
    for (int round = 0; round < 4; ++round) {
      const double time = timer().time_copy(from.get(), to.get(), bytes);
      if (round > 0) samples.push_back(time / static_cast<double>(2 * bytes));
    }
    return samples;
  }

  double sample(std::uint32_t slot) {
    if (!flusher_) flusher_.emplace(queue_);
    return rig_.value().time(slots_.at(slot).executable(), *flusher_, timer());
  }

  std::optional<opencl::CacheFlusher> flusher_;
  std::optional<opencl::Timer> timer_;
};

Reply answer(const std::string& message, std::unique_ptr<build::Runner>& runner) {
  try {
    std::uint32_t version = 0;
    Command command;
    Reader reader(message, store::Plan::kFormat);
    reader(version);
    if (version != kProtocolVersion) fail(ErrorKind::Tuning, "it is from another release of fusion-cache");
    reader(command);
    if (command.kind != Kind::Open && runner) return runner->ask(command);
    runner = timing_runner(device_called(command.text));
    return {};
  } catch (const Error& error) {
    return {.outcome = Outcome::LaunchFailed, .detail = error.what(), .error = error.kind()};
  }
}

}  // namespace

std::unique_ptr<build::Runner> timing_runner(const opencl::Device& device) {
  return std::make_unique<TimingRunner>(opencl::Queue(device));
}

int serve_as_worker() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_dumps{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  std::unique_ptr<build::Runner> runner;
  while (const auto message = receive_message(kWorkerSocket)) {
    if (!send_message(kWorkerSocket, encode(answer(*message, runner)))) break;
  }
  return 0;
}

}  // namespace fusion_cache::tune
