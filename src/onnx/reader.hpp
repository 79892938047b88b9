#pragma once

// An ONNX file as plain values. Nothing else in the project sees protobuf.

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "definition/array.hpp"
#include "fusion_cache/error.hpp"

namespace fusion_cache::onnx {

/// The model is well formed, and uses what the importer lacks.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message) : Error(ErrorKind::BadInput, message) {}
};

struct Graph;

/// A single number is a list of one.
struct Attribute {
  enum class Type : std::uint8_t { Int, Ints, Float, Floats, String, Tensor, Branch, Other };
  Type type = Type::Other;
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  std::string text;
  std::optional<definition::Array> tensor;
  std::shared_ptr<const Graph> graph = {};
  std::string reference = {};  ///< inside a function: the function's attribute that gives the value
};

struct Node {
  std::string name;
  std::string op;  ///< with its domain in front, unless that is ONNX's own
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  std::string overload = {};  ///< of the function that it calls
};

/// A tensor of 4-bit integers, which an array holds two to a byte.
struct Nibbles {
  std::vector<std::int64_t> shape;
  bool is_signed;
};

/// A branch of an If, or the body of a function.
struct Graph {
  std::vector<std::string> outputs;
  std::map<std::string, definition::Array> initializers;
  std::vector<Node> nodes;
  std::map<std::string, Nibbles> nibbles = {};  ///< of those initializers that are
};

struct Function : Graph {
  std::vector<std::string> inputs;
  std::map<std::string, Attribute> defaults;
};

struct Input {
  /// A size, or else a name, which may be empty.
  using Dimension = std::variant<std::int64_t, std::string>;
  std::string name;
  DType type;
  std::optional<std::vector<Dimension>> shape;
};

struct Model : Graph {
  std::int64_t opset = 0;
  std::vector<Input> inputs;                                          ///< without those that are also initializers
  std::set<std::string> defaults;                                     ///< those that are
  std::map<std::pair<std::string, std::string>, Function> functions;  ///< by operator and overload
  std::vector<std::string> unsupported;                               ///< what the reader had to leave out
};

/// External data is read only from inside the model's folder, or from beside the file that the model is a link to.
Model read_model(const std::string& path);
/// A `.pb` file that holds one tensor.
definition::Array read_tensor(const std::string& path);
/// From ONNX's number for it.
DType element_type(std::int64_t number);

}  // namespace fusion_cache::onnx
