#include "onnx/importer.hpp"

#include <filesystem>
#include <mutex>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "onnx/call.hpp"
#include "onnx/flatten.hpp"
#include "onnx/lowerer.hpp"
#include "onnx/schema.hpp"

namespace fusion_cache::onnx {
namespace {

using definition::Array;
using definition::Definition;
using Dimensions = std::map<std::string, std::int64_t>;

template <class T>
Array listed(DType type, const std::vector<T>& values, bool is_scalar) {
  Array array{type, is_scalar ? Integers() : Integers{std::ssize(values)}, ""};
  for (const T value : values) array.bytes += ir::element_bytes(type, ir::number_from(value, type).value());
  if (is_scalar && values.size() != 1) refuse("a Constant node has no value");
  return array;
}

/// Moves the values of the graph's Constant nodes, and of its branches', among the model's initializers.
void take_constants(Graph& graph, Source& source) {
  for (Node& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (!attribute.graph) continue;
      const auto branch = std::make_shared<Graph>(*attribute.graph);
      take_constants(*branch, source);
      attribute.graph = branch;
    }
    if (node.op != "Constant") continue;
    if (node.outputs.size() != 1 || node.attributes.size() != 1)
      refuse("node '{}' (Constant) needs one value and one output", node.name);
    auto& [kind, value] = *node.attributes.begin();
    source.model.initializers[node.outputs[0]] = value.tensor ? std::move(*value.tensor)
                                                 : kind.starts_with("value_int")
                                                     ? listed(DType::I64, value.integers, kind == "value_int")
                                                     : listed(DType::F32, value.reals, kind == "value_float");
    source.constants.insert(node.outputs[0]);
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == "Constant"; });
}

/// Puts the given values of inputs that have defaults in the place of those.
void override_defaults(Model& model, const Given& given) {
  for (const auto& [name, array] : given.inputs) {
    if (!model.defaults.contains(name)) continue;
    Array& value = model.initializers.at(name);
    // The library gives every value as a list.
    const bool is_scalar = value.shape.empty() && array.shape == Integers{1};
    if (array.type != value.type || (array.shape.size() != value.shape.size() && !is_scalar)) {
      refuse("input '{}' must be like its default, {}{}, but is {}{}", name, name_of(value.type),
             ir::to_string(value.shape), name_of(array.type), ir::to_string(array.shape));
    }
    value = {array.type, is_scalar ? Integers() : array.shape, array.bytes};
  }
}

/// Some tools write "?" for every unknown size. It counts as a name only while it can be one size: at most once in each
/// input, and the same in those that are given.
void forget_placeholders(Model& model, const Given& given) {
  for (const std::string placeholder : {"?", "-1", "None"}) {
    const Input::Dimension dimension = placeholder;
    std::set<std::int64_t> sizes;
    bool repeats = false;
    for (const Input& input : model.inputs) {
      if (!input.shape) continue;
      repeats = repeats || std::ranges::count(*input.shape, dimension) > 1;
      const std::size_t axis = position_of(*input.shape, dimension);
      if (const auto array = given.inputs.find(input.name);
          array != given.inputs.end() && axis < array->second.shape.size())
        sizes.insert(array->second.shape[axis]);
    }
    for (Input& input : model.inputs) {
      if (input.shape && (repeats || sizes.size() > 1))
        std::ranges::replace(*input.shape, dimension, Input::Dimension(""));
    }
  }
}

