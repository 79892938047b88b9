#pragma once

#include "build/suite.hpp"

namespace fusion_cache::build {

/// A configuration whose machine code is stored.
struct Built {
  std::string config;
  store::Judge judge;
  program::Source source = {};
  /// Those that were just made, the most finished last. None where they were stored already.
  std::vector<opencl::Binary> binaries = {};
  /// False where the kernel's own reference could not run, so that nothing was checked or stored.
  bool is_stored = true;
};

/// Stores a trial, stamped with what it happened under. A program that is wrong also loses its machine code.
void record_trial(store::Catalog& catalog, const Problem& problem, store::Trial& trial, double deadline_seconds);

/// Whether the source's machine code is stored in the most finished form that the device loads.
bool has_finished_binary(store::Catalog& catalog, const opencl::Device& device, const Hash& source);

/// The one path from source to verified, stored machine code, for misses, warms and new drivers. One thread at a time.
class Pipeline {
 public:
  struct Options {
    /// Takes kernels that cannot be expected to crash. Without it, the worker takes all.
    Runner* local = nullptr;
    /// `local` takes them only where the worker does not start.
    bool prefers_worker = false;
    /// Whether the source has finished machine code that can be used.
    std::function<bool(const Hash&)> has_binary;
    /// Someone waits for a launch, so slow checks are left out, as is a second look at a tuning of format 1.
    bool is_hurried = false;
    bool may_compile = true;
    /// Stored code has failed, so all is tested again.
    bool is_suspicious = false;
    /// As in `store::Trial`.
    double deadline_seconds = 0;
  };

  Pipeline(const opencl::Device& device, store::Catalog& catalog, Runner& worker, Options options)
      : device_(device), catalog_(catalog), worker_(worker), options_(std::move(options)) {}

  /// The best configuration that passes its tests here: the stored winner, else the default, else one of the next few.
  /// Throws where none does.
  Built build(const Problem& problem);

  /// The same for problems that `can_share`, as one program where that works.
  std::vector<Built> build_packed(std::span<const Problem* const> problems);
  /// Whether `build` would compile its default configuration, and give that the usual test.
  static bool can_share(const Problem& problem, const opencl::Device& device, store::Catalog& catalog);

  /// Whether a configuration passes the full check. Nothing is stored.
  bool passes(const Problem& problem, const std::string& config);

  // The steps of `build`, for the tuner's finalists: compile, `Suite::verify`, and store.
  Reply compile(Runner& runner, const Problem& problem, const std::string& config, std::uint32_t slot);
  /// `verified` is what `Suite::verify` gave. The tuning is completed with what was verified, and how.
  Built store(const Problem& problem, const std::string& config, Reply verified, std::optional<store::Tuning> tuning);

  [[nodiscard]] std::size_t compiles() const { return compiles_; }

 private:
  struct Attempt {
    Reply reply;
    bool is_untested = false;  // the failure is not the program's
  };

  std::optional<Built> build_winner(const Problem& problem, const store::Tuning& tuning);
  Built build_default(const Problem& problem);
  Attempt attempt(Runner& runner, Suite& suite, const std::string& config);
  Reply compile_unless_stored(Runner& runner, const Problem& problem, const std::string& config);
  /// The worker, where the kernel might crash and there is one.
  Runner& runner_for(const Problem& problem);
  void record_failure(const Problem& problem, const std::string& config, const Reply& reply);

  const opencl::Device& device_;
  store::Catalog& catalog_;
  Runner& worker_;
  Options options_;
  std::size_t compiles_ = 0;
};

}  // namespace fusion_cache::build
