#include "onnx/reader.hpp"

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <filesystem>
#include <fstream>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/number.hpp"
#include "ir/shape.hpp"

namespace fusion_cache::onnx {
namespace {

namespace fs = std::filesystem;
namespace proto = ::onnx;

template <class Message>
Message parsed(const std::string& path, std::string_view what) {
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse("cannot read {}: {}", path, std::generic_category().message(errno));
  const google::protobuf::LogSilencer quiet;
  Message message;
  if (!message.ParseFromIstream(&file)) refuse("{} is not {}, or is cut short", path, what);
  return message;
}

std::string external_bytes(const proto::TensorProto& tensor, const fs::path& model, std::size_t size) {
  std::map<std::string, std::string> entries{{"offset", "0"}, {"length", std::to_string(size)}};
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  const std::string& location = entries["location"];
  std::error_code error;
  // Links are followed first, so that none can lead outside.
  const fs::path root = fs::canonical(model.has_parent_path() ? model.parent_path() : ".", error);
  const fs::path file = fs::weakly_canonical(root / location, error);
  const auto is_in_root = [&](const fs::path& path) { return std::ranges::mismatch(root, path).in1 == root.end(); };
  // A hub's cache makes the model and its data links into one folder of blobs.
  const auto is_beside_model = [&] {
    return is_in_root((root / location).lexically_normal()) &&
           file.parent_path() == fs::canonical(model, error).parent_path();
  };
  if (error || !(is_in_root(file) || is_beside_model()))
    refuse("its data is in '{}', which is outside the model's folder", location);
  const std::uintmax_t available = fs::file_size(file, error);
  if (error) refuse("cannot read its data in '{}': {}", location, error.message());
  const auto offset = parse_number<std::uintmax_t>(entries["offset"]);
  if (!offset || parse_number<std::size_t>(entries["length"]) != size || *offset > available ||
      size > available - *offset)
    refuse("it needs {} bytes, and '{}' does not hold them at offset {}", size, location, entries["offset"]);
  std::string bytes(size, 0);
  if (!std::ifstream(file, std::ios::binary)
           .seekg(static_cast<std::streamoff>(*offset))
           .read(bytes.data(), std::ssize(bytes)))
    refuse("cannot read its data in '{}'", location);
  return bytes;
}

/// Narrow types are listed in wider ones.
template <class Values>
std::string packed(const Values& values, std::size_t width) {
  std::string bytes;
  bytes.reserve(static_cast<std::size_t>(values.size()) * width);
  for (const auto value : values) bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

std::string listed_bytes(const proto::TensorProto& tensor, DType type) {
  switch (type) {
    case DType::F32: return packed(tensor.float_data(), 4);
    case DType::F64: return packed(tensor.double_data(), 8);
    case DType::I64: return packed(tensor.int64_data(), 8);
    case DType::U32:
    case DType::U64: return packed(tensor.uint64_data(), size_of(type));
    default: return packed(tensor.int32_data(), size_of(type));
  }
}

/// Takes the data out of the message, so that it is never in memory twice.
definition::Array array_of(proto::TensorProto tensor, const fs::path& model) {
  definition::Array array{element_type(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}, ""};
  try {
    if (array.shape.size() > kMaxRank) refuse("it has {} axes, and the limit is {}", array.shape.size(), kMaxRank);
    if (std::ranges::any_of(array.shape, [](std::int64_t extent) { return extent < 0; }))
      refuse("it has a negative size");
    const auto size = static_cast<std::size_t>(
        (element_count(ir::Shape(array.shape.begin(), array.shape.end())) * ir::bytes_of(array.type)).constant());
    array.bytes = tensor.data_location() == proto::TensorProto::EXTERNAL ? external_bytes(tensor, model, size)
                  : tensor.has_raw_data()                                ? std::move(*tensor.mutable_raw_data())
                                                                         : listed_bytes(tensor, array.type);
    if (array.bytes.size() != size)
      refuse("{}{} takes {} bytes, and it has {}", name_of(array.type), ir::to_string(array.shape), size,
             array.bytes.size());
  } catch (const Error& error) {
    refuse("tensor '{}': {}", tensor.name(), error.what());
  }
  return array;
}

/// A field that is newer than the ONNX library here may be.
std::vector<std::string> newer_field(const google::protobuf::Message& message, int number) {
  google::protobuf::UnknownFieldSet all;
  all.ParseFromString(message.SerializeAsString());
  std::vector<std::string> values;
  for (int i = 0; i < all.field_count(); ++i) {
    const google::protobuf::UnknownField& field = all.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.emplace_back(field.length_delimited());
  }
  return values;
}

std::string qualified(const std::string& domain, const std::string& name) {
  return domain.empty() || domain == "ai.onnx" ? name : domain + "." + name;
}

/// Reads graphs, and notes what it cannot hold.
struct GraphReader {
  static constexpr int kInt4 = 22;
  static constexpr int kUint4 = 21;
  static constexpr int kNodeOverload = 8;
  static constexpr int kFunctionDefaults = 11;
  static constexpr int kFunctionOverload = 13;

  fs::path file;
  std::vector<std::string>& unsupported;
  bool has_functions;

  void noting(const std::string& what, const std::function<void()>& read) const {
    try {
      read();
    } catch (const Unsupported& error) {
      unsupported.push_back(fmt::format("{}: {}", what, error.what()));
    }
  }

  Attribute attribute(proto::AttributeProto& given) const {
    using Message = proto::AttributeProto;
    using Type = Attribute::Type;
    // Early files state no type.
    const auto is = [&](Message::AttributeType type, bool has_value) {
      return given.type() == Message::UNDEFINED ? has_value : given.type() == type;
    };
    if (!given.ref_attr_name().empty()) return {Type::Other, {}, {}, "", {}, {}, given.ref_attr_name()};
    if (is(Message::INT, given.has_i())) return {Type::Int, {given.i()}, {}, "", {}};
    if (is(Message::FLOAT, given.has_f())) return {Type::Float, {}, {given.f()}, "", {}};
    if (is(Message::STRING, given.has_s())) return {Type::String, {}, {}, given.s(), {}};
    if (is(Message::TENSOR, true) && given.has_t())
      return {Type::Tensor, {}, {}, "", array_of(std::move(*given.mutable_t()), file)};
    if (is(Message::GRAPH, true) && given.has_g())
      return {Type::Branch, {}, {}, "", {}, std::make_shared<const Graph>(graph(*given.mutable_g()))};
    if (is(Message::FLOATS, given.floats_size() > 0))
      return {Type::Floats, {}, {given.floats().begin(), given.floats().end()}, "", {}};
    if (is(Message::INTS, given.ints_size() > 0))
      return {Type::Ints, {given.ints().begin(), given.ints().end()}, {}, "", {}};
    return {};
  }

  Node node(proto::NodeProto& message) const {
    Node node{message.name(),
              qualified(message.domain(), message.op_type()),
              {message.input().begin(), message.input().end()},
              {message.output().begin(), message.output().end()},
              {}};
    if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
    if (has_functions) node.overload = join(newer_field(message, kNodeOverload));
    for (proto::AttributeProto& given : *message.mutable_attribute()) {
      noting(fmt::format("node '{}' ({})", node.name, node.op), [&] {
        if (!node.attributes.emplace(given.name(), attribute(given)).second)
          refuse("node '{}' ({}): its attribute '{}' is given twice", node.name, node.op, given.name());
      });
    }
    return node;
  }

  /// Makes a tensor of 4-bit integers one of bytes, with the same axes where its rows are whole bytes.
  static Nibbles as_bytes(proto::TensorProto& tensor) {
    Nibbles nibbles{{tensor.dims().begin(), tensor.dims().end()}, tensor.data_type() == kInt4};
    const std::int64_t count = element_count(ir::Shape(nibbles.shape.begin(), nibbles.shape.end())).constant();
    if (nibbles.shape.empty() || nibbles.shape.back() % 2 != 0) {
      tensor.clear_dims();
      tensor.add_dims(count / 2 + count % 2);
    } else {
      tensor.set_dims(tensor.dims_size() - 1, nibbles.shape.back() / 2);
    }
    tensor.set_data_type(proto::TensorProto::UINT8);
    return nibbles;
  }

  Graph graph(proto::GraphProto& message) const {
    Graph result;
    if (message.sparse_initializer_size() > 0) unsupported.emplace_back("sparse initializers are not supported");
    for (proto::TensorProto& tensor : *message.mutable_initializer()) {
      const std::string name = tensor.name();
      if (tensor.data_type() == kInt4 || tensor.data_type() == kUint4) result.nibbles.emplace(name, as_bytes(tensor));
      noting(fmt::format("tensor '{}'", name),
             [&] { result.initializers.emplace(name, array_of(std::move(tensor), file)); });
    }
    for (const proto::ValueInfoProto& output : message.output()) result.outputs.push_back(output.name());
    for (proto::NodeProto& one : *message.mutable_node()) result.nodes.push_back(node(one));
    return result;
  }

  void add_function(proto::FunctionProto& message, Model& model) const {
    Function& function =
        model.functions[{qualified(message.domain(), message.name()), join(newer_field(message, kFunctionOverload))}] =
            {};
    function.inputs.assign(message.input().begin(), message.input().end());
    function.outputs.assign(message.output().begin(), message.output().end());
    for (const std::string& bytes : newer_field(message, kFunctionDefaults)) {
      proto::AttributeProto given;
      if (!given.ParseFromString(bytes)) refuse("function '{}' has a malformed attribute", message.name());
      function.defaults[given.name()] = attribute(given);
    }
    for (proto::NodeProto& one : *message.mutable_node()) function.nodes.push_back(node(one));
    // A model whose own nodes all call functions need not name ONNX's opset itself.
    for (const auto& opset : message.opset_import()) {
      if (model.opset == 0 && qualified(opset.domain(), "").empty()) model.opset = opset.version();
    }
  }
};

Input input_of(const proto::ValueInfoProto& message) {
  if (!message.type().has_tensor_type()) throw Unsupported("it is not a tensor");
  const proto::TypeProto::Tensor& type = message.type().tensor_type();
  Input input{message.name(), element_type(type.elem_type()), {}};
  if (!type.has_shape()) return input;
  input.shape = mapped(std::vector(type.shape().dim().begin(), type.shape().dim().end()),
                       [](const proto::TensorShapeProto::Dimension& size) -> Input::Dimension {
                         if (size.has_dim_value() && size.dim_value() >= 0) return size.dim_value();
                         return size.dim_param();
                       });
  return input;
}

}  // namespace

DType element_type(std::int64_t number) {
  using Type = proto::TensorProto;
  static const std::map<std::int64_t, DType> kTypes{
      {Type::BOOL, DType::Bool},    {Type::INT8, DType::I8},     {Type::INT16, DType::I16},  {Type::INT32, DType::I32},
      {Type::INT64, DType::I64},    {Type::UINT8, DType::U8},    {Type::UINT16, DType::U16}, {Type::UINT32, DType::U32},
      {Type::UINT64, DType::U64},   {Type::FLOAT16, DType::F16}, {Type::FLOAT, DType::F32},  {Type::DOUBLE, DType::F64},
      {Type::BFLOAT16, DType::BF16}};
  if (kTypes.contains(number)) return kTypes.at(number);
  const bool has_name = number >= 0 && number <= Type::DataType_MAX;
  throw Unsupported(
      fmt::format("the element type {} is not supported",
                  has_name ? Type::DataType_Name(static_cast<Type::DataType>(number)) : std::to_string(number)));
}

Model read_model(const std::string& path) {
  auto message = parsed<proto::ModelProto>(path, "an ONNX model");
  if (!message.has_graph()) refuse("{} is not an ONNX model: it has no graph", path);
  Model model;
  for (const auto& opset : message.opset_import()) {
    if (qualified(opset.domain(), "").empty()) model.opset = opset.version();
  }
  const GraphReader reader{path, model.unsupported, message.functions_size() > 0};
  static_cast<Graph&>(model) = reader.graph(*message.mutable_graph());
  for (const proto::ValueInfoProto& input : message.graph().input()) {
    if (model.initializers.contains(input.name())) {
      model.defaults.insert(input.name());
    } else {
      reader.noting(fmt::format("input '{}'", input.name()), [&] { model.inputs.push_back(input_of(input)); });
    }
  }
  for (proto::FunctionProto& function : *message.mutable_functions()) reader.add_function(function, model);
  return model;
}

definition::Array read_tensor(const std::string& path) {
  return array_of(parsed<proto::TensorProto>(path, "an ONNX tensor"), path);
}

}  // namespace fusion_cache::onnx
