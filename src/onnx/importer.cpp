#include "onnx/importer.hpp"

#include <filesystem>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "onnx/call.hpp"

namespace fusion_cache::onnx {
namespace {

using definition::Array;
using ir::NodeId;
using ir::Size;

/// Tensors up to this size can be spelt out in the fusion.
constexpr std::int64_t kFewElements = 8;

const Operators& operators() {
  static const Operators kAll = [] {
    Operators all = elementwise_operators();
    all.merge(row_operators());
    all.merge(view_operators());
    return all;
  }();
  return kAll;
}

template <class T>
Array listed(DType type, const std::vector<T>& values, bool is_scalar) {
  Array array{type, is_scalar ? Integers() : Integers{std::ssize(values)}, ""};
  for (const T value : values) array.bytes += ir::element_bytes(type, ir::number_from(value, type).value());
  if (is_scalar && values.size() != 1) refuse("a Constant node has no value");
  return array;
}

/// Moves the values of Constant nodes among the initializers, and gives their names.
std::set<std::string> take_constants(Model& model) {
  std::set<std::string> names;
  for (Node& node : model.nodes) {
    if (node.op != "Constant") continue;
    if (node.outputs.size() != 1 || node.attributes.size() != 1)
      refuse("node '{}' (Constant) needs one value and one output", node.name);
    auto& [kind, value] = *node.attributes.begin();
    if (!value.tensor && !kind.starts_with("value_int") && !kind.starts_with("value_float"))
      throw Unsupported(fmt::format("node '{}' (Constant): '{}' is not supported", node.name, kind));
    model.initializers[node.outputs[0]] = value.tensor ? std::move(*value.tensor)
                                          : kind.starts_with("value_int")
                                              ? listed(DType::I64, value.integers, kind == "value_int")
                                              : listed(DType::F32, value.reals, kind == "value_float");
    names.insert(node.outputs[0]);
  }
  std::erase_if(model.nodes, [](const Node& node) { return node.op == "Constant"; });
  return names;
}

/// Gives every dimension a name, and the size that the given inputs have there.
std::map<std::string, std::int64_t> name_dimensions(Model& model, const Given& given) {
  std::map<std::string, std::int64_t> sizes;
  for (Input& input : model.inputs) {
    const Array* array = given.inputs.contains(input.name) ? &given.inputs.at(input.name) : nullptr;
    if (!input.shape && array == nullptr) refuse("input '{}' has no shape; give its value", input.name);
    if (!input.shape) input.shape.emplace(array->shape.size(), std::string());
    for (std::size_t axis = 0; axis < input.shape->size(); ++axis) {
      auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name == nullptr) continue;
      if (name->empty()) *name = fmt::format("{}_{}", input.name, axis);
      std::int64_t& size = sizes.emplace(*name, -1).first->second;
      if (given.dimensions.contains(*name)) size = given.dimensions.at(*name);
      if (array != nullptr && axis < array->shape.size()) size = array->shape[axis];
    }
  }
  return sizes;
}

class Lowerer {
 public:
  /// `fixed` are the dimensions to compile in.
  Lowerer(const Model& model, const std::set<std::string>& constants, const Given& given,
          const std::map<std::string, std::int64_t>& fixed)
      : model_(model),
        constants_(constants),
        given_(given),
        folder_(graph_, [this](NodeId id) -> const Array& { return contents(id); }) {
    for (const Input& input : model.inputs) {
      const auto size_of = [&](const Input::Dimension& dimension) -> Size {
        const auto* name = std::get_if<std::string>(&dimension);
        if (name == nullptr) return std::get<std::int64_t>(dimension);
        return fixed.contains(*name) ? fixed.at(*name) : Size::symbol(intern(graph_.symbol_names, *name));
      };
      define(input.name, parameter(input.name, input.type, mapped(input.shape.value(), size_of)));
    }
  }