/// Gives every dimension a name, and the size that the given inputs have there.
Dimensions name_dimensions(Model& model, const Given& given) {
  forget_placeholders(model, given);
  Dimensions sizes;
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

/// Without its bytes, where it is too large to fold.
Array foldable_part(const Array& array) {
  const bool can_fold = std::ssize(array.bytes) <= Folder::kMostElements * ir::bytes_of(array.type);
  return can_fold ? array : Array{array.type, array.shape, ""};
}

Source source_of(Model model, const std::string& name, const Given& given) {
  flatten(model);
  check_support(model);
  override_defaults(model, given);
  Source source{name, std::move(model), {}, {}};
  take_constants(source.model, source);
  return source;
}

std::shared_ptr<Definition> with_weights(const Source& source, std::shared_ptr<Definition> form) {
  form->weight_count = static_cast<std::uint32_t>(form->signature().inputs.size() - source.model.inputs.size());
  return form;
}

std::shared_ptr<Definition> stand_in_at(const Source& source, const Dimensions& sizes) {
  const auto parts = mapped(sizes, [](const auto& entry) { return fmt::format("{}={}", entry.first, entry.second); });
  return with_weights(source, definition::named_apart(lower(source, sizes).fusion, join(parts, ",")));
}

/// Lowers a model again for each set of sizes that its named form does not serve.
class FixedForms {
 public:
  FixedForms(std::shared_ptr<const Source> source, ir::Signature named)
      : source_(std::move(source)), named_(std::move(named)) {}

  definition::SharedDefinition at(std::span<const std::int64_t> values) {
    std::vector<std::int64_t> key(values.begin(), values.end());
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = made_.find(key); found != made_.end()) return found->second;
    }
    Dimensions sizes;
    for (std::size_t i = 0; i < values.size(); ++i) sizes[named_.dimensions[i]] = values[i];
    definition::SharedDefinition form;
    try {
      form = stand_in_at(*source_, sizes);
    } catch (const Error& error) {
      refuse("{} cannot run with {}: {}", named_.name, named_.describe(values), error.what());
    }
    const std::lock_guard lock(mutex_);
    if (made_.size() == kMostKept) made_.clear();
    return made_.emplace(std::move(key), std::move(form)).first->second;
  }

 private:
  static constexpr std::size_t kMostKept = 256;

  std::shared_ptr<const Source> source_;
  ir::Signature named_;
  std::mutex mutex_;
  std::map<std::vector<std::int64_t>, definition::SharedDefinition> made_;
};

std::shared_ptr<Definition> named_form(const std::shared_ptr<const Source>& source, Lowered lowered) {
  std::shared_ptr<Definition> named = with_weights(*source, std::make_shared<Definition>(std::move(lowered.fusion)));
  if (lowered.assumptions.empty() && named->signature().conditions.empty()) return named;
  const auto forms = std::make_shared<FixedForms>(source, named->signature());
  named->stand_in = std::make_shared<const definition::StandIn>(
      definition::StandIn{std::move(lowered.assumptions), nullptr,
                          [forms](std::span<const std::int64_t> sizes) { return forms->at(sizes); }});
  return named;
}

/// For a model whose names do not fit together as they are. Given sizes are compiled in, since IDs rest on that, and a
/// form with tied names is warmed beside them.
std::shared_ptr<Definition> without_plain_names(const std::shared_ptr<const Source>& source, const Dimensions& sizes,
                                                const Error& reason) {
  std::optional<Lowered> tied = lower_with_ties(*source);
  std::shared_ptr<Definition> named = tied ? named_form(source, std::move(*tied)) : nullptr;
  for (const auto& [dimension, size] : sizes) {
    if (size < 0 && named) return named;
    if (size < 0)
      refuse("{}. If that is because dimension '{}' has no size, give it one, as with --dim", reason.what(), dimension);
  }
  std::shared_ptr<Definition> fixed = with_weights(*source, std::make_shared<Definition>(lower(*source, sizes).fusion));
  if (!named) return fixed;
  const auto values = mapped(named->signature().dimensions, [&](const std::string& name) { return sizes.at(name); });
  if (serves(*named, values)) fixed->with_names = {named, values};
  return fixed;
}

/// The named form, unless the model has none, or the sizes, where -1 marks an unknown one, call for another.
std::shared_ptr<Definition> definition_for(const std::shared_ptr<const Source>& source, const Dimensions& sizes) {
  std::shared_ptr<Definition> named;
  try {
    named = named_form(source, lower(*source, {}));
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    if (sizes.empty()) throw;
    return without_plain_names(source, sizes, error);
  }
  const auto values = mapped(named->signature().dimensions, [&](const std::string& name) { return sizes.at(name); });
  if (contains(values, -1)) return named;
  const bool is_served = serves(*named, values);
  // A 0 that is given at import is compiled in even where it need not be: IDs rest on that.
  if (is_served && !contains(values, 0)) return named;
  std::shared_ptr<Definition> fixed = stand_in_at(*source, sizes);
  if (is_served) fixed->with_names = {named, values};
  return fixed;
}

}  // namespace

