#include "onnx/lowerer.hpp"

#include "base/fail.hpp"
#include "ir/ties.hpp"
#include "onnx/call.hpp"
#include "onnx/flatten.hpp"
#include "onnx/quantisation.hpp"
#include "onnx/schema.hpp"

namespace fusion_cache::onnx {
namespace {

using definition::Array;
using ir::NodeId;
using ir::Shape;
using ir::Size;
using ir::Ties;

/// Tensors up to this size can be spelt out in the fusion.
constexpr std::int64_t kFewElements = 8;
constexpr double kHidingFill = -1e4;

/// The nodes that an output depends on.
std::set<const Node*> live_nodes(const Model& model) {
  std::set<std::string> needed(model.outputs.begin(), model.outputs.end());
  std::set<const Node*> live;
  for (std::size_t i = model.nodes.size(); i-- > 0;) {
    const Node& node = model.nodes[i];
    const auto is_needed = [&](const std::string& name) { return !name.empty() && needed.contains(name); };
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    live.insert(&node);
    for (const std::string& name : reads_of(node)) needed.insert(name);
  }
  return live;
}

class Lowerer {
 public:
  Lowerer(const Source& source, const std::map<std::string, std::int64_t>& fixed, const Ties& ties = {})
      : model_(source.model),
        constants_(source.constants),
        given_(source.inputs),
        has_first_ids_(
            std::ranges::all_of(model_.nodes, [](const Node& node) { return is_in_first_release(node.op); })),
        folder_(graph_, [this](NodeId id) -> const Array& { return contents(id); }) {
    for (const Input& input : model_.inputs) {
      const auto size_of = [&](const Input::Dimension& dimension) -> Size {
        const auto* name = std::get_if<std::string>(&dimension);
        if (name == nullptr) return std::get<std::int64_t>(dimension);
        return fixed.contains(*name) ? fixed.at(*name) : Size::symbol(intern(graph_.symbol_names, *name));
      };
      Shape shape = mapped(input.shape.value(), size_of);
      NodeId id = parameter(input.name, input.type, shape);
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const auto tied = ties.find(shape[axis].as_symbol().value_or(UINT32_MAX));
        if (tied == ties.end()) continue;
        intern(tied_, ir::Condition{ir::Condition::Kind::Equal, shape[axis], tied->second, ir::Op::Slice});
        shape[axis] = tied->second;
        id = graph_.reshape(graph_.slice(id, axis, {}, tied->second, 1), shape);
      }
      define(input.name, id);
    }
  }

  [[nodiscard]] const std::optional<Size>& mismatch() const { return graph_.mismatch; }

  Lowered run(const std::string& name) {
    const std::set<const Node*> live = live_nodes(model_);
    Assumptions assumptions = tied_;
    Assumptions unused;
    for (const Node& node : model_.nodes)
      at_node(node, [&] { lower(node, live.contains(&node) ? assumptions : unused); });
    append(assumptions, folder_.assumed());
    graph_.origin = 0;
    auto outputs = mapped(model_.outputs, [&](const std::string& output) { return value_of(output); });
    if (!measured_.empty() && !outputs.empty()) outputs[0] = checking_measured_shapes(outputs);
    auto [descriptor, symbols] = graph_.finish(outputs);
    const auto dimensions = mapped(symbols, [&](std::uint32_t symbol) { return graph_.symbol_names.at(symbol); });
    // Each dimension stands alone in an input's shape, so the assumptions number them as the descriptor does.
    ir::Names names{name, parameters_, model_.outputs, dimensions};
    names.defaults.resize(parameters_.size());
    return {{std::move(descriptor), std::move(names), std::move(origins_)}, std::move(assumptions)};
  }

 private:
  NodeId parameter(const std::string& name, DType type, const ir::Shape& shape) {
    parameters_.push_back(name);
    return graph_.tensor(type, shape);
  }

