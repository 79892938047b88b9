#pragma once

// Small ONNX models, written in the text form of protocol buffers.

#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>

#include <cmath>
#include <numeric>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "frontend/npy.hpp"
#include "fusion_cache/onnx.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {

inline std::string node(const std::string& op, const Words& inputs, const std::string& output,
                        const std::string& more = "") {
  return fmt::format("node {{ op_type: '{}' input: ['{}'] output: '{}' {} }}", op, join(inputs, "', '"), output, more);
}

inline std::string input(const std::string& name, int type, const std::string& dimensions) {
  return fmt::format("input {{ name: '{}' type {{ tensor_type {{ elem_type: {} shape {{ {} }} }} }} }}", name, type,
                     dimensions);
}

inline std::string integers(const std::string& name, const std::string& values) {
  return fmt::format("initializer {{ name: '{}' data_type: 7 dims: {} int64_data: [{}] }}", name,
                     split(values, ',').size(), values);
}

inline std::string tensor(const std::string& name, int type, const std::string& dimensions, const std::string& data) {
  return fmt::format("initializer {{ name: '{}' data_type: {} dims: [{}] {} }}", name, type, dimensions, data);
}

inline const std::string kRows = input("x", 1, "dim { dim_param: 'rows' } dim { dim_value: 2 }");

/// Two equal layers, and a reshape to a size that is computed from the input's.
inline std::string two_layers(const std::string& data) {
  return kRows + "initializer { name: 'w' data_type: 1 dims: [2, 2] " + data + "}" + integers("zero", "0") +
         integers("two", "2") + node("MatMul", {"x", "w"}, "a") + node("Relu", {"a"}, "b") +
         node("MatMul", {"b", "w"}, "c") + node("Relu", {"c"}, "d") + node("Shape", {"x"}, "shape") +
         node("Gather", {"shape", "zero"}, "rows") + node("Mul", {"rows", "two"}, "count") +
         node("Reshape", {"d", "count"}, "y/0") + "output { name: 'y/0' }";
}

inline std::string attribute(const std::string& name, const std::string& value) {
  return fmt::format("attribute {{ name: '{}' {} }}", name, value);
}

inline std::string named(const std::string& name, const std::string& dimension) {
  return input(name, 1, "dim { dim_param: '" + dimension + "' }");
}

inline const std::string kY = "output { name: 'y' }";

struct Models : Workspace {
  int opset = 20;

  /// The first output of a model without weights.
  Numbers launched(const std::string& graph, const std::vector<Input>& inputs) {
    return compute(load(graph + kY).fusion(), inputs).at(0);
  }
  /// The output of a model from one `f32` tensor to another.
  Numbers launched(const OnnxModel& model, const Input& x) {
    const Sizes shape = model.output_shapes({x.shape}).at(0);
    const std::int64_t bytes = std::reduce(shape.begin(), shape.end(), std::int64_t{4}, std::multiplies());
    const opencl::Memory given = queue().upload(bytes_of(DType::F32, x.values));
    const opencl::Memory y = queue().allocate(bytes);
    model.launch(cache(), {{given.get(), x.shape}}, {{y.get(), shape}});
    return numbers_of(DType::F32, queue().read(y.get(), 0, bytes));
  }
  std::string save(const std::string& graph, const std::string& name = "model.onnx") {
    ::onnx::ModelProto model;
    REQUIRE(google::protobuf::TextFormat::ParseFromString(
        fmt::format("opset_import {{ version: {} }} graph {{ {} }}", opset, graph), &model));
    return write(name, model.SerializeAsString());
  }
  OnnxModel load(const std::string& graph, const OnnxOptions& options = {}) {
    return {cache(), save(graph, "models/m.onnx"), options};
  }
  /// The output 'y' where the input 'x' is 1, 2, 3.
  Numbers result(const std::string& graph) {
    save(input("x", 1, "dim { dim_param: 'N' }") + graph + "output { name: 'y' }");
    write_input("x", {3}, {1, 2, 3});
    json("run model.onnx --input x=x.npy --output-dir out");
    return written("y");
  }
  void write_input(const std::string& name, const Sizes& shape, const Numbers& values) {
    write(name + ".npy", frontend::print_npy({DType::F32, shape, bytes_of(DType::F32, values)}));
  }
  [[nodiscard]] Numbers written(const std::string& name) const {
    const definition::Array array = frontend::parse_npy(read("out/" + name + ".npy"), name);
    return numbers_of(array.type, array.bytes);
  }
};

inline std::string external(const std::string& location) {
  return fmt::format(
      "data_location: EXTERNAL external_data {{ key: 'location' value: '{}' }} external_data {{ key: 'offset' value: "
      "'4' }}",
      location);
}

}  // namespace fusion_cache::test
