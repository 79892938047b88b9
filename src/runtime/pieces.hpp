// A step of a region's plan chooses among a few kernels. Each serves one piece of the ranges that the step uses.

#pragma once

#include "build/problem.hpp"

namespace fusion_cache::runtime {

struct Piece {
  plan::Variant variant;
  std::vector<std::int64_t> sizes;  ///< at which it is checked and timed
};

/// Pieces that between them hold the kernel's variant; a launch takes the first that holds its sizes. They part only
/// where a family's rules do: a kernel for very short axes cannot use vectors, nor can one for odd rows on a GPU.
std::vector<Piece> first_pieces(const definition::Definition& kernel, const Piece& whole,
                                const program::Target& target);

/// The parts of the problem's variant that might gain from a kernel of their own; none for a bucket.
std::vector<Piece> narrower_pieces(const build::Problem& problem);

}  // namespace fusion_cache::runtime
