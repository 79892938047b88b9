#pragma once

#include <functional>

#include "onnx/reader.hpp"

namespace fusion_cache::onnx {

/// Brings a model into the form that the lowering reads:
///  - calls of the model's own functions are replaced by their bodies;
///  - the initializers of an If's branches are the model's, and their values have names that no other has;
///  - each node comes after those that it reads, and otherwise keeps its place, on which IDs rest.
void flatten(Model& model);

/// Calls `visit` for each node, and for those of its branches.
void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit);

/// The node's inputs, and all the values that its branches read.
std::vector<std::string> reads_of(const Node& node);

}  // namespace fusion_cache::onnx
