// Pushes coordinates from the outputs down through the views, so that only loads are left to know about them.

#include <fmt/core.h>

#include <map>

#include "base/collections.hpp"
#include "ir/typing.hpp"
#include "plan/nest.hpp"
#include "plan/sections.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;
using ir::Shape;
using ir::Size;
using Kind = Value::Kind;

constexpr std::size_t kMaxVisits = 2000;
/// Up to this many elements apart, the parts of a concat are read side by side, in the hope of sharing their loads.
constexpr std::int64_t kShortPart = 256;

/// Thrown where the descriptor turns out to need a second kernel.
struct NotOneKernel {};

class Lowering {
 public:
  /// In an attention, `heads` neighbouring batches count as further rows of one.
  Lowering(const ir::Descriptor& kernel, const Variant& variant, const std::optional<Index>& element,
           std::int64_t heads)
      : kernel_(kernel), variant_(variant), next_symbol_(kernel.symbol_count) {
    const Domain whole = Domain::of(kernel);
    Domain& domain = nest_.domain = whole;
    domain.batches = whole.batches.divided_exactly(heads).value();
    domain.rows = whole.rows * heads;
    batch_ = Index::variable(Variable::Batch, domain.batches);
    row_ = element.value_or(Index::variable(Variable::Row, domain.rows));
    line_ = batch_ * domain.rows + row_;
    if (heads > 1) {
      batch_ = batch_ * heads + row_ / whole.rows;
      row_ = row_ % whole.rows;
    }
    column_ = Index::variable(Variable::Column, domain.columns);
    for (const Node& parameter : std::span(kernel.nodes).first(kernel.parameter_count)) {
      arguments_.push_back(parameter.op == Op::Tensor ? nest_.tensors.size() : nest_.scalars.size());
      if (parameter.op == Op::Tensor) declare_tensor(parameter);
      if (parameter.op == Op::Scalar) nest_.scalars.push_back(parameter.type);
    }
    nest_.input_count = nest_.tensors.size();
    for (const NodeId id : kernel.outputs) declare_tensor(kernel.nodes[id]);
  }

  Nest run() {
    Domain& domain = nest_.domain;
    follow_results();
    const Sectioning sectioning = section_outputs(kernel_);
    for (const std::vector<NodeId>& products : sectioning.products)
      nest_.sections.push_back({kernel_.nodes[products[0]].shape.back()});
    for (const NodeId id : kernel_.outputs) {
      const Node& node = kernel_.nodes[id];
      Section* section = nest_.sections.empty() ? nullptr : &nest_.sections[sectioning.of_output[nest_.stores.size()]];
      const Size count = element_count(node.shape);
      const bool per_row = domain.kind == Domain::Kind::Reduce && count == domain.rows;
      if (!per_row && count != domain.batches * domain.rows * (section != nullptr ? section->columns : domain.columns))
        throw NotOneKernel{};
      if (nest_.sections.size() > 1 && !positions_.contains(id)) throw NotOneKernel{};
      const Coordinates at = unflatten(positions_.contains(id) ? positions_.at(id)
                                       : per_row               ? row_
                                                               : element_,
                                       node.shape);
      const std::size_t tensor = nest_.input_count + nest_.stores.size();
      nest_.stores.push_back({tensor, value_of(id, place(at)), address(tensor, at), per_row});
      if (section != nullptr) section->stores.push_back(nest_.stores.back());
    }
    if (domain.kind == Domain::Kind::Product && !finish_sections(nest_)) throw NotOneKernel{};
    return std::move(nest_);
  }

 private:
  /// Equal coordinates share a number.
  using Place = std::size_t;

  void declare_tensor(const Node& node) {
    const Layout layout = variant_.layout_of(nest_.tensors.size());
    nest_.tensors.push_back(node.type);
    Shape& strides = strides_.emplace_back(dense_strides(node.shape));
    // A pitch is spelt as a multiple, so that its alignment shows.
    const std::int64_t step = kAlignedBytes / ir::bytes_of(node.type);
    for (Size& stride : strides) {
      const Size given = Size::symbol(next_symbol_++);
      if (layout == Layout::Strided) stride = given;
      if (layout == Layout::Pitched && &stride != &strides.back()) stride = floor_divide(given, step) * step;
    }
  }

