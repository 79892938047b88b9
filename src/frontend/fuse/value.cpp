#include "frontend/fuse/value.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::frontend {
namespace {

constexpr int kMaxListDepth = 16;
constexpr std::size_t kMaxListItems = 1'000'000;

std::optional<ir::Size> size_in(const FuseValue& value, const ir::Composer& composer) {
  const auto* operand = value.as<ir::Operand>();
  if (operand == nullptr) return std::nullopt;
  const ir::Node& node = composer.node(*operand);
  // NumPy's own integers are sizes too.
  if (!operand->is_literal && node.op == ir::Op::Constant && ir::is_signed(node.type)) return node.constant().bits;
  return composer.as_size(*operand);
}

}  // namespace

FuseValue FuseValue::list(std::vector<FuseValue> items, List::Kind kind) {
  int depth = 1;
  std::size_t count = items.size();
  for (const FuseValue& item : items) {
    if (const auto* inner = item.as<List>()) {
      depth = std::max(depth, inner->depth + 1);
      count += inner->count;
    }
  }
  if (depth > kMaxListDepth) refuse("lists can nest at most {} deep", kMaxListDepth);
  if (count > kMaxListItems) refuse("a list can have at most {} items", kMaxListItems);
  return {List{std::make_shared<const std::vector<FuseValue>>(std::move(items)), kind, depth, count}};
}

std::string_view FuseValue::kind() const {
  constexpr std::array kKinds{"None", "a tensor", "a type", "a list", "a string", "a module", "'...'"};
  return is_slice() ? "a slice" : kKinds.at(content.index());
}

ir::Operand FuseValue::operand(std::string_view what) const {
  if (const auto* value = as<ir::Operand>()) return *value;
  if (as<std::string>() != nullptr) refuse("a string cannot be used here");
  refuse("{} must be a tensor or a number, not {}", what, kind());
}

DType FuseValue::type(std::string_view what) const {
  if (const auto* value = as<DType>()) return *value;
  if (const auto named = as<std::string>() != nullptr ? type_called(*as<std::string>()) : std::nullopt) return *named;
  refuse("{} must be a type, such as f32", what);
}

ir::Size FuseValue::size(const ir::Composer& composer, std::string_view what) const {
  if (const auto size = size_in(*this, composer)) return *size;
  refuse("{} must be an integer made of numbers and dimensions", what);
}

std::int64_t FuseValue::integer(const ir::Composer& composer, std::string_view what) const {
  if (const auto size = size_in(*this, composer); size && size->is_constant()) return size->constant();
  refuse("{} must be a constant integer", what);
}

std::vector<FuseValue> FuseValue::items() const { return is_list() ? *as<List>()->items : std::vector{*this}; }

FuseValue FuseValue::with_operands(const std::function<ir::Operand(ir::Operand)>& function) const {
  if (const auto* value = as<ir::Operand>()) return {function(*value)};
  if (as<List>() == nullptr) return *this;
  List copy = *as<List>();
  copy.items = std::make_shared<const std::vector<FuseValue>>(
      mapped(*copy.items, [&](const FuseValue& item) { return item.with_operands(function); }));
  return {copy};
}

std::optional<DType> type_called(std::string_view name) {
  using enum DType;
  static const std::map<std::string_view, DType> kNames{
      {"bool", Bool},   {"bool_", Bool},    {"int8", I8},     {"int16", I16},   {"int32", I32}, {"int64", I64},
      {"uint8", U8},    {"uint16", U16},    {"uint32", U32},  {"uint64", U64},  {"int", I64},   {"long", I64},
      {"float16", F16}, {"bfloat16", BF16}, {"float32", F32}, {"float64", F64}, {"float", F64}, {"half", F16},
      {"single", F32},  {"double", F64},    {"short", I16},   {"intp", I64},    {"f16", F16},   {"bf16", BF16},
      {"f32", F32},     {"f64", F64}};
  // As a string, "i8" has 8 bytes to NumPy, so our names of integers are not here.
  const auto found = kNames.find(name);
  return found != kNames.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<std::optional<FuseValue>> Arguments::match(std::string_view function,
                                                       const std::vector<std::string>& parameters) const {
  const auto rest = static_cast<std::size_t>(
      std::ranges::find_if(parameters, [](const std::string& name) { return name.starts_with('*'); }) -
      parameters.begin());
  if (rest == parameters.size() && positional.size() > parameters.size()) {
    refuse("{}({}) takes {}, but got {}", function, join(parameters), counted(parameters.size(), "argument"),
           positional.size());
  }
  const std::size_t plain = std::min(rest, positional.size());
  std::vector<std::optional<FuseValue>> given(parameters.size());
  std::copy_n(positional.begin(), plain, given.begin());
  if (rest < parameters.size()) given[rest] = FuseValue::list(part_of(positional, plain, positional.size()));
  for (const auto& [name, value] : keywords) {
    const std::size_t position = position_of(parameters, name);
    if (position == parameters.size())
      refuse("{}({}) has no argument '{}'{}", function, join(parameters), name, suggestion(name, parameters));
    if (given[position]) refuse("{} got argument '{}' twice", function, name);
    given[position] = value;
  }
  return given;
}

Arguments Arguments::respelt(const std::vector<std::string>& parameters) const {
  static const std::map<std::string_view, std::string> kOurs{
      {"dim", "axis"}, {"dims", "axes"}, {"keepdim", "keepdims"}, {"input", "x"},        {"a", "x"},
      {"other", "y"},  {"a_min", "min"}, {"a_max", "max"},        {"arrays", "tensors"}, {"size", "shape"}};
  Arguments ours{positional};
  for (const auto& [name, value] : keywords) {
    const auto found = contains(parameters, name) ? kOurs.end() : kOurs.find(name);
    // A fusion runs wherever it is launched, and has no other order.
    const auto* text = value.as<std::string>();
    if (name != "device" && !(name == "order" && text != nullptr && *text == "C"))
      ours.keywords.emplace_back(found != kOurs.end() && contains(parameters, found->second) ? found->second : name,
                                 value);
  }
  return ours;
}

bool Arguments::has_keyword(std::string_view name) const {
  return std::ranges::any_of(keywords, [&](const auto& keyword) { return keyword.first == name; });
}

}  // namespace fusion_cache::frontend
