#include <cmath>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "frontend/kernel/mistakes.hpp"
#include "frontend/t1/context.hpp"

namespace fusion_cache::frontend::t1 {
namespace {

using Argument = OwnKernel::Argument;
using Role = Argument::Role;
using program::Constants;

constexpr std::size_t kMaxDataBytes = 200'000'000;
constexpr std::int64_t kMaxTypeBytes = 65536;
constexpr std::int64_t kMaxCount = std::int64_t{1} << 40;

/// A number, a vector of them, or a struct, which is a vector of bytes.
struct ItemType {
  DType element;
  std::int64_t width = 1;
  bool is_struct = false;

  [[nodiscard]] std::int64_t bytes() const { return width * ir::bytes_of(element); }
};

/// T1's names, and OpenCL's own. Only those can say a vector of integers, and "int8" is T1's.
ItemType named_type(const Field& field) {
  static const std::map<std::string, DType> kOfT1{
      {"bool", DType::Bool},  {"int8", DType::I8},    {"uint8", DType::U8},
      {"int16", DType::I16},  {"uint16", DType::U16}, {"int32", DType::I32},
      {"uint32", DType::U32}, {"int64", DType::I64},  {"uint64", DType::U64}};
  static const std::map<std::string, DType> kOfOpenCl{
      {"char", DType::I8},  {"uchar", DType::U8},  {"short", DType::I16}, {"ushort", DType::U16},
      {"int", DType::I32},  {"uint", DType::U32},  {"long", DType::I64},  {"ulong", DType::U64},
      {"half", DType::F16}, {"float", DType::F32}, {"double", DType::F64}};
  if (kOfT1.contains(field.text())) return {kOfT1.at(field.text())};
  for (const auto& [name, type] : kOfOpenCl) {
    for (const std::int64_t width : {1, 2, 3, 4, 8, 16}) {
      if (field.text() == name + (width == 1 ? "" : std::to_string(width))) return {type, width == 3 ? 4 : width};
    }
  }
  refuse("{}: the type '{}' is not supported", field.path(), field.text());
}

ItemType type_of(const Field& argument) {
  if (argument["Type"].text() == "custom") return {DType::U8, argument["TypeSize"].integer(1, kMaxTypeBytes), true};
  const ItemType type = named_type(argument["Type"]);
  if (!contains(std::array{std::string("0"), std::to_string(type.bytes())}, argument.text_or("TypeSize", "0")))
    argument["TypeSize"].remark(
        fmt::format("has no effect, since {} has {} bytes", argument["Type"].text(), type.bytes()));
  return type;
}

std::vector<definition::Member> members_of(const Field& argument) {
  return mapped(argument.items("Members"), [](const Field& member) {
    const ItemType type = named_type(member["Type"]);
    const std::int64_t count = member.has("Size") ? member["Size"].integer(1, kMaxTypeBytes) : 1;
    return definition::Member{member["Name"].text(), type.element,
                              static_cast<std::uint32_t>(member["Offset"].integer(0, kMaxTypeBytes)),
                              static_cast<std::uint32_t>(count * type.width)};
  });
}

cl_uint constant_of(const Field& field, const Constants& constants) {
  return constants.values[field.choice(constants.names)];
}

/// What a field's `FillType` says. It has at most one of the three.
struct Fill {
  std::string bytes;
  std::string generator = {};
  Argument::Draw draw = {};
};

class ArgumentReader {
 public:
  explicit ArgumentReader(Context& context) : context_(context), arguments_(context.kernel.arguments) {}

  void add(const Field& field) {
    Argument argument{Role::Scalar, field.text_or("Name", fmt::format("argument{}", arguments_.size())), DType::U8};
    const std::vector<std::string> kinds{"Vector", "Image", "Scalar", "Local", "Temporary", "Sampler"};
    const std::string& memory = kinds[field["MemoryType"].choice(kinds)];
    bytes_.push_back(0);
    if (memory == "Vector") read_buffer(field, argument);
    if (memory == "Image") read_image(field, argument);
    if (memory == "Scalar") read_scalar(field, argument);
    if (memory == "Local" || memory == "Temporary") {
      const ItemType type = type_of(field);
      const bool is_local = memory == "Local";
      argument.role = is_local ? Role::Local : Role::Temporary;
      argument.type = is_local ? DType::I64 : type.element;
      argument.sizes = {
          fmt::format("({}) * {}", context_.expression(field["Size"]), is_local ? type.bytes() : type.width)};
    }
    if (memory == "Sampler") {
      argument.role = Role::Sampler;
      argument.details.sampler = {field["NormalizedCoordinates"].integer(0, 1) != 0,
                                  constant_of(field["AddressingMode"], Constants::addressing_modes()),
                                  constant_of(field["FilterMode"], Constants::filter_modes())};
    }
    if (!argument.is_tensor()) field.pass_over("AccessType");
    arguments_.push_back(std::move(argument));
  }

