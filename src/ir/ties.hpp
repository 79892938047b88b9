#pragma once

#include <map>

#include "ir/shape.hpp"

namespace fusion_cache::ir {

/// For some of the named dimensions, what each is in terms of the others.
using Ties = std::map<std::uint32_t, Size>;

/// Adds a tie, and takes its symbol out of the others.
void tie(std::uint32_t symbol, const Size& value, Ties& ties);
/// Adds the tie that makes a difference of sizes 0. False where there is none.
bool tie(const Size& difference, Ties& ties);

}  // namespace fusion_cache::ir
