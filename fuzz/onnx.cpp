// Mutated protobuf would mostly test protobuf, so the bytes are read as choices that make a model.

#include "frontend/npy.hpp"
#include "harness.hpp"
#include "onnx/call.hpp"
#include "onnx/importer.hpp"

namespace fusion_cache::fuzz {
namespace {

const std::vector<std::int64_t> kIntegers{0, 1,  2,  3,  -1,      -2,        4,         6,        7,
                                          9, 10, 11, -9, 1 << 20, INT32_MAX, INT64_MAX, INT64_MIN};
const std::vector<DType> kTypes{DType::F32, DType::I64, DType::F32, DType::I64, DType::Bool,
                                DType::F16, DType::I32, DType::U8,  DType::F64};
const std::vector<std::string> kAttributes{"allowzero",   "alpha", "approximate",   "axes",
                                           "axis",        "beta",  "broadcast",     "direction",
                                           "end",         "ends",  "epsilon",       "fmod",
                                           "keepdims",    "max",   "min",           "noop_with_empty_axes",
                                           "num_groups",  "p",     "perm",          "select_last_index",
                                           "shape",       "split", "start",         "starts",
                                           "stash_type",  "to",    "training_mode", "transA",
                                           "transB",      "upper", "value",         "value_int",
                                           "value_floats"};

std::vector<std::string> operator_names() {
  std::vector<std::string> names{"Constant"};
  for (const onnx::Operators& family : {onnx::elementwise_operators(), onnx::row_operators(), onnx::view_operators()})
    append(names, mapped(family, [](const auto& entry) { return entry.first; }));
  return names;
}

class ModelMaker {
 public:
  explicit ModelMaker(std::string_view choices) : choices_(choices) {}

  onnx::Model run() {
    model_.opset = 6 + static_cast<std::int64_t>(below(20));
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

  onnx::Attribute attribute() {
    if (below(8) == 7) return {{}, {}, one_of<std::string>({"tanh", "LEFT", "RIGHT"}), array()};
    const auto integers = up_to(3, [&] { return one_of(kIntegers); });
    return {integers, {integers.begin(), integers.end()}, "", {}};
  }

  void add_node() {
    static const std::vector<std::string> kOperators = operator_names();
    onnx::Node& node = model_.nodes.emplace_back();
    node.op = one_of(kOperators);
    node.inputs = up_to(5, [&] { return values_[values_.size() - 1 - below(values_.size())]; });
    for (const std::string& name : up_to(3, [&] { return one_of(kAttributes); })) node.attributes[name] = attribute();
    node.outputs = up_to(3, [&] { return new_value(); });
  }

  std::string_view choices_;
  onnx::Model model_;
  std::vector<std::string> values_{""};  // the first stands for an omitted input
};

}  // namespace

void consume(std::string_view bytes) {
  exercise(*onnx::import_model(ModelMaker(bytes).run(), "model", {{{"N", 3}, {"M", 2}}}));
}

}  // namespace fusion_cache::fuzz