  /// KTT passes it as a last argument. Kernel Tuner does not pass it.
  void add_shared_memory(const Field& field) {
    if (field.text() == "0") return;
    const OwnKernel::Entry& entry = context_.kernel.entry;
    if (context_.spec.has("Stages") || declared_parameters(entry.source, entry.name).size() != arguments_.size() + 1)
      return field.remark("has no effect, since no parameter for it is seen; declare one as a Local argument");
    arguments_.push_back({Role::Local, "SharedMemory", DType::I64, {context_.expression(field)}});
    bytes_.push_back(0);
  }

  void add_reference(const Field& field) {
    field.pass_over("Name");
    const auto target = std::ranges::find(arguments_, field["TargetName"].text(), &Argument::name);
    if (target == arguments_.end() || !target->is_written())
      refuse("{} names no buffer that the kernel writes", field["TargetName"].path());
    const auto position = static_cast<std::uint32_t>(target - arguments_.begin());
    Fill answer = fill(field, target->type, bytes_[position]);
    target->expected = std::move(answer.bytes);
    target->details.expected_generator = std::move(answer.generator);
    if (!target->has_answer()) refuse("{} must be Constant, Generator or BinaryRaw", field.path());
    if (!field.has("ValidationThreshold") && !field.has("ValidationMethod")) return;
    definition::Threshold threshold{.argument = position, .limit = OwnKernel::kDefaultTolerance};
    if (field.has("ValidationMethod")) {
      const std::size_t method = field["ValidationMethod"].choice(
          {"SideBySideComparison", "SideBySideRelativeComparison", "AbsoluteDifference"});
      threshold.method = static_cast<definition::Threshold::Method>(method + 1);
    }
    if (field.has("ValidationThreshold")) {
      // The tolerance is part of the ID.
      threshold.limit = context_.kernel.tolerance = field["ValidationThreshold"].value().real();
      if (!(threshold.limit >= 0)) refuse("{} cannot be negative", field["ValidationThreshold"].path());
    }
    context_.kernel.thresholds.push_back(threshold);
  }

 private:
  [[nodiscard]] std::string constant(const Field& field, DType type) const {
    const PythonValue value = field.value(context_.lists);
    // A double would round a large integer.
    const bool is_whole = std::holds_alternative<ir::Size>(value.content) && ir::is_integer(type);
    const auto number = ir::number_from(is_whole ? Scalar(value.size().constant()) : Scalar(value.real()), type);
    if (!number) refuse("{} is not a value of {}", field.path(), name_of(type));
    return ir::element_bytes(type, *number);
  }

  /// `bytes` is what the file has to fill, where that is known.
  [[nodiscard]] std::string file(const Field& field, std::optional<std::int64_t> bytes) const {
    std::string data = read_file(context_.folder / field.text(), kMaxDataBytes);
    if (std::ssize(data) < bytes.value_or(1))
      refuse("{}: {} has {}, and must fill {}", field.path(), field.text(), counted(data.size(), "byte"),
             bytes.value_or(1));
    if (bytes && std::ssize(data) > *bytes)
      field.remark(fmt::format("has {} bytes, of which only the first {} are used", data.size(), *bytes));
    return data;
  }

  [[nodiscard]] Argument::Draw draw(const Field& field) const {
    Argument::Draw result;
    if (field.has("RandomSeed")) result.seed = Hash::of(field["RandomSeed"].text()).low;
    if (!field.has("FillValue")) return result;
    const double limit = field["FillValue"].value(context_.lists).real();
    if (limit > 0 && limit < HUGE_VAL) result.limit = limit;
    if (!result.limit) field["FillValue"].remark("leaves no room for random values from 0 up, and has no effect");
    return result;
  }

