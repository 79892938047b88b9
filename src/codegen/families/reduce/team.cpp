#include "codegen/families/reduce/team.hpp"

#include "base/collections.hpp"
#include "codegen/isa/ptx.hpp"

namespace fusion_cache::codegen {
namespace {

using ptx::kWarp;
using State = Accumulator::State;

/// The name of a function that swaps a value with the work-item whose number differs by the bits of a mask.
std::string exchange_function(Functions& functions, const Vector& type) {
  std::string body =
      fmt::format("uint other;\n{}\nreturn as_$T(other);", ptx::shfl_bfly("other", "as_uint(x)", "mask"));
  if (type.width > 1) {
    body = fmt::format("return ($T)({0}(x.lo, mask), {0}(x.hi, mask));",
                       exchange_function(functions, {type.type, type.width / 2}));
  } else if (size_of(type.type) == 8) {
    body = fmt::format("return as_$T({}(as_uint2(x), mask));", exchange_function(functions, {DType::U32, 2}));
  }
  return functions.define(type.name(), "exchange_" + type.name(), type.name() + " x, int mask",
                          functions.expand(body, type));
}

State suffixed(const State& state, const std::string& suffix) {
  return mapped(state, [&](const std::string& name) { return name + suffix; });
}

}  // namespace

std::int64_t Teams::in_one_warp(const Target& target) const {
  if (!target.has_shuffles() || size * count % kWarp != 0) return 1;
  return std::clamp<std::int64_t>(interleaved ? kWarp / count : kWarp, 1, size);
}

std::int64_t Teams::local_states(const Target& target) const {
  const std::int64_t leaders = size / in_one_warp(target);
  return leaders > 1 ? leaders * count : 0;
}

Running::Running(KernelWriter& kernel, const Accumulator& accumulator, std::int64_t width)
    : kernel_(&kernel), accumulator_(&accumulator), width_(width) {
  declare(accumulator.empty(width));
}

void Running::declare(const State& initial) {
  state_.clear();
  for (std::size_t i = 0; i < initial.size(); ++i) {
    kernel_->line("{} {} = {};", type(i).name(), state_.emplace_back(kernel_->fresh("a")), initial[i]);
  }
}

State Running::evaluated(const State& state) {
  State names;
  for (std::size_t i = 0; i < state.size(); ++i) names.push_back(kernel_->let(type(i), "t", state[i]));
  return names;
}

void Running::assign(const State& state) {
  // Later fields must see the old values of earlier ones.
  const State next = state.size() > 1 ? evaluated(state) : state;
  for (std::size_t i = 0; i < next.size(); ++i) kernel_->line("{} = {};", state_[i], next[i]);
}

std::string Running::position(const Site& site) const {
  if (!accumulator_->needs_position()) return "";
  const std::string first =
      type(1).splat(fmt::format("({}){}", Vector{type(1).type}.name(), site[plan::Variable::Column].name));
  return site.along == plan::Variable::Column && site.width > 1 ? first + " + " + type(1).iota() : first;
}

void Running::absorb(const std::string& x, const std::string& position, const std::string& condition, bool per_lane) {
  if (const auto next =
          per_lane ? accumulator_->absorb_overlapping(*kernel_, width_, state_, x, condition) : std::nullopt)
    return assign(*next);
  State next = accumulator_->absorb(*kernel_, width_, state_, x, position);
  for (std::size_t i = 0; i < next.size() && !condition.empty(); ++i) {
    next[i] = (per_lane ? type(i) : Vector{type(i).type}).select(condition, grouped(next[i]), state_[i]);
  }
  assign(next);
}

void Running::merge(const State& other) { assign(accumulator_->merge(*kernel_, width_, state_, evaluated(other))); }

void Running::merge_lanes() {
  while (width_ > 1) {
    width_ /= 2;
    declare(accumulator_->merge(*kernel_, width_, suffixed(state_, ".lo"), suffixed(state_, ".hi")));
  }
}

void Running::shuffle(std::int64_t members, std::int64_t spacing) {
  if (members == 1) return;
  kernel_->line("#pragma unroll");
  const auto loop = kernel_->block("for (int mask = {}; mask < {}; mask *= 2)", spacing, members * spacing);
  State other;
  for (std::size_t i = 0; i < state_.size(); ++i)
    other.push_back(fmt::format("{}({}, mask)", exchange_function(kernel_->functions(), type(i)), state_[i]));
  merge(other);
}

void Running::merge_team(const Teams& teams) {
  const std::int64_t in_warp = teams.in_one_warp(kernel_->spec().target);
  const std::int64_t spacing = teams.interleaved ? teams.count : 1;
  const std::int64_t leaders = teams.size / in_warp;
  shuffle(in_warp, spacing);
  if (leaders == 1) return;

  const State shared = suffixed(state_, "_shared");
  for (std::size_t i = 0; i < shared.size(); ++i)
    kernel_->declare_local(fmt::format("{} {}[{}][{}]", type(i).name(), shared[i], leaders, teams.count));
  const std::string leader = fmt::format("{} / {}", teams.member, in_warp);
  const std::string is_leader = in_warp == 1 ? "" : fmt::format("{} % {} == 0", teams.member, in_warp);
  const auto of_leader = [&](const std::string& which) {
    return suffixed(shared, fmt::format("[{}][{}]", which, teams.team));
  };
  const auto publish = [&] {
    for (std::size_t i = 0; i < shared.size(); ++i) kernel_->line("{} = {};", of_leader(leader)[i], state_[i]);
  };
  {
    const auto leading = kernel_->only_if({is_leader});
    publish();
  }
  kernel_->barrier();
  // A tree halves the leaders until one more round of shuffles can finish.
  for (std::int64_t half = leaders / 2; half >= in_warp; half /= 2) {
    {
      const auto active = kernel_->only_if({is_leader, fmt::format("{} < {}", leader, half)});
      merge(of_leader(fmt::format("{} + {}", leader, half)));
      publish();
    }
    kernel_->barrier();
  }
  const std::int64_t left = std::min(leaders, in_warp);
  assign(of_leader(fmt::format("{} % {}", teams.member, left)));
  shuffle(left, spacing);
}

void Running::conclude(Emitter& emitter, const Site& row) const {
  const plan::ValueId id = accumulator_->reduction();
  const Vector type{emitter.nest().values[id].type, width_};
  emitter.define(id, row, kernel_->let(type, "result", accumulator_->result(*kernel_, width_, state_)));
}

}  // namespace fusion_cache::codegen
