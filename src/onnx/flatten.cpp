#include "onnx/flatten.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "ir/descriptor.hpp"

namespace fusion_cache::onnx {
namespace {

constexpr int kMostNesting = 64;

std::vector<Node> in_order(std::vector<Node> nodes) {
  std::map<std::string, std::size_t> makers;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) makers.emplace(output, i);
  }
  makers.erase("");
  enum class State : std::uint8_t { New, Open, Placed };
  std::vector<State> states(nodes.size());
  std::vector<Node> ordered;
  for (std::vector<std::size_t> path = tabulated(nodes.size(), [&](std::size_t i) { return nodes.size() - 1 - i; });
       !path.empty();) {
    const std::size_t next = path.back();
    if (states[next] != State::New) {
      if (states[next] == State::Open) ordered.push_back(std::move(nodes[next]));
      states[next] = State::Placed;
      path.pop_back();
      continue;
    }
    states[next] = State::Open;
    for (const std::string& name : reads_of(nodes[next])) {
      // The lowering tells whether a node that reads its own output defines it twice.
      if (!makers.contains(name) || makers.at(name) == next) continue;
      if (states[makers.at(name)] == State::Open)
        refuse("node '{}' needs '{}', which depends on that node", nodes[next].name, name);
      path.push_back(makers.at(name));
    }
  }
  return ordered;
}

/// What the names and the references inside a function or a branch stand for.
struct Scope {
  std::map<std::string, std::string> names = {};
  std::map<std::string, Attribute> attributes = {};
  std::string caller = {};
  int depth = 0;

  [[nodiscard]] std::vector<std::string> resolved(const std::vector<std::string>& given) const {
    return mapped(given, [&](const std::string& name) { return names.contains(name) ? names.at(name) : name; });
  }
};

class Flattener {
 public:
  explicit Flattener(Model& model) : model_(model) {}

  std::vector<Node> nodes_of(std::vector<Node> nodes, const Scope& scope) {
    std::vector<Node> flat;
    for (Node& node : nodes) add(std::move(node), scope, flat);
    return in_order(std::move(flat));
  }

 private:
  /// Gives the graph's own values names of their own.
  Graph inner(const Graph& graph, Scope scope) {
    if (++scope.depth > kMostNesting)
      refuse("functions and branches nest more than {} deep; a function cannot call itself", kMostNesting);
    const std::string suffix = fmt::format("#{}", ++scopes_);
    for (const auto& [name, array] : graph.initializers) model_.initializers[scope.names[name] = name + suffix] = array;
    for (const auto& [name, nibbles] : graph.nibbles) model_.nibbles.emplace(name + suffix, nibbles);
    for (const Node& node : graph.nodes) {
      for (const std::string& name : node.outputs) scope.names[name] = name.empty() ? "" : name + suffix;
    }
    return {scope.resolved(graph.outputs), {}, nodes_of(graph.nodes, scope)};
  }

  void add(Node node, const Scope& scope, std::vector<Node>& flat) {
    if (++nodes_ > ir::kMaxNodes) refuse("with its functions written out, it has more than {} nodes", ir::kMaxNodes);
    node.name.insert(0, scope.caller);
    node.inputs = scope.resolved(node.inputs);
    node.outputs = scope.resolved(node.outputs);
    // A reference to an attribute that the caller left out leaves this one out.
    std::erase_if(node.attributes, [&](const auto& entry) {
      return !entry.second.reference.empty() && !scope.caller.empty() &&
             !scope.attributes.contains(entry.second.reference);
    });
    for (auto& [name, attribute] : node.attributes) {
      if (attribute.graph) attribute.graph = std::make_shared<const Graph>(inner(*attribute.graph, scope));
      if (scope.attributes.contains(attribute.reference)) attribute = scope.attributes.at(attribute.reference);
    }
    const auto function = model_.functions.find({node.op, node.overload});
    function == model_.functions.end() ? flat.push_back(std::move(node))
                                       : call(function->second, node, scope.depth, flat);
  }

  void call(const Function& function, const Node& node, int depth, std::vector<Node>& flat) {
    if (node.inputs.size() > function.inputs.size() || node.outputs.size() > function.outputs.size())
      refuse("node '{}' ({}) has more inputs or outputs than its function", node.name, node.op);
    Scope scope{{}, node.attributes, node.name + "/", depth};
    scope.attributes.insert(function.defaults.begin(), function.defaults.end());
    for (std::size_t i = 0; i < function.inputs.size(); ++i)
      scope.names[function.inputs[i]] = i < node.inputs.size() ? node.inputs[i] : "";
    const Graph body = inner(function, scope);
    append(flat, body.nodes);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty()) flat.push_back({node.name, "Identity", {body.outputs[i]}, {node.outputs[i]}, {}});
    }
  }

  Model& model_;
  std::size_t scopes_ = 0;
  std::size_t nodes_ = 0;
};

}  // namespace

void flatten(Model& model) {
  model.nodes = Flattener(model).nodes_of(std::move(model.nodes), {});
  model.functions.clear();
}

void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph) for_each_node(*attribute.graph, visit);
    }
  }
}

std::vector<std::string> reads_of(const Node& node) {
  std::vector<std::string> names = node.inputs;
  for (const auto& [name, attribute] : node.attributes) {
    if (!attribute.graph) continue;
    for (const Node& inner : attribute.graph->nodes) append(names, reads_of(inner));
    append(names, attribute.graph->outputs);
  }
  return names;
}

}  // namespace fusion_cache::onnx
