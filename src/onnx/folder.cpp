#include "onnx/folder.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::onnx {
namespace {

using Element = Folder::Element;
using ir::Op;
using ir::Size;

constexpr int kMostDepth = 400;

[[noreturn]] void refuse_undecided() {
  refuse("a shape or an axis depends on named dimensions in a way that cannot be followed");
}

Size remainder(const Size& a, const Size& b) { return a - floor_divide(a, b) * b; }

}  // namespace

bool Folder::is_less(const Size& a, const Size& b) {
  bool result = (b - a - 1).is_not_negative();
  if (!result && !(a - b).is_not_negative()) {
    if (!may_guess_) refuse_undecided();
    constexpr std::int64_t kLarge = 1024;
    result = (b - a).evaluate(std::vector<std::int64_t>(ir::kMaxSymbols, kLarge)) > 0;
  }
  const Size margin = result ? b - a - 1 : a - b;
  if (!margin.is_never_negative())
    intern(assumed_, ir::Condition{ir::Condition::Kind::AtMost, 0, margin, Op::SizeValue});
  return result;
}

Element Folder::on_sizes(std::string_view name, const Size& a, const Size& b, std::size_t arity) {
  const auto magnitude = [&](const Size& size) { return is_less(size, 0) ? size * -1 : size; };
  const auto truth = [](bool value) { return Element{{value ? 1 : 0}}; };
  if (name == "+") return Element::of(a + b);
  if (name == "-") return Element::of(arity == 1 ? a * -1 : a - b);
  if (name == "*") return Element::of(a * b);
  if (name == "//") return Element::of(floor_divide(a, b));
  if (name == "%") return Element::of(remainder(a, b));
  if (name == "fmod") return Element::of(remainder(magnitude(a), magnitude(b)) * (is_less(a, 0) ? -1 : 1));
  if (name == "abs") return Element::of(magnitude(a));
  if (name == "<" || name == ">=") return truth(is_less(a, b) == (name == "<"));
  if (name == ">" || name == "<=") return truth(is_less(b, a) == (name == ">"));
  if (name == "==" || name == "!=") return truth((is_less(a, b) || is_less(b, a)) == (name == "!="));
  if (name == "minimum" || name == "maximum") return Element::of(is_less(a, b) == (name == "minimum") ? a : b);
  refuse_undecided();
}

Element Folder::apply(Op op, DType from, DType to, Elements operands) {
  if (op == Op::Where) return operands[operands[0].number.bits != 0 ? 1 : 2];
  const ir::Operation& row = ir::operation(op);
  if (std::ranges::any_of(operands, [](const Element& element) { return element.size.has_value(); })) {
    if (op == Op::Cast && (to == DType::I32 || to == DType::I64)) return operands[0];
    return on_sizes(row.name, operands.front().as_size(), operands.back().as_size(), operands.size());
  }
  operands.resize(3);
  if (op == Op::Cast) return {convert(operands[0].number, from, to)};
  const ir::Number value = compute(row, from, operands[0].number, operands[1].number, operands[2].number);
  return {ir::is_float(to) ? ir::Number::of_real(ir::rounded(value.real(), ir::arithmetic_type(to))) : value};
}

void check_index(std::int64_t index, std::int64_t extent) {
  if (index < -extent || index >= extent) refuse("index {} is out of range for an axis of size {}", index, extent);
}

Folder::Elements Folder::elements_of(const definition::Array& array) {
  Elements elements;
  for (std::size_t at = 0; at < array.bytes.size(); at += size_of(array.type))
    elements.push_back({ir::load_element(&array.bytes[at], array.type)});
  return elements;
}

const Folder::Elements& Folder::fold(ir::NodeId id, int depth) {
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  const ir::Node node = graph_[id];
  const Size count = element_count(node.shape);
  if (!std::ranges::all_of(node.shape, &Size::is_constant)) refuse_undecided();
  if (count.constant() > kMostElements)
    refuse("a shape or an axis is computed from more than {} elements", kMostElements);
  if (depth > kMostDepth) refuse("a shape or an axis takes more than {} steps to compute", kMostDepth);
  if (node.is_parameter()) return known_[id] = elements_of(contents_(id));
  if (node.op == Op::Reshape) return known_[id] = fold(node.operands[0], depth + 1);

  Elements elements;
  for (Place place(node.shape.size()); std::ssize(elements) < count.constant();) {
    elements.push_back(element_at(node, place, depth + 1));
    for (std::size_t axis = place.size(); axis-- > 0 && ++place[axis] == node.shape[axis].constant();) place[axis] = 0;
  }
  return known_[id] = std::move(elements);
}