  /// A generator has no lists.
  [[nodiscard]] std::string generator(const Field& field) const {
    std::string text = context_.expression(field);
    const std::vector<std::string>& sizes = context_.problem_size;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis)
      text = replace_all(text, fmt::format("[{}][{}]", join(sizes), axis), sizes[axis]);
    return text;
  }

  [[nodiscard]] Fill fill(const Field& field, DType type, std::optional<std::int64_t> bytes) const {
    const std::vector<std::string> kinds{"Constant", "Random", "Generator", "BinaryRaw"};
    const std::string& kind = kinds[field.has("FillType")    ? field["FillType"].choice(kinds)
                                    : field.has("FillValue") ? 0
                                                             : 1];
    if (kind == "Constant") return {constant(field["FillValue"], type)};
    if (kind == "Random") return {"", "", draw(field)};
    if (kind == "Generator") return {"", generator(field["DataSource"])};
    return {file(field["DataSource"], bytes)};
  }

  void read_tensor(const Field& field, Argument& argument, std::optional<std::int64_t> bytes) {
    const bool is_read_only =
        field.has("AccessType") && field["AccessType"].lenient_choice({"ReadOnly", "WriteOnly", "ReadWrite"}) == 0U;
    // An output keeps its fill, since a kernel may add to it or leave some of it alone.
    argument.role = field.text_or("Output", "0") == "0" && is_read_only ? Role::Input : Role::InOut;
    argument.details.is_compared = !field.has("Compared") || field["Compared"].integer(0, 1) != 0;
    Fill contents = fill(field, argument.type, bytes);
    argument.sample = std::move(contents.bytes);
    argument.details.generator = std::move(contents.generator);
    argument.draw = contents.draw;
    bytes_.back() = bytes.value_or(std::ssize(argument.sample));
  }

  [[nodiscard]] std::int64_t count_of(const Field& size) const {
    const Formula formula(size.path(), context_.expression(size));
    const auto is_parameter = [&](const std::string& name) { return context_.lists.contains(name); };
    std::int64_t count = 0;
    try {
      count = formula.size(context_.lists).constant();
    } catch (const Error& error) {
      if (std::ranges::none_of(formula.names(), is_parameter)) throw;
      refuse("{}\nHere a parameter is the list of its values. Only a Temporary's size can depend on one.",
             error.what());
    }
    if (count < 0 || count > kMaxCount) refuse("{} is {}; it must be from 0 to 2**40", size.path(), count);
    return count;
  }

  void read_buffer(const Field& field, Argument& argument) {
    const ItemType type = type_of(field);
    argument.type = type.element;
    const bool takes_whole_file = !field.has("Size") && field.text_or("FillType", "") == "BinaryRaw";
    read_tensor(field, argument,
                takes_whole_file ? std::nullopt : std::optional(count_of(field["Size"]) * type.bytes()));
    if (bytes_.back() % type.bytes() != 0)
      refuse("{}: {} does not hold whole items of {} bytes", field.path(), field["DataSource"].text(), type.bytes());
    argument.sizes = {std::to_string(bytes_.back() / ir::bytes_of(type.element))};
    if (!type.is_struct) return;
    argument.sizes = {std::to_string(bytes_.back() / type.width), std::to_string(type.width)};
    argument.details.members = members_of(field);
    if (!argument.details.generator.empty()) refuse("{}: a Generator cannot make a custom type", field.path());
  }

  void read_image(const Field& field, Argument& argument) {
    const program::ImageFormat format{constant_of(field["ImageType"], Constants::image_types()),
                                      constant_of(field["ChannelOrder"], Constants::channel_orders()),
                                      constant_of(field["ChannelType"], Constants::channel_types())};
    const std::vector<Field> sizes = field.items("Size");
    if (sizes.size() != format.axes())
      refuse("{}.Size needs {}, the width first", field.path(), counted(format.axes(), "number"));
    argument.type = format.element();
    argument.details.image = format;
    argument.sizes = {std::to_string(format.channels())};
    std::int64_t elements = format.channels();
    for (const Field& size : sizes) {
      const std::int64_t count = count_of(size);
      if (count == 0 || count > kMaxCount / elements) refuse("{} makes the image empty or too large", size.path());
      elements *= count;
      argument.sizes.insert(argument.sizes.begin(), std::to_string(count));
    }
    read_tensor(field, argument, elements * ir::bytes_of(argument.type));
  }