  /// A shape is folded as if no slice were cut short, and a launch checks that only of the values that it computes. For
  /// the others, the first output gets a reshape there and back that needs the same.
  NodeId checking_measured_shapes(std::vector<NodeId> outputs) {
    const std::vector<ir::Condition> checked = graph_.finish(outputs).descriptor.conditions;
    append(outputs, measured_);
    const auto [whole, symbols] = graph_.finish(outputs);
    const ir::Shape shape = graph_[outputs[0]].shape;
    for (const ir::Condition& condition : whole.conditions) {
      if (condition.kind != ir::Condition::Kind::Equal || contains(checked, condition)) continue;
      const Size shortfall = (condition.left - condition.right).substitute(mapped(symbols, Size::symbol));
      outputs[0] = graph_.reshape(graph_.reshape(outputs[0], {element_count(shape) + shortfall}), shape);
    }
    return outputs[0];
  }

  const Array& contents(NodeId parameter) {
    const ir::Node& node = graph_[parameter];
    const std::string& name = parameters_[static_cast<std::size_t>(node.integers[0])];
    if (model_.initializers.contains(name)) return model_.initializers.at(name);
    if (!given_.contains(name))
      refuse("it needs the value of input '{0}' before a launch; give it, as with --input {0}=FILE", name);
    Array& array = given_.at(name);
    // The library gives every value as a list of `i64`.
    if (const Shape given(array.shape.begin(), array.shape.end());
        array.type == DType::I64 && !ir::is_float(node.type) && element_count(given) == 1 &&
        element_count(node.shape) == 1)
      array = {node.type, evaluate(node.shape, {}),
               ir::element_bytes(node.type, convert(Folder::elements_of(array)[0].number, DType::I64, node.type))};
    if (array.type != node.type || array.shape != evaluate(node.shape, {}))
      refuse("input '{}' must be {}{}, but is {}{}", name, name_of(node.type), ir::to_string(node.shape),
             name_of(array.type), ir::to_string(array.shape));
    return array;
  }

  void define(const std::string& name, NodeId id) {
    if (model_.initializers.contains(name) || !values_.emplace(name, id).second) refuse("'{}' is defined twice", name);
  }

  NodeId spelt(const Array& array) {
    return folder_.spell(Folder::elements_of(array), array.type, {array.shape.begin(), array.shape.end()});
  }

  /// A float initializer may change in training, so it is a weight however small it is.
  NodeId value_of(const std::string& name) {
    if (values_.contains(name)) return values_.at(name);
    if (!model_.initializers.contains(name)) refuse("'{}' is used before it is defined", name);
    const Array& array = model_.initializers.at(name);
    if (const auto nibbles = model_.nibbles.find(name); nibbles != model_.nibbles.end()) {
      const ir::Term bytes(graph_, parameter(name, array.type, {array.shape.begin(), array.shape.end()}));
      return values_[name] = unpacked(bytes, nibbles->second).id();
    }
    const bool is_few = element_count(ir::Shape(array.shape.begin(), array.shape.end())).constant() <= kFewElements;
    if (!is_few || !(constants_.contains(name) || array.type == DType::I64 || array.type == DType::Bool))
      return values_[name] = parameter(name, array.type, {array.shape.begin(), array.shape.end()});
    static_.insert(name);
    return values_[name] = spelt(array);
  }

  /// Exporters store numbers that are no weights among the weights. An exponent there would cost a general `pow`, and a
  /// mask's fill would keep an attention from being fused.
  std::optional<NodeId> structural_number(const Node& node, std::size_t input) {
    const std::string& name = node.inputs[input];
    const auto found = model_.initializers.find(name);
    if (found == model_.initializers.end() || found->second.bytes.size() != size_of(found->second.type))
      return std::nullopt;
    const double value = Folder::elements_of(found->second)[0].number.as_double(found->second.type);
    const bool is_exponent = node.op == "Pow" && input == 1 && (value == 2 || value == 3);
    const bool is_fill = node.op == "Where" && input > 0 && (value == 0 || value <= kHidingFill) && !has_first_ids_;
    return is_exponent || is_fill ? std::optional(spelt(found->second)) : std::nullopt;
  }

  /// Shape arithmetic leaves nothing for a kernel to do.
  NodeId folded(NodeId id) {
    const ir::Node node = graph_[id];
    const Size count = element_count(node.shape);
    if (!count.is_constant() || count.constant() > kFewElements) return id;
    try {
      return folder_.spell(folder_.fold(id), node.type, node.shape);
    } catch (const Error&) {
      return id;
    }
  }