  [[nodiscard]] Index address(std::size_t tensor, const Coordinates& at) const {
    Index sum;
    for (std::size_t axis = 0; axis < at.size(); ++axis) sum = sum + at[axis] * strides_[tensor][axis];
    return sum;
  }

  /// Finds where each element of a reduction or a product ends up, so that an output after a transpose is stored there.
  void follow_results() {
    const Domain& domain = nest_.domain;
    element_ = line_ * domain.columns + column_;
    std::size_t results = 0;
    for (NodeId id = 0; id < kernel_.nodes.size(); ++id) {
      const Node& node = kernel_.nodes[id];
      if (ir::is_reduction(node.op)) {
        // Reductions share a kernel only if they walk their operands alike.
        const Index element = reduced_element(node);
        if (domain.kind != Domain::Kind::Reduce || (results++ > 0 && element != element_)) throw NotOneKernel{};
        element_ = element;
        positions_[id] = row_;
      } else if (node.op == Op::ArgSort) {
        if (domain.kind != Domain::Kind::Sort || results++ > 0) throw NotOneKernel{};
        positions_[id] = element_ = flatten(reduced_coordinates(lines_of(node)), node.shape);
      } else if (node.op == Op::Product) {
        if (domain.kind != Domain::Kind::Product || node.shape[node.shape.size() - 2] != domain.rows ||
            element_count(node.shape) != domain.batches * domain.rows * node.shape.back() ||
            kernel_.operand(node).shape.back() != domain.depth)
          throw NotOneKernel{};
        positions_[id] = line_ * node.shape.back() + Index::variable(Variable::Column, node.shape.back());
      } else if (node.op == Op::Attend || node.op == Op::Scores) {
        if (domain.kind != Domain::Kind::Attention || ++results > 2) throw NotOneKernel{};
        if (node.op == Op::Attend) positions_[id] = element_;
      } else if (ir::is_elementwise(node.op) || node.op == Op::Reshape || node.op == Op::Transpose ||
                 node.op == Op::Stored) {
        follow(id);
      }
    }
  }

  void follow(NodeId id) {
    const Node& node = kernel_.nodes[id];
    for (const NodeId operand : node.operands) {
      const Shape& shape = kernel_.nodes[operand].shape;
      if (!positions_.contains(operand) || element_count(shape) != element_count(node.shape)) continue;
      Index position = positions_.at(operand);
      if (node.op == Op::Transpose) {
        const Coordinates at = unflatten(position, shape);
        position = flatten(mapped(node.integers, [&](std::int64_t axis) { return at[static_cast<std::size_t>(axis)]; }),
                           node.shape);
      }
      positions_[id] = position;
      return;
    }
  }

  [[nodiscard]] Coordinates reduced_coordinates(const Node& reduction) const {
    const Shape& shape = kernel_.operand(reduction).shape;
    const Coordinates kept = unflatten(row_, kept_extents(reduction, shape));
    const Coordinates reduced = unflatten(column_, reduced_extents(reduction, shape));
    Coordinates at;
    for (std::size_t axis = 0, next = 0; axis < shape.size(); ++axis) {
      at.push_back(reduction.reduces(axis) ? reduced[next++] : kept[axis - next]);
    }
    return at;
  }

  [[nodiscard]] Index reduced_element(const Node& reduction) const {
    const Shape& shape = kernel_.operand(reduction).shape;
    if (element_count(reduction.shape) != nest_.domain.rows ||
        element_count(reduced_extents(reduction, shape)) != nest_.domain.columns) {
      throw NotOneKernel{};
    }
    return flatten(reduced_coordinates(reduction), shape);
  }

  Place place(const Coordinates& at) {
    std::string key;
    for (const Index& index : at) key += index.key() + ";";
    const auto [entry, is_new] = place_numbers_.emplace(key, places_.size());
    if (is_new) places_.push_back(at);
    return entry->second;
  }