  void read_scalar(const Field& field, Argument& argument) const {
    const ItemType type = type_of(field);
    argument.type = type.element;
    if (field.has("Expression")) {
      argument.role = Role::Size;
      argument.sizes = {context_.expression(field["Expression"])};
      return;
    }
    if (field.text_or("Size", "1") != "1") field["Size"].remark("has no effect on a scalar");
    const std::string kind = field.text_or("FillType", "Constant");
    if (kind != "Constant" && kind != "BinaryRaw") field["FillType"].remark("has no effect: a scalar is its FillValue");
    if (type.width == 1 && !type.is_struct) {
      argument.sample =
          kind == "BinaryRaw" ? file(field["DataSource"], type.bytes()) : constant(field["FillValue"], type.element);
      return;
    }
    argument.role = Role::Value;
    argument.type = DType::U8;
    argument.details.members =
        type.is_struct ? members_of(field)
                       : std::vector{definition::Member{"", type.element, 0, static_cast<std::uint32_t>(type.width)}};
    argument.sample = kind == "BinaryRaw"                      ? file(field["DataSource"], type.bytes())
                      : field.has("Members") && type.is_struct ? by_members(field, argument.details.members)
                                                               : lanes(field, type);
    argument.sample.resize(static_cast<std::size_t>(type.bytes()));
  }

  /// One value for all, or one for each number in the struct, in the order of its members.
  [[nodiscard]] std::string by_members(const Field& field, const std::vector<definition::Member>& members) const {
    const std::vector<Field> values = field.items("FillValue");
    std::size_t count = 0;
    for (const definition::Member& member : members) count += member.count;
    if (values.size() != 1 && values.size() != count)
      refuse("{} needs one value, or {} for its Members", field["FillValue"].path(), count);
    std::string bytes;
    for (std::size_t next = 0; const auto& [name, type, offset, length] : members) {
      std::string elements;
      for (std::uint32_t i = 0; i < length; ++i) elements += constant(values[next++ % values.size()], type);
      bytes.resize(std::max(bytes.size(), offset + elements.size()));
      bytes.replace(offset, elements.size(), elements);
    }
    return bytes;
  }

  /// One value for all, or one for each. The fourth of a vector of three is padding.
  [[nodiscard]] std::string lanes(const Field& field, const ItemType& type) const {
    static_cast<void>(field["FillValue"]);
    std::vector<std::string> values =
        mapped(field.items("FillValue"), [&](const Field& value) { return constant(value, type.element); });
    if (values.size() == 1) values.resize(static_cast<std::size_t>(type.width), std::string(values[0]));
    if (std::ssize(values) != type.width && !(values.size() == 3 && field["Type"].text().ends_with('3')))
      refuse("{} needs one value, or one for each part of {}", field["FillValue"].path(), field["Type"].text());
    return join(values, "");
  }

  Context& context_;
  std::vector<Argument>& arguments_;
  std::vector<std::int64_t> bytes_;  // of each argument that is a tensor
};

}  // namespace

void read_arguments(Context& context) {
  ArgumentReader reader(context);
  for (const Field& argument : context.spec.items("Arguments")) reader.add(argument);
  if (context.spec.has("SharedMemory")) reader.add_shared_memory(context.spec["SharedMemory"]);
  for (const Field& reference : context.spec.items("ReferenceArguments")) reader.add_reference(reference);
  std::vector<std::string> unchecked;
  for (const Argument& argument : context.kernel.arguments) {
    if (argument.is_written() && argument.details.is_compared && !argument.has_answer())
      unchecked.push_back(argument.name);
  }
  if (!unchecked.empty() && std::ranges::any_of(context.kernel.arguments, &Argument::has_answer)) {
    context.spec["ReferenceArguments"].remark(
        fmt::format("has nothing for {}, so what the kernel leaves there is not compared; \"Compared\": false says "
                    "that this is meant",
                    join(unchecked)));
  }
}

}  // namespace fusion_cache::frontend::t1
