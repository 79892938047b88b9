#pragma once

// An ONNX file as plain values. Nothing else in the project sees protobuf.

#include <map>
#include <optional>

#include "definition/array.hpp"
#include "fusion_cache/error.hpp"

namespace fusion_cache::onnx {

/// The model is well formed, and uses what the importer lacks.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message) : Error(ErrorKind::BadInput, message) {}
};

/// A single number is a list of one.
struct Attribute {
  enum class Type : std::uint8_t { Int, Ints, Float, Floats, String, Tensor, Other };
  Type type = Type::Other;
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  std::string text;
  std::optional<definition::Array> tensor;
};

struct Node {
  std::string name;
  std::string op;  ///< with its domain in front, unless that is ONNX's own
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
};

struct Input {
  /// A size, or else a name, which may be empty.
  using Dimension = std::variant<std::int64_t, std::string>;
  std::string name;
  DType type;
  std::optional<std::vector<Dimension>> shape;
};

struct Model {
  std::int64_t opset = 0;
  std::vector<Input> inputs;  ///< without those that are also initializers
  std::vector<std::string> outputs;
  std::map<std::string, definition::Array> initializers;
  std::vector<Node> nodes;
};

/// External data is read only from inside the model's folder.
Model read_model(const std::string& path);
/// A `.pb` file that holds one tensor.
definition::Array read_tensor(const std::string& path);
/// From ONNX's number for it.
DType element_type(std::int64_t number);

}  // namespace fusion_cache::onnx