  ValueId add(Value value) {
    append(value.operands, value.index.lookups());
    std::string key = fmt::format("{} {} {} {} {} {} {}", static_cast<int>(value.kind), name_of(value.type),
                                  static_cast<int>(value.op), value.argument, value.constant.bits, value.index.key(),
                                  value.size.to_string());
    value.variables |= value.index.variables();
    for (const ValueId operand : value.operands) {
      key += fmt::format(" {}", operand);
      if (!value.is_result()) value.variables |= nest_.values[operand].variables;
    }
    value.is_folded = open_folds_ > 0;
    const auto [entry, is_new] = value_numbers_.emplace(key, static_cast<ValueId>(nest_.values.size()));
    if (is_new) nest_.values.push_back(std::move(value));
    return entry->second;
  }

  ValueId value_of(NodeId id, Place where) {
    if (const auto known = visited_.find({id, where}); known != visited_.end()) return known->second;
    if (visited_.size() > kMaxVisits) throw NotOneKernel{};
    const Node& node = kernel_.nodes[id];
    if (!ir::is_elementwise(node.op)) return visited_[{id, where}] = structural(id, Coordinates(places_[where]));
    const auto operands = mapped(node.operands, [&](NodeId operand) {
      const Shape& shape = kernel_.nodes[operand].shape;
      return value_of(operand, shape == node.shape ? where : place(broadcast_coordinates(places_[where], shape)));
    });
    return visited_[{id, where}] = add({Kind::Apply, node.type, node.op, operands});
  }

  ValueId structural(NodeId id, const Coordinates& at) {
    const Node& node = kernel_.nodes[id];
    switch (node.op) {
      case Op::Tensor:
        return add(
            {.kind = Kind::Load, .type = node.type, .argument = arguments_[id], .index = address(arguments_[id], at)});
      case Op::Scalar: return add({.kind = Kind::Scalar, .type = node.type, .argument = arguments_[id]});
      case Op::Constant: return add({.kind = Kind::Constant, .type = node.type, .constant = node.constant()});
      case Op::SizeValue: return add({.kind = Kind::Size, .type = node.type, .size = node.sizes[0]});
      case Op::Arange: return add({.kind = Kind::Position, .type = node.type, .index = at[0]});
      case Op::Concat: return concat(node, at);
      case Op::Unfold: return unfold(node, at);
      case Op::Fold: return fold(node, at);
      case Op::Scores: return scores(node, at);
      default: break;
    }
    if (ir::operation(node.op).category == ir::Category::View)
      return value_of(node.operands[0], place(through_view(node, at)));
    // Flattening may fail to undo `unflatten` where an extent's sign is unclear, so both forms are compared.
    const Index& position = positions_.at(id);
    if (flatten(at, node.shape) != position && at != unflatten(position, node.shape)) throw NotOneKernel{};
    if (node.op == Op::Product) return product(node);
    if (node.op == Op::Attend) return attend(node);
    if (node.op == Op::ArgSort) {
      return add({.kind = Kind::Sort,
                  .type = node.type,
                  .operands = {value_of(node.operands[0], place(reduced_coordinates(lines_of(node))))},
                  .constant = {node.integers[1]},
                  .variables = only(Variable::Row) | only(Variable::Column)});
    }
    return add({.kind = Kind::Reduce,
                .type = node.type,
                .op = node.op,
                .operands = {value_of(node.operands[0], place(reduced_coordinates(node)))},
                .variables = only(Variable::Row)});
  }

  Coordinates through_view(const Node& node, const Coordinates& at) {
    const Shape& shape = kernel_.operand(node).shape;
    if (node.op == Op::Reshape) return reshape_coordinates(at, node.shape, shape);
    if (node.op == Op::BroadcastTo) return broadcast_coordinates(at, shape);
    Coordinates from = at;
    if (node.op == Op::Stored) return from;
    if (node.op == Op::Transpose) {
      for (std::size_t axis = 0; axis < at.size(); ++axis)
        from[static_cast<std::size_t>(node.integers[axis])] = at[axis];
      return from;
    }
    const std::size_t axis = node.axis();
    if (node.op == Op::Slice) {
      const ir::SliceRange range = slice_range(node, shape[axis]);
      from[axis] = at[axis] * range.step + Index(range.first);
      return from;
    }
    const Shape& indices = kernel_.operand(node, 1).shape;
    if (node.op == Op::TakeAlong) {
      from = broadcast_coordinates(at, shape);
      from[axis] = looked_up(node, broadcast_coordinates(at, indices));
      return from;
    }
    from.resize(axis);
    from.push_back(looked_up(node, part_of(at, axis, axis + indices.size())));
    append(from, part_of(at, axis + indices.size(), at.size()));
    return from;
  }

