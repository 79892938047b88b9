#pragma once

#include "build/candidate.hpp"
#include "store/records.hpp"

namespace fusion_cache::build {

/// A step of building or tuning. It is a plain value, so that another process can take it.
struct Command {
  enum class Kind : std::uint8_t {
    Load,        ///< `test`
    Build,       ///< `program` into `slot`, from `binary` or `pack` if there is one, dropping any later slots
    Share,       ///< `program` into the next slot, from the pack in the first
    Check,       ///< `slot`, on samples of large outputs
    CheckWhole,  ///< `slot`, on all of them, and against `peer` if there is one
    Finish,      ///< `slot` into binaries; with `verify`, they are checked and take its place
    // Only the tuner's worker takes these.
    Open,       ///< the device called `text`
    Bandwidth,  ///< times a copy
    Sample,     ///< times one run of `slot`
    // The tuner's side makes these of samples.
    Time,  ///< `slot`, and stops after one sample above `cutoff_ns`
    Race,  ///< all slots, interleaved
    Duel,  ///< the first slot and `slot`, interleaved
  };

  Kind kind{};
  std::uint32_t slot = 0;
  std::optional<std::uint32_t> peer = {};
  std::string text = {};
  std::optional<verify::TestCase> test = {};
  std::optional<program::Program> program = {};
  std::optional<opencl::Binary> binary = {};
  std::optional<program::Source> pack = {};
  std::vector<std::int64_t> symbols = {};
  double cutoff_ns = 0;
  bool verify = false;

  static void fields(auto& self, auto& archive) {
    archive(self.kind, self.slot, self.peer, self.text, self.test, self.program, self.binary, self.pack, self.symbols,
            self.cutoff_ns, self.verify);
  }
};

struct Reply {
  store::Outcome outcome = store::Outcome::Right;
  std::string detail = {};
  std::vector<std::vector<double>> samples_ns = {};  ///< for each slot that was timed
  std::vector<opencl::Binary> binaries = {};
  std::optional<double> evidence = {};  ///< of a hand-written kernel's test that was loaded; see `Rig::evidence`
  ErrorKind error = ErrorKind::Tuning;
  std::int64_t group_limit = 0;  ///< as in `opencl::LaunchError`

  [[nodiscard]] bool is_right() const { return outcome == store::Outcome::Right; }
  static void fields(auto& self, auto& archive) {
    archive(self.outcome, self.detail, self.samples_ns, self.binaries, self.evidence, self.error, self.group_limit);
  }
};

/// A place where kernels are compiled and run: this process, or a worker.
class Runner {
 public:
  Runner() = default;
  virtual ~Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  /// Throws where the runner cannot be had.
  virtual void start() {}
  bool try_start();
  /// A kernel's failure is in the reply.
  virtual Reply ask(const Command& command) = 0;
  /// How long a kernel may run from now on, where it can be stopped.
  virtual void set_deadline(double /*seconds*/) {}
  /// Drops all state. A kernel that went wrong may have damaged the data, the context or the process.
  virtual void reset() = 0;

  /// Which test it has loaded.
  Hash loaded;
};

class LocalRunner : public Runner {
 public:
  /// The queue must be in order, and have profiling.
  explicit LocalRunner(opencl::Queue queue) : queue_(std::move(queue)) {}

  Reply ask(const Command& command) override;
  void reset() override;

 protected:
  virtual Reply obey(const Command& command);

  opencl::Queue queue_;
  std::optional<verify::Rig> rig_;
  std::vector<Candidate> slots_;

 private:
  Reply load(const verify::TestCase& test);

  Hash baseline_source_;
  opencl::ProgramHandle baseline_;
};

}  // namespace fusion_cache::build