void check_support(const Model& model) {
  std::vector<std::string> problems;
  if (model.opset > kNewestOpset) {
    problems.push_back(
        fmt::format("it uses opset {}, whose operators may have changed since {}, the newest that the importer knows",
                    model.opset, kNewestOpset));
  }
  std::map<std::string, std::string> missing;
  std::map<std::pair<std::string, std::string>, std::string> misused;  // by operator and reason
  for_each_node(model, [&](const Node& node) {
    if (node.op != "Constant" && node.op != "If" && !operators().contains(node.op)) {
      missing.emplace(node.op, node.name);
      return;
    }
    try {
      check_against_schema(node, model.opset);
    } catch (const Error& error) {
      misused.emplace(std::pair(node.op, error.what()), node.name);
    }
  });
  const auto lines =
      mapped(missing, [](const auto& entry) { return fmt::format("{} (node '{}')", entry.first, entry.second); });
  if (!missing.empty())
    problems.push_back(
        fmt::format("it uses {} that the importer lacks: {}", counted(missing.size(), "operator"), join(lines)));
  if (problems.empty() && model.opset < 1) refuse("it names no opset of ONNX's own operators");
  for (const auto& [use, node] : misused)
    problems.push_back(fmt::format("node '{}' ({}): {}", node, use.first, use.second));
  // A model may have hundreds of tensors of one type.
  std::set<std::string> reasons;
  for (const std::string& problem : model.unsupported) {
    if (reasons.insert(problem.substr(problem.rfind(':') + 1)).second) problems.push_back(problem);
  }
  if (!problems.empty()) throw Unsupported(join(problems, "; "));
}

std::shared_ptr<Definition> import_model(Model model, const std::string& name, const Given& given) {
  Source source = source_of(std::move(model), name, given);
  const std::vector<std::string>& outputs = source.model.outputs;
  if (std::set(outputs.begin(), outputs.end()).size() != outputs.size()) refuse("it names an output twice");
  const Dimensions sizes = name_dimensions(source.model, given);
  for (const auto& [input, array] : given.inputs) source.inputs.emplace(input, foldable_part(array));
  // The source may outlive the import, so it keeps only what shapes can be computed from.
  std::map<std::string, Array> weights = std::exchange(source.model.initializers, {});
  for (const auto& [weight, array] : weights) source.model.initializers.emplace(weight, foldable_part(array));

  const std::size_t input_count = source.model.inputs.size();
  const std::set<std::string> defaults = source.model.defaults;
  std::shared_ptr<Definition> definition = definition_for(std::make_shared<const Source>(std::move(source)), sizes);
  const ir::Signature& signature = definition->signature();
  for (const ir::TensorType& input : std::span(signature.inputs).subspan(input_count))
    definition->weights.insert(weights.extract(input.name));
  definition->defaulted_inputs.assign(defaults.begin(), defaults.end());
  for (const auto& [dimension, size] : sizes) {
    if (!contains(signature.dimensions, dimension)) definition->fixed_dimensions.push_back(dimension);
  }
  return definition;
}

std::shared_ptr<Definition> import_file(const std::string& path, const Given& given) {
  const auto located = [&](const Error& error) {
    const std::string message = error.what();
    return message.find(path) == std::string::npos ? path + ": " + message : message;
  };
  try {
    std::shared_ptr<Definition> model = import_model(read_model(path), std::filesystem::path(path).stem(), given);
    Given overrides;
    for (const auto& [name, array] : given.inputs) {
      if (contains(model->defaulted_inputs, name)) overrides.inputs.emplace(name, array);
    }
    model->read_weights = [file = std::filesystem::absolute(path), overrides] {
      return source_of(read_model(file), "", overrides).model.initializers;
    };
    return model;
  } catch (const Unsupported& error) {
    throw Unsupported(located(error));
  } catch (const Error& error) {
    throw Error(error.kind(), located(error));
  }
}

}  // namespace fusion_cache::onnx
