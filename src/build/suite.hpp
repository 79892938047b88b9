#pragma once

#include <atomic>
#include <mutex>

#include "build/problem.hpp"
#include "build/runner.hpp"

namespace fusion_cache::build {

enum class Effort : std::uint8_t {
  Quick,     ///< one light test, for code that is known to be right, in case the driver miscompiles it
  Thorough,  ///< for a winner, which was chosen for its speed and may owe that to a fault
};

/// The tests that one problem's programs must pass. Several threads may use it, each with its own runner.
class Suite {
 public:
  /// `baseline` is as in `Recipe`.
  Suite(const Problem& problem, const opencl::Device& device, Effort effort, std::string baseline = "")
      : problem_(problem), device_(device), effort_(effort), baseline_(std::move(baseline)) {}

  [[nodiscard]] const Problem& problem() const { return problem_; }
  /// Why the main test cannot be made; empty where it can.
  [[nodiscard]] std::string_view obstacle() const;
  [[nodiscard]] bool can_test() const { return obstacle().empty(); }

  /// Loads the main test, on which programs are also timed. The first call chooses the data. A failure is the
  /// reference's, or a lack of memory, and says nothing about any candidate.
  Reply load(Runner& runner);
  /// Whether `load` has found that no data tells a right program from a wrong one.
  [[nodiscard]] bool is_blind() const { return is_blind_; }

  /// Puts a built program through every test, and makes its binaries, which are then tested too. `peer` is the slot of
  /// another configuration.
  Reply verify(Runner& runner, std::uint32_t slot, std::optional<std::uint32_t> peer = {});

 private:
  [[nodiscard]] Recipe main_recipe() const;
  [[nodiscard]] std::vector<Recipe> further_recipes() const;
  [[nodiscard]] verify::Layout hardest_layout() const;
  [[nodiscard]] bool has_other_data() const;
  [[nodiscard]] bool fits(const Recipe& recipe) const;
  Reply choose_data(Runner& runner);
  Reply run(Runner& runner, const Recipe& recipe, const Command& check) const;
  Reply sweep_edges(Runner& runner, const Command& whole_check) const;

  const Problem& problem_;
  const opencl::Device& device_;
  const Effort effort_;
  const std::string baseline_;
  std::atomic<bool> is_blind_ = false;
  std::mutex mutex_;      // guards the first writing of these three
  std::string stand_in_;  // for the default as the baseline, where the driver cannot launch its groups
  std::vector<verify::ValueRange> ranges_;
  std::optional<Command> load_main_;
};

}  // namespace fusion_cache::build
