#pragma once

// Merging the states that the lanes of a vector, or the work-items of a team, have accumulated.

#include "codegen/emit/emitter.hpp"
#include "codegen/families/reduce/accumulator.hpp"

namespace fusion_cache::codegen {

/// A group holds `count` teams of `size` work-items.
struct Teams {
  std::int64_t size;
  std::int64_t count;
  bool interleaved;  ///< neighbouring work-items belong to different teams
  /// What says in the kernel which one a work-item is.
  std::string_view member = "member";
  std::string_view team = "team";

  /// How many members of a team can exchange values through shuffles.
  [[nodiscard]] std::int64_t in_one_warp(const Target& target) const;
  /// The states that pass through local memory.
  [[nodiscard]] std::int64_t local_states(const Target& target) const;
};

/// Variables that hold a state.
class Running {
 public:
  Running(KernelWriter& kernel, const Accumulator& accumulator, std::int64_t width);

  [[nodiscard]] const Accumulator& accumulator() const { return *accumulator_; }
  [[nodiscard]] const Accumulator::State& state() const { return state_; }
  [[nodiscard]] Vector type(std::size_t field) const { return {accumulator_->fields()[field], width_}; }

  /// The site's columns, where the accumulator needs them.
  [[nodiscard]] std::string position(const Site& site) const;
  /// `condition` is empty, a scalar, or with `per_lane` a bool for each lane.
  void absorb(const std::string& x, const std::string& position, const std::string& condition, bool per_lane);
  void merge(const Accumulator::State& other);
  /// Leaves one lane, with the state of all.
  void merge_lanes();
  /// Leaves every member with the state of its whole team. All work-items of the group must get here.
  void merge_team(const Teams& teams);
  /// Gives the emitter the reduction's result for a row, once the state holds all of that row.
  void conclude(Emitter& emitter, const Site& row) const;

 private:
  /// Evaluates each field into a constant.
  Accumulator::State evaluated(const Accumulator::State& state);
  void declare(const Accumulator::State& initial);
  void assign(const Accumulator::State& state);
  void shuffle(std::int64_t members, std::int64_t spacing);

  KernelWriter* kernel_;
  const Accumulator* accumulator_;
  std::int64_t width_;
  Accumulator::State state_;
};

}  // namespace fusion_cache::codegen