  /// The position that a pick's index at these coordinates names.
  Index looked_up(const Node& pick, const Coordinates& at) {
    const Size& extent = kernel_.operand(pick).shape[pick.axis()];
    const ValueId wanted = value_of(pick.operands[1], place(at));
    const ValueId clamped = add({.kind = Kind::Clamp, .type = DType::I64, .operands = {wanted}, .size = extent});
    return Index::lookup(clamped, nest_.values[clamped].variables, extent);
  }

  /// A tap in the padding is read at a position that is safe, and replaced.
  ValueId unfold(const Node& node, Coordinates at) {
    const ir::Sliding sliding = sliding_of(node);
    const Size& extent = kernel_.operand(node).shape[node.axis()];
    const Index position = at[node.axis()] * sliding.stride + at.back() * sliding.dilation + Index(sliding.before * -1);
    const bool is_padded = !(sliding.before * -1).is_never_negative() || !(sliding.after * -1).is_never_negative();
    at.pop_back();
    const Index read = at[node.axis()] = is_padded ? Index::within(position, extent) : position;
    const ValueId element = value_of(node.operands[0], place(at));
    if (read == position) return element;
    const ValueId inside = add({.kind = Kind::Inside, .type = DType::Bool, .index = position, .size = extent});
    return add({Kind::Apply, node.type, Op::Where, {inside, element, value_of(node.operands[1], place({}))}});
  }

  /// Every part is read, at a position that is safe, and the right one is selected.
  ValueId concat(const Node& node, const Coordinates& at) {
    const std::size_t axis = node.axis();
    const Shape& first = kernel_.operand(node).shape;
    const Size block = element_count(std::span(first).subspan(axis));
    const bool side_by_side =
        block.is_constant() && block.constant() <= kShortPart &&
        std::ranges::all_of(node.operands, [&](NodeId part) { return kernel_.nodes[part].shape == first; });
    std::optional<ValueId> result;
    Size start;
    for (const NodeId part : node.operands) {
      const Size& length = kernel_.nodes[part].shape[axis];
      const Index offset = at[axis] + Index(start * -1);
      Coordinates from = at;
      from[axis] = side_by_side ? at[axis] % length : Index::within(offset, length);
      const ValueId value = value_of(part, place(from));
      if (result) {
        const ValueId inside = add({.kind = Kind::Inside, .type = DType::Bool, .index = offset, .size = length});
        result = add({Kind::Apply, node.type, Op::Where, {inside, value, *result}});
      } else {
        result = value;
      }
      start = start + length;
    }
    return *result;
  }

  /// Terms that a named size may lack are read at a position that is safe, and left out.
  ValueId fold(const Node& node, Coordinates at) {
    const Size count = kernel_.operand(node).shape.back();
    ++open_folds_;
    at.emplace_back();
    ValueId result = value_of(node.operands[0], place(at));
    for (std::int64_t term = 1; term < node.integers[1]; ++term) {
      at.back() = Index::within(Index(term), count);
      const ValueId next = value_of(node.operands[0], place(at));
      const ValueId joined = add({.kind = Kind::Apply,
                                  .type = node.type,
                                  .op = static_cast<Op>(node.integers[0]),
                                  .operands = {result, next},
                                  .joins_terms = true});
      if (at.back() == Index(term)) {
        result = joined;
        continue;
      }
      const ValueId inside = add({.kind = Kind::Inside, .type = DType::Bool, .index = Index(term), .size = count});
      result = add({Kind::Apply, node.type, Op::Where, {inside, joined, result}});
    }
    --open_folds_;
    return result;
  }

