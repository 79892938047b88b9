// The process in which candidates are compiled and run, so that a crash or a hang costs only that trial.

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "base/system.hpp"
#include "tune/messages.hpp"
#include "tune/timing.hpp"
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
      default: return LocalRunner::obey(command);
    }
  }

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
      opencl::Event done;
      opencl::check(clEnqueueCopyBuffer(queue.get(), from.get(), to.get(), 0, 0, static_cast<std::size_t>(bytes), 0,
                                        nullptr, done.out()),
                    "copying on the device");
      const double time = opencl::elapsed_ns(done.get(), done.get());
      if (round > 0) samples.push_back(time / static_cast<double>(2 * bytes));
    }
    return samples;
  }

  double sample(std::uint32_t slot) {
    if (!flusher_) flusher_.emplace(queue_);
    const Stopwatch host;
    const double time = rig_.value().time(slots_.at(slot).executable(), *flusher_);
    return believed_time(time, host.seconds() * 1e9);
  }

  std::optional<opencl::CacheFlusher> flusher_;
};

Reply answer(const std::string& message, std::optional<TimingRunner>& runner) {
  try {
    std::uint32_t version = 0;
    Command command;
    Reader reader(message);
    reader(version);
    if (version != kProtocolVersion) fail(ErrorKind::Tuning, "it is from another release of fusion-cache");
    reader(command);
    if (command.kind != Kind::Open) return runner.value().ask(command);
    runner.emplace(opencl::Queue(device_called(command.text)));
    return {};
  } catch (const Error& error) {
    return {Outcome::LaunchFailed, error.what()};
  }
}

}  // namespace

int serve_as_worker() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_dumps{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  std::optional<TimingRunner> runner;
  while (const auto message = receive_message(kWorkerSocket)) {
    if (!send_message(kWorkerSocket, encode(answer(*message, runner)))) break;
  }
  return 0;
}

}  // namespace fusion_cache::tune