  /// Only the branch that the sizes choose is lowered.
  void choose(const Node& node, Assumptions& assumptions) {
    // Either branch gives the fusion the same weights.
    for (const std::string& name : reads_of(node)) {
      if (model_.initializers.contains(name)) value_of(name);
    }
    const auto branch = node.attributes.find(
        !node.inputs.empty() && folder_.decide(value_of(node.inputs[0])) ? "then_branch" : "else_branch");
    if (node.inputs.empty() || branch == node.attributes.end() ||
        branch->second.graph->outputs.size() != node.outputs.size())
      refuse("it needs a condition, and two branches with as many outputs as it has");
    const Graph& graph = *branch->second.graph;
    for (const Node& inner : graph.nodes) at_node(inner, [&] { lower(inner, assumptions); });
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      define(node.outputs[i], value_of(graph.outputs[i]));
      if (static_.contains(graph.outputs[i])) static_.insert(node.outputs[i]);
    }
  }

  void lower(const Node& node, Assumptions& assumptions) {
    graph_.mismatch.reset();
    // The reader has given a node without a name that of its first output.
    origins_.push_back({node.name, node.op});
    graph_.origin = static_cast<std::uint32_t>(origins_.size());
    if (node.op == "If") return choose(node, assumptions);
    std::vector<std::optional<ir::Term>> inputs;
    bool is_static = true;
    for (const std::string& name : node.inputs) {
      if (model_.nibbles.contains(name) && !takes_nibbles(node.op))
        throw Unsupported(fmt::format("its input '{}' has 4-bit elements, which is not supported", name));
      const std::optional<NodeId> number = structural_number(node, inputs.size());
      inputs.push_back(name.empty() ? std::nullopt
                                    : std::optional(ir::Term(graph_, number ? *number : value_of(name))));
      is_static = is_static && (name.empty() || static_.contains(name));
    }
    if ((node.op == "Shape" || node.op == "Size") && !inputs.empty() && inputs[0]) {
      is_static = true;
      measured_.push_back(inputs[0]->id());
    }
    const Terms results =
        operators().at(node.op)(Call(node, model_.opset, std::move(inputs), graph_, folder_, assumptions));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size()) throw Unsupported(fmt::format("its output {} is not supported", i));
      define(node.outputs[i], is_static ? folded(results[i].id()) : results[i].id());
      if (is_static) static_.insert(node.outputs[i]);
    }
  }

  const Model& model_;
  const std::set<std::string>& constants_;
  std::map<std::string, Array> given_;
  bool has_first_ids_;  // the first release could import it, so its lowering must not change
  ir::Graph graph_;
  Folder folder_;
  std::vector<std::string> parameters_;
  std::vector<ir::Origin> origins_;
  std::map<std::string, NodeId> values_;
  std::set<std::string> static_;  // what depends on no tensor's contents
  Assumptions tied_;
  std::vector<NodeId> measured_;  // what Shape and Size were asked about
};

}  // namespace

Lowered lower(const Source& source, const std::map<std::string, std::int64_t>& fixed) {
  return Lowerer(source, fixed).run(source.name);
}

std::optional<Lowered> lower_with_ties(const Source& source) {
  for (Ties ties;;) {
    std::optional<Lowerer> lowerer;
    try {
      return lowerer.emplace(source, std::map<std::string, std::int64_t>(), ties).run(source.name);
    } catch (const Error&) {
      if (!lowerer || !lowerer->mismatch() || !ir::tie(lowerer->mismatch().value(), ties)) return std::nullopt;
    }
  }
}

void at_node(const Node& node, const std::function<void()>& work) {
  try {
    work();
  } catch (const Unsupported& error) {
    throw Unsupported(fmt::format("node '{}' ({}): {}", node.name, node.op, error.what()));
  } catch (const Error& error) {
    refuse("node '{}' ({}): {}", node.name, node.op, error.what());
  }
}

}  // namespace fusion_cache::onnx