  /// An operand of a product, given the coordinates of a batch of the result.
  ValueId factor(const Node& node, std::size_t which, Coordinates batch, const Coordinates& in_matrix) {
    append(batch, in_matrix);
    return value_of(node.operands[which], place(broadcast_coordinates(batch, kernel_.operand(node, which).shape)));
  }

  [[nodiscard]] Coordinates batch_of(const Node& node) const {
    return unflatten(batch_, part_of(node.shape, 0, node.shape.size() - 2));
  }
  [[nodiscard]] bool varies(ValueId id, Variable variable) const {
    return (nest_.values[id].variables & only(variable)) != 0;
  }

  ValueId product(const Node& node) {
    const Index depth = Index::variable(Variable::Depth, nest_.domain.depth);
    const Index column = Index::variable(Variable::Column, node.shape.back());
    return add(
        {.kind = Kind::Product,
         .type = node.type,
         .operands = {factor(node, 0, batch_of(node), {row_, depth}), factor(node, 1, batch_of(node), {depth, column})},
         .size = node.shape.back(),
         .variables = only(Variable::Batch) | only(Variable::Row) | only(Variable::Column)});
  }

  /// The queries come first, also where the fusion transposes the scores.
  ValueId scores(const Node& node, const Coordinates& at) {
    const Index depth = Index::variable(Variable::Depth, nest_.domain.depth);
    const Coordinates batch = part_of(at, 0, at.size() - 2);
    ValueId query = factor(node, 0, batch, {at[at.size() - 2], depth});
    ValueId key = factor(node, 1, batch, {depth, at.back()});
    if (varies(query, Variable::Key) || varies(key, Variable::Row)) std::swap(query, key);
    if (varies(query, Variable::Key) || varies(key, Variable::Row) || !is_attending_) throw NotOneKernel{};
    return add({.kind = Kind::Product,
                .type = node.type,
                .operands = {query, key},
                .variables = only(Variable::Batch) | only(Variable::Row) | only(Variable::Key)});
  }

  ValueId attend(const Node& node) {
    const Index key = Index::variable(Variable::Key, nest_.domain.keys);
    is_attending_ = true;
    const ValueId score = factor(node, 0, batch_of(node), {row_, key});
    is_attending_ = false;
    const ValueId value = factor(node, 1, batch_of(node), {key, column_});
    if (varies(value, Variable::Row) || nest_.all(Kind::Product).size() != 1) throw NotOneKernel{};
    return add({.kind = Kind::Attend,
                .type = node.type,
                .operands = {score, value},
                .constant = {node.integers[0]},
                .variables = only(Variable::Batch) | only(Variable::Row) | only(Variable::Column)});
  }

  const ir::Descriptor& kernel_;
  const Variant& variant_;
  std::size_t next_symbol_;
  Nest nest_;
  Index batch_;
  Index row_;
  Index column_;
  Index line_;     // the position among the rows of all batches
  Index element_;  // the position in a tensor that has an element for each point of the domain
  int open_folds_ = 0;
  bool is_attending_ = false;
  std::vector<std::size_t> arguments_;
  std::vector<Shape> strides_;
  std::map<NodeId, Index> positions_;
  std::vector<Coordinates> places_;
  std::map<std::string, Place> place_numbers_;
  std::map<std::string, ValueId> value_numbers_;
  std::map<std::pair<NodeId, Place>, ValueId> visited_;
};

}  // namespace

std::optional<Nest> lower(const ir::Descriptor& kernel, const Variant& variant, const std::optional<Index>& element) {
  // Heads that share their keys and values become rows of one batch, so that those are read once.
  const auto attend = std::ranges::find(kernel.nodes, Op::Attend, &Node::op);
  const Size batches = Domain::of(kernel).batches;
  for (std::int64_t heads =
           attend == kernel.nodes.end() ? 1 : std::clamp<std::int64_t>(attend->integers[1], 1, kMostGatheredRows);
       heads > 0; --heads) {
    try {
      if (batches.divided_exactly(heads)) return Lowering(kernel, variant, element, heads).run();
    } catch (const NotOneKernel&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace fusion_cache::plan
