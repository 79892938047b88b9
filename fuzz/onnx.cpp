// Mutated protobuf would mostly test protobuf, so the bytes are read as choices that make a model.

#include "definition/stand_in.hpp"
#include "frontend/npy.hpp"
#include "harness.hpp"
#include "onnx/call.hpp"
#include "onnx/importer.hpp"
#include "onnx/schema.hpp"

namespace fusion_cache::fuzz {
namespace {

const std::vector<std::int64_t> kIntegers{0, 1,  2,  3,  -1,      -2,        4,         6,        7,
                                          9, 10, 11, -9, 1 << 20, INT32_MAX, INT64_MAX, INT64_MIN};
const std::vector<DType> kTypes{DType::F32, DType::I64, DType::F32, DType::I64, DType::Bool,
                                DType::F16, DType::I32, DType::U8,  DType::F64};

const std::vector<std::string> kEquations{"ij,jk", "ii->i", "...i,...i->...", "ab->", ",", "a...b->b", "i->ii"};

std::vector<std::string> operator_names() {
  std::vector<std::string> names{"Constant"};
  append(names, mapped(onnx::operators(), [](const auto& entry) { return entry.first; }));
  return names;
}

class ModelMaker {
 public:
  explicit ModelMaker(std::string_view choices) : choices_(choices) {}

  onnx::Model run() {
    model_.opset = 1 + static_cast<std::int64_t>(below(onnx::kNewestOpset));
    while (!choices_.empty()) {
      switch (below(4)) {
        case 0: add_input(); break;
        case 1: model_.initializers[new_value()] = array(); break;
        default: add_node();
      }
    }
    model_.outputs = {values_.back()};
    return std::move(model_);
  }

 private:
  std::size_t below(std::size_t limit) {
    if (choices_.empty()) return 0;
    const auto choice = static_cast<unsigned char>(choices_.front());
    choices_.remove_prefix(1);
    return choice % limit;
  }
  template <class T>
  T one_of(const std::vector<T>& items) {
    return items[below(items.size())];
  }
  template <class Make>
  auto up_to(std::size_t most, Make make) {
    std::vector<decltype(make())> items;
    for (std::size_t left = below(most + 1); left > 0; --left) items.push_back(make());
    return items;
  }
  std::string new_value() { return values_.emplace_back("v" + std::to_string(values_.size())); }

  definition::Array array() {
    definition::Array array{DType::I64, up_to(2, [&] { return static_cast<std::int64_t>(below(4)); }), ""};
    for (auto left = element_count(ir::Shape(array.shape.begin(), array.shape.end())).constant(); left > 0; --left)
      array.bytes += ir::element_bytes(DType::I64, {one_of(kIntegers)});
    return frontend::converted(array, one_of(kTypes));
  }

  void add_input() {
    const std::vector<onnx::Input::Dimension> sizes{"N", "M", "", 0, 1, 2, 3, 6, INT64_MAX};
    model_.inputs.push_back({new_value(), one_of(kTypes), up_to(4, [&] { return one_of(sizes); })});
  }

  /// Of the rule's type, since the others never reach a lowering.
  onnx::Attribute attribute(const onnx::AttributeRule& rule) {
    using Type = onnx::Attribute::Type;
    if (rule.type == Type::String)
      return {rule.type, {}, {}, one_of(rule.values.empty() ? kEquations : rule.values), {}};
    if (rule.type == Type::Tensor) return {rule.type, {}, {}, "", array()};
    const bool is_list = rule.type == Type::Ints || rule.type == Type::Floats;
    const auto integers = is_list ? up_to(3, [&] { return one_of(kIntegers); }) : std::vector{one_of(kIntegers)};
    return {rule.type, integers, {integers.begin(), integers.end()}, "", {}};
  }

  void add_node() {
    static const std::vector<std::string> kOperators = operator_names();
    onnx::Node& node = model_.nodes.emplace_back();
    node.op = one_of(kOperators);
    const onnx::Schema& schema = onnx::schema_of(node.op);
    node.inputs = up_to(std::min<std::size_t>(schema.most_inputs, 9),
                        [&] { return values_[values_.size() - 1 - below(values_.size())]; });
    for (const onnx::AttributeRule& rule : schema.attributes) {
      if (below(3) == 2) node.attributes[std::string(rule.name)] = attribute(rule);
    }
    node.outputs = up_to(3, [&] { return new_value(); });
  }

  std::string_view choices_;
  onnx::Model model_;
  std::vector<std::string> values_{""};  // the first stands for an omitted input
};

}  // namespace

void consume(std::string_view bytes) {
  const definition::SharedDefinition model =
      onnx::import_model(ModelMaker(bytes).run(), "model", {{{"N", 3}, {"M", 2}}});
  exercise(*model);
  const auto empty = resolve(model, {}, std::vector<std::int64_t>(model->signature().dimensions.size())).definition;
  require(empty->signature().tensor_count() == model->signature().tensor_count(), "a stand-in has the same tensors");
  if (empty != model) exercise(*empty);
}

}  // namespace fusion_cache::fuzz
