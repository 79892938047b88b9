// One pass over a model's nodes, from a checked model to a descriptor.

#pragma once

#include <set>

#include "definition/stand_in.hpp"
#include "onnx/reader.hpp"

namespace fusion_cache::onnx {

/// All that a lowering reads. It never reads the bytes of an array that is too large to fold.
struct Source {
  std::string name;
  Model model;  ///< with a name for each dimension, and with its Constant nodes among the initializers
  std::set<std::string> constants;                  ///< the outputs of those nodes
  std::map<std::string, definition::Array> inputs;  ///< those whose values are given
};

struct Lowered {
  ir::NamedDescriptor fusion;
  std::vector<ir::Condition> assumptions;
};

/// `fixed` are the dimensions to compile in. The fusion's parameters do not depend on them.
Lowered lower(const Source& source, const std::map<std::string, std::int64_t>& fixed);

/// The named form where dimensions of different names meet as if they were equal, or one is a sum of others. It assumes
/// that they are. Nothing where that does not help.
std::optional<Lowered> lower_with_ties(const Source& source);

/// Runs `work`, and adds the node to the message of a refusal.
void at_node(const Node& node, const std::function<void()>& work);

}  // namespace fusion_cache::onnx
