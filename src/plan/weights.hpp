// A model's weights, and the forms that they are given once.

#pragma once

#include "ir/term.hpp"

namespace fusion_cache::plan {

/// What the planner knows of the inputs that never change.
struct Weights {
  std::size_t count = 0;          ///< they are the last parameters
  std::int64_t vector_bytes = 0;  ///< of a CPU, whose products read panels of two vectors; 0 on a GPU
};

/// For each node, whether it has the same value at every launch, whatever the sizes.
std::vector<bool> find_constants(const ir::Descriptor& descriptor, std::size_t weights);

/// The same matrices, stored the way that a product reads its right factor best. Where the factor is wider than the
/// weights that it is computed from, those are stored instead, and the product's loader does the rest.
ir::Term packed(const ir::Term& factor, const Weights& weights);

/// The same matrix with each column in one piece, which is how a GPU multiplies it best by one row.
ir::Term stored_by_columns(const ir::Term& factor);

/// Whether the value takes more memory than the tensors that it is computed from, as dequantised weights do.
bool is_expanded(const ir::Term& value);

}  // namespace fusion_cache::plan
