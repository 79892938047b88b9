// Arguments and results may be tuples, lists and dicts of arrays, to any usual depth.

#pragma once

#include "bindings.hpp"
#include "frontend/trace/trace.hpp"

namespace fusion_cache::python {

inline constexpr int kMaxTreeDepth = 32;

enum class Container : std::uint8_t { None, Tuple, NamedTuple, List, Dict };
/// Refuses one at a `depth` past the limit.
Container container_of(nb::handle value, int depth);

/// The same tree with `function` of each leaf, in order.
nb::object map_leaves(const std::function<nb::object(nb::handle)>& function, nb::handle tree, int depth = 0);

/// A number that is passed at launch. Nothing for any other leaf; Python's `bool` is one of those.
std::optional<frontend::TraceInput> number_input(nb::handle leaf);

}  // namespace fusion_cache::python
