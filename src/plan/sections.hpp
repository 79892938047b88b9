#pragma once

// Several products of one left factor in a kernel.

#include "plan/nest.hpp"

namespace fusion_cache::plan {

/// A kernel's products, grouped by the outputs in which they meet.
struct Sectioning {
  std::vector<std::vector<ir::NodeId>> products;
  std::vector<std::size_t> of_output;
};

Sectioning section_outputs(const ir::Descriptor& kernel);

/// Given each section's stores, fills in its products and the domain's columns. False where the products cannot share
/// one loop: their left factors differ, or the sections are not alike.
bool finish_sections(Nest& nest);

}  // namespace fusion_cache::plan
