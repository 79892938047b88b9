#include "onnx/reader.hpp"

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

std::string external_bytes(const proto::TensorProto& tensor, const fs::path& folder, std::size_t size) {
  std::map<std::string, std::string> entries{{"offset", "0"}, {"length", std::to_string(size)}};
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  const std::string& location = entries["location"];
  std::error_code error;
  // Links are followed first, so that none can lead outside.
  const fs::path root = fs::canonical(folder.empty() ? "." : folder, error);
  const fs::path file = fs::weakly_canonical(root / location, error);
  if (error || std::mismatch(root.begin(), root.end(), file.begin(), file.end()).first != root.end())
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
definition::Array array_of(proto::TensorProto tensor, const fs::path& folder) {
  definition::Array array{element_type(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}, ""};
  try {
    if (array.shape.size() > kMaxRank) refuse("it has {} axes, and the limit is {}", array.shape.size(), kMaxRank);
    if (std::ranges::any_of(array.shape, [](std::int64_t extent) { return extent < 0; }))
      refuse("it has a negative size");
    const auto size = static_cast<std::size_t>(
        (element_count(ir::Shape(array.shape.begin(), array.shape.end())) * ir::bytes_of(array.type)).constant());
    array.bytes = tensor.data_location() == proto::TensorProto::EXTERNAL ? external_bytes(tensor, folder, size)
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

Attribute attribute_of(proto::AttributeProto& given, const fs::path& folder) {
  using Message = proto::AttributeProto;
  using Type = Attribute::Type;
  // Early files state no type.
  const auto is = [&](Message::AttributeType type, bool has_value) {
    return given.type() == Message::UNDEFINED ? has_value : given.type() == type;
  };
  // Such a reference has a value only inside a function.
  if (!given.ref_attr_name().empty()) return {};
  if (is(Message::INT, given.has_i())) return {Type::Int, {given.i()}, {}, "", {}};
  if (is(Message::FLOAT, given.has_f())) return {Type::Float, {}, {given.f()}, "", {}};
  if (is(Message::STRING, given.has_s())) return {Type::String, {}, {}, given.s(), {}};
  if (is(Message::TENSOR, true) && given.has_t())
    return {Type::Tensor, {}, {}, "", array_of(std::move(*given.mutable_t()), folder)};
  if (is(Message::FLOATS, given.floats_size() > 0))
    return {Type::Floats, {}, {given.floats().begin(), given.floats().end()}, "", {}};
  if (is(Message::INTS, given.ints_size() > 0))
    return {Type::Ints, {given.ints().begin(), given.ints().end()}, {}, "", {}};
  return {};
}

Node node_of(proto::NodeProto& message, const fs::path& folder) {
  const bool is_standard = message.domain().empty() || message.domain() == "ai.onnx";
  Node node{message.name(),
            is_standard ? message.op_type() : message.domain() + "." + message.op_type(),
            {message.input().begin(), message.input().end()},
            {message.output().begin(), message.output().end()},
            {}};
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
  for (proto::AttributeProto& given : *message.mutable_attribute()) {
    if (!node.attributes.emplace(given.name(), attribute_of(given, folder)).second)
      refuse("node '{}' ({}): its attribute '{}' is given twice", node.name, node.op, given.name());
  }
  return node;
}

Input input_of(const proto::ValueInfoProto& message) {
  if (!message.type().has_tensor_type()) throw Unsupported(fmt::format("input '{}' is not a tensor", message.name()));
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
  const fs::path folder = fs::path(path).parent_path();
  Model model;
  for (const auto& opset : message.opset_import()) {
    if (opset.domain().empty() || opset.domain() == "ai.onnx") model.opset = opset.version();
  }
  proto::GraphProto& graph = *message.mutable_graph();
  if (graph.sparse_initializer_size() > 0) throw Unsupported("sparse initializers are not supported");
  for (proto::TensorProto& tensor : *graph.mutable_initializer()) {
    const std::string name = tensor.name();
    model.initializers.emplace(name, array_of(std::move(tensor), folder));
  }
  for (const proto::ValueInfoProto& input : graph.input()) {
    if (!model.initializers.contains(input.name())) model.inputs.push_back(input_of(input));
  }
  for (const proto::ValueInfoProto& output : graph.output()) model.outputs.push_back(output.name());
  for (proto::NodeProto& node : *graph.mutable_node()) model.nodes.push_back(node_of(node, folder));
  return model;
}

definition::Array read_tensor(const std::string& path) {
  return array_of(parsed<proto::TensorProto>(path, "an ONNX tensor"), fs::path(path).parent_path());
}

}  // namespace fusion_cache::onnx
