#pragma once

#include "plan/partition.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {

using Elements = std::vector<ir::Number>;

/// Runs the loops of each kernel on the host, one element at a time, and gives the fusion's outputs. It needs no
/// compile, so it can check the planner on far more graphs than a device can. Throws for an address out of bounds.
std::vector<Elements> interpret(const plan::Partition& plan, const ir::Signature& signature, const Sizes& sizes,
                                std::vector<Elements> inputs, const Elements& scalars);

}  // namespace fusion_cache::test
