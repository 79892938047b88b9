#pragma once

#include "plan/variant.hpp"

namespace fusion_cache::plan {

/// An output that is an input with more elements after it, along an axis of a named size, as a key cache is. The input
/// may then be the start of the output's own memory.
struct Append {
  std::uint32_t input = 0;  ///< among the tensors
  std::uint32_t output = 0;
  std::uint32_t axis = 0;
};

std::vector<Append> find_appends(const ir::Descriptor& fusion);

/// Those that a plan writes in two parts, the old elements and the new. A dense output has no room to grow, so one
/// kernel writes all of it.
std::vector<Append> appends_in_parts(const ir::Descriptor& fusion, const Variant& variant);

}  // namespace fusion_cache::plan
