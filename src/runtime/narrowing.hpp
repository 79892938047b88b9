#pragma once

#include "runtime/draft.hpp"
#include "tune/tuner.hpp"

namespace fusion_cache::runtime {

/// Whether `tune_narrower_pieces` could find anything to try.
bool can_narrow(const std::vector<Draft*>& drafts);

/// Tunes narrower pieces of the drafts' slowest kernels, and times each beside the wider kernel that serves it so far.
/// The drafts take those that gain. `totals` has their kernels, and gets the new ones.
void tune_narrower_pieces(const opencl::Device& device, store::Catalog& catalog, const std::vector<Draft*>& drafts,
                          Problems& problems, tune::Options options, tune::Totals& totals);

}  // namespace fusion_cache::runtime
