#pragma once

// Kernels that reduce the columns of each row, in one or more passes.

#include "codegen/families/reduce/passes.hpp"
#include "codegen/families/reduce/team.hpp"

namespace fusion_cache::codegen {

struct ReduceConfig {
  static constexpr std::string_view kFamily = "reduce";

  bool across = false;          ///< a vector holds neighbouring rows, which suits rows that are contiguous in memory
  bool hold = false;            ///< a row stays in private memory through all passes
  std::int64_t vector = 1;      ///< elements in one load
  std::int64_t team_size = 1;   ///< work-items that share a row
  std::int64_t team_count = 1;  ///< teams in a group
  std::int64_t unroll = 1;      ///< loads that a work-item has in flight
  std::int64_t parts = 1;       ///< pieces of a row that are reduced apart, and merged by the next launch
  bool once = false;            ///< large inputs are read past a GPU's cache, or asked for ahead on a CPU

  static void keys(auto& self, const auto& visit) {
    visit("across", self.across);
    visit("hold", self.hold);
    visit("vector", self.vector);
    visit("team", self.team_size);
    visit("teams", self.team_count);
    visit("unroll", self.unroll);
    visit("parts", self.parts);
    visit("once", self.once);
  }

  [[nodiscard]] Teams teams() const { return {.size = team_size, .count = team_count, .interleaved = across}; }
  [[nodiscard]] std::int64_t group_size() const { return team_size * team_count; }
  [[nodiscard]] std::int64_t row_lanes() const { return across ? vector : 1; }
  [[nodiscard]] std::int64_t column_lanes() const { return across ? 1 : vector; }
  /// The columns that a team covers in one step.
  [[nodiscard]] std::int64_t stride() const { return team_size * column_lanes(); }
  /// The rows that a group covers.
  [[nodiscard]] std::int64_t block_rows() const { return team_count * row_lanes(); }
};

/// How far ahead of its loads a CPU asks for a stream of this type.
inline plan::Index prefetch_distance(DType type) { return plan::Index(4096 / ir::bytes_of(type)); }

std::vector<Config> reduce_space(const KernelSpec& spec);
double reduce_run_penalty(const KernelSpec& spec, const Config& config, std::int64_t group_size);

}  // namespace fusion_cache::codegen
