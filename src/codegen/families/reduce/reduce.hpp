#pragma once

// Kernels that reduce the columns of each row, in one or more passes.

#include "codegen/families/reduce/passes.hpp"
#include "codegen/families/reduce/team.hpp"

namespace fusion_cache::codegen {

struct ReduceShape {
  explicit ReduceShape(const Config& config)
      : across(config["across"] == 1),
        hold(config["hold"] == 1),
        vector(config["vector"]),
        unroll(config["unroll"]),
        parts(config["parts"]),
        teams{config["team"], config["teams"], across} {}

  bool across;          ///< a vector holds neighbouring rows, which suits rows that are contiguous in memory
  bool hold;            ///< a row stays in private memory through all passes
  std::int64_t vector;  ///< elements in one load
  std::int64_t unroll;  ///< loads that a work-item has in flight
  std::int64_t parts;   ///< pieces of a row that are reduced apart, and merged by the next launch
  Teams teams;          ///< a team shares a row

  [[nodiscard]] std::int64_t row_lanes() const { return across ? vector : 1; }
  [[nodiscard]] std::int64_t column_lanes() const { return across ? 1 : vector; }
  /// The columns that a team covers in one step.
  [[nodiscard]] std::int64_t stride() const { return teams.size * column_lanes(); }
  /// The rows that a group covers.
  [[nodiscard]] std::int64_t block_rows() const { return teams.count * row_lanes(); }
};

std::vector<Config> reduce_space(const KernelSpec& spec);

}  // namespace fusion_cache::codegen