  ir::NamedDescriptor run(const std::string& name) {
    for (const Node& node : model_.nodes) {
      try {
        lower(node);
      } catch (const Unsupported& error) {
        throw Unsupported(fmt::format("node '{}' ({}): {}", node.name, node.op, error.what()));
      } catch (const Error& error) {
        refuse("node '{}' ({}): {}", node.name, node.op, error.what());
      }
    }
    auto outputs = mapped(model_.outputs, [&](const std::string& output) { return value_of(output); });
    if (!measured_.empty() && !outputs.empty()) outputs[0] = checking_measured_shapes(outputs);
    auto [descriptor, symbols] = graph_.finish(outputs);
    const auto dimensions = mapped(symbols, [&](std::uint32_t symbol) { return graph_.symbol_names.at(symbol); });
    return {
        std::move(descriptor),
        {name, parameters_, model_.outputs, dimensions, std::vector<std::optional<ir::Number>>(parameters_.size())}};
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

  const Array& contents(NodeId parameter) const {
    const ir::Node& node = graph_[parameter];
    const std::string& name = parameters_[static_cast<std::size_t>(node.integers[0])];
    if (model_.initializers.contains(name)) return model_.initializers.at(name);
    if (!given_.inputs.contains(name))
      refuse("it needs the value of input '{0}' before a launch; give it, as with --input {0}=FILE", name);
    const Array& array = given_.inputs.at(name);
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
    const bool is_few = std::ssize(array.bytes) <= kFewElements * ir::bytes_of(array.type);
    if (!is_few || !(constants_.contains(name) || array.type == DType::I64 || array.type == DType::Bool))
      return values_[name] = parameter(name, array.type, {array.shape.begin(), array.shape.end()});
    static_.insert(name);
    return values_[name] = spelt(array);
  }

  /// Exporters may store an exponent among the weights, where it would cost a general `pow`.
  std::optional<NodeId> whole_exponent(const std::string& name) {
    const auto found = model_.initializers.find(name);
    if (found == model_.initializers.end() || found->second.bytes.size() != size_of(found->second.type))
      return std::nullopt;
    const double value = Folder::elements_of(found->second)[0].number.as_double(found->second.type);
    return value == 2 || value == 3 ? std::optional(spelt(found->second)) : std::nullopt;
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

  void lower(const Node& node) {
    std::vector<std::optional<ir::Term>> inputs;
    bool is_static = true;
    for (const std::string& name : node.inputs) {
      const std::optional<NodeId> exponent =
          node.op == "Pow" && inputs.size() == 1 ? whole_exponent(name) : std::nullopt;
      inputs.push_back(name.empty() ? std::nullopt
                                    : std::optional(ir::Term(graph_, exponent ? *exponent : value_of(name))));
      is_static = is_static && (name.empty() || static_.contains(name));
    }
    if ((node.op == "Shape" || node.op == "Size") && !inputs.empty() && inputs[0]) {
      is_static = true;
      measured_.push_back(inputs[0]->id());
    }
    const Terms results = operators().at(node.op)(Call(node, model_.opset, std::move(inputs), graph_, folder_));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size()) throw Unsupported(fmt::format("its output {} is not supported", i));
      define(node.outputs[i], is_static ? folded(results[i].id()) : results[i].id());
      if (is_static) static_.insert(node.outputs[i]);
    }
  }

  const Model& model_;
  const std::set<std::string>& constants_;
  const Given& given_;
  ir::Graph graph_;
  Folder folder_;
  std::vector<std::string> parameters_;
  std::map<std::string, NodeId> values_;
  std::set<std::string> static_;  // what depends on no tensor's contents
  std::vector<NodeId> measured_;  // what Shape and Size were asked about
};

}  // namespace

void check_support(const Model& model) {
  std::map<std::string, std::string> missing;
  for (const Node& node : model.nodes) {
    if (node.op != "Constant" && !operators().contains(node.op)) missing.emplace(node.op, node.name);
  }
  const auto lines =
      mapped(missing, [](const auto& entry) { return fmt::format("{} (node '{}')", entry.first, entry.second); });
  if (!missing.empty())
    throw Unsupported(
        fmt::format("it uses {} that the importer lacks: {}", counted(missing.size(), "operator"), join(lines)));
}

std::shared_ptr<definition::Definition> import_model(Model model, const std::string& name, const Given& given) {
  check_support(model);
  const std::set<std::string> constants = take_constants(model);
  if (model.opset < 1) refuse("it names no opset of ONNX's own operators");
  if (std::set(model.outputs.begin(), model.outputs.end()).size() != model.outputs.size())
    refuse("it names an output twice");
  const std::map<std::string, std::int64_t> sizes = name_dimensions(model, given);
  std::optional<ir::NamedDescriptor> named;
  try {
    named = Lowerer(model, constants, given, {}).run(name);
    // With names, shape arithmetic counts on axes that are not empty, and on slices that are not cut short.
    const auto values =
        mapped(named->names.dimensions, [&](const std::string& dimension) { return sizes.at(dimension); });
    if (contains(values, 0)) refuse("a dimension is 0");
    if (!contains(values, -1)) ir::Signature::of(named->descriptor, named->names).check(values);
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    if (sizes.empty()) throw;
    for (const auto& [dimension, size] : sizes) {
      if (size < 0)
        refuse("{}. If that is because dimension '{}' has no size, give it one, as with --dim", error.what(),
               dimension);
    }
    named = Lowerer(model, constants, given, sizes).run(name);
  }
  auto definition = std::make_shared<definition::Definition>(std::move(*named));
  const ir::Signature& signature = definition->signature();
  for (const ir::TensorType& input : std::span(signature.inputs).subspan(model.inputs.size()))
    definition->weights.insert(model.initializers.extract(input.name));
  for (const auto& [dimension, size] : sizes) {
    if (!contains(signature.dimensions, dimension)) definition->fixed_dimensions.push_back(dimension);
  }
  return definition;
}

std::shared_ptr<definition::Definition> import_file(const std::string& path, const Given& given) {
  const auto located = [&](const Error& error) {
    const std::string message = error.what();
    return message.find(path) == std::string::npos ? path + ": " + message : message;
  };
  try {
    return import_model(read_model(path), std::filesystem::path(path).stem(), given);
  } catch (const Unsupported& error) {
    throw Unsupported(located(error));
  } catch (const Error& error) {
    throw Error(error.kind(), located(error));
  }
}

}  // namespace fusion_cache::onnx