bool Folder::decide(ir::NodeId condition) {
  may_guess_ = true;
  const Elements elements = fold(condition);
  may_guess_ = false;
  if (graph_[condition].type != DType::Bool || elements.size() != 1) refuse("its condition must be one bool");
  return elements[0].number.bits != 0;
}

Element Folder::read(ir::NodeId operand, const Place& place, int depth) {
  const Elements& elements = fold(operand, depth);
  const ir::Shape& shape = graph_[operand].shape;
  std::int64_t index = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    index = index * shape[axis].constant() + (shape[axis] == 1 ? 0 : place[place.size() - shape.size() + axis]);
  return elements.at(static_cast<std::size_t>(index));
}

Element Folder::gather(const ir::Node& node, Place place, int depth) {
  const auto first = place.begin() + node.integers[0];
  const auto last = first + std::ssize(graph_[node.operands[1]].shape);
  const Element index = read(node.operands[1], {first, last}, depth);
  const std::int64_t extent = graph_[node.operands[0]].shape[node.axis()].constant();
  if (index.size) refuse_undecided();
  check_index(index.number.bits, extent);
  place.insert(place.erase(first, last), (index.number.bits + extent) % extent);
  return read(node.operands[0], place, depth);
}

Element Folder::reduce_all(const ir::Node& node, int depth) {
  const std::map<Op, const char*> steps{{Op::Sum, "+"}, {Op::Prod, "*"}, {Op::Min, "minimum"}, {Op::Max, "maximum"}};
  if (!steps.contains(node.op) || element_count(node.shape) != 1 || graph_[node.operands[0]].type == DType::Bool)
    refuse("a shape or an axis cannot be computed with '{}'", ir::operation(node.op).name);
  std::optional<Element> total;
  for (const Element& element : fold(node.operands[0], depth))
    total =
        total ? apply(ir::find_operation(steps.at(node.op), 2)->op, node.type, node.type, {*total, element}) : element;
  return total.value_or(Element{ir::convert({node.op == Op::Prod ? 1 : 0}, DType::I64, node.type)});
}

Element Folder::element_at(const ir::Node& node, Place place, int depth) {
  switch (node.op) {
    case Op::Constant: return {node.constant()};
    case Op::SizeValue: return Element::of(node.sizes[0]);
    case Op::Arange: return {{place[0]}};
    case Op::BroadcastTo: return read(node.operands[0], place, depth);
    case Op::Take: return gather(node, place, depth);
    case Op::Slice: {
      const ir::SliceRange range = slice_range(node, graph_[node.operands[0]].shape[node.axis()]);
      if (!range.first.is_constant()) refuse_undecided();
      place[node.axis()] = range.first.constant() + place[node.axis()] * range.step;
      return read(node.operands[0], place, depth);
    }
    case Op::Transpose: {
      Place from = place;
      for (std::size_t axis = 0; axis < place.size(); ++axis)
        from[static_cast<std::size_t>(node.integers[axis])] = place[axis];
      return read(node.operands[0], from, depth);
    }
    case Op::Concat:
      for (const ir::NodeId part : node.operands) {
        const std::int64_t length = graph_[part].shape[node.axis()].constant();
        if (place[node.axis()] < length) return read(part, place, depth);
        place[node.axis()] -= length;
      }
      break;
    default: break;
  }
  if (!ir::is_elementwise(node.op)) return reduce_all(node, depth);
  return apply(node.op, graph_[node.operands.back()].type, node.type,
               mapped(node.operands, [&](ir::NodeId operand) { return read(operand, place, depth); }));
}

ir::NodeId Folder::spell(const Elements& elements, DType type, const ir::Shape& shape) {
  const auto single = [&](const Element& element) {
    return element.size ? graph_.size_value(*element.size, type) : graph_.constant(element.number, type);
  };
  const Element first = elements.empty() ? Element{} : elements[0];
  if (std::ranges::count(elements, first) == std::ssize(elements)) return graph_.broadcast_to(single(first), shape);
  const auto parts = mapped(elements, [&](const Element& element) { return graph_.reshape(single(element), {1}); });
  return graph_.reshape(graph_.add(Op::Concat, parts, {0}), shape);
}

}  // namespace fusion_cache::onnx
