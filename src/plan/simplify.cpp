#include "plan/simplify.hpp"

#include <cmath>
#include <limits>

#include "base/collections.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Category;
using ir::Node;
using ir::NodeId;
using ir::Number;
using ir::Op;
using ir::Shape;
using ir::Size;

/// A kernel reads every part of a concat for each element, so a wide one becomes a tree.
constexpr std::size_t kMaxConcatParts = 6;
constexpr double kMaxUnrolledPower = 8;
/// Thinner products are sums: they are bound by memory, and tiles would be mostly padding.
constexpr std::int64_t kFewRows = 2;
constexpr std::int64_t kFewColumns = 4;

class Simplifier {
 public:
  Simplifier(const ir::Descriptor& fusion, const Variant& variant) : fusion_(fusion), variant_(variant) {
    for (const Range& range : variant.dimensions)
      symbols_.push_back(range.is_exact() ? Size(range.low) : Size::symbol(symbols_.size()));
  }

  ir::Graph::Finished run() {
    for (const Node& node : fusion_.nodes) rewritten_.push_back(rewrite(node));
    return graph_.finish(mapped(fusion_.outputs, [&](NodeId id) {
      const NodeId value = cast(rewritten_[id], fusion_.nodes[id].type);
      // An output needs a node of its own, for a kernel to compute.
      return graph_[value].operands.empty() ? graph_.add(Op::Reshape, {value}, {}, graph_[value].shape) : value;
    }));
  }

 private:
  [[nodiscard]] DType type_of(NodeId id) const { return graph_[id].type; }
  [[nodiscard]] Shape shape_of(NodeId id) const { return graph_[id].shape; }
  NodeId number(double value, DType type) {
    return graph_.constant(convert(Number::of_real(value), DType::F64, type), type);
  }
  NodeId filled(double value, DType type, const Shape& shape) {
    return graph_.broadcast_to(number(value, ir::arithmetic_type(type)), shape);
  }
  NodeId wide(NodeId id) { return cast(id, ir::arithmetic_type(type_of(id))); }
  NodeId operation(std::string_view name, const std::vector<NodeId>& operands) {
    return apply(ir::find_operation(name)->op, operands);
  }

  NodeId cast(NodeId id, DType type) {
    const Node& node = graph_[id];
    if (node.type == type) return id;
    if (node.op == Op::Constant) return graph_.constant(convert(node.constant(), node.type, type), type);
    return graph_.cast(id, type);
  }

  NodeId rewrite(const Node& node) {
    const Shape shape = substitute(node.shape, symbols_);
    const Shape sizes = substitute(node.sizes, symbols_);
    if (node.is_parameter()) return graph_.add({node.op, node.type, {}, {}, sizes});
    if (element_count(shape) == 0) return filled(0, node.type, shape);
    const auto operands = mapped(node.operands, [&](NodeId id) { return rewritten_[id]; });
    const auto widened = [&] { return mapped(operands, [&](NodeId id) { return wide(id); }); };
    switch (ir::operation(node.op).category) {
      case Category::Source:
        if (node.op == Op::SizeValue) return graph_.size_value(sizes[0], ir::arithmetic_type(node.type));
        return graph_.add({node.op, ir::arithmetic_type(node.type), {}, node.integers, sizes});
      case Category::View:
        return node.op == Op::Concat ? concat(operands, node.axis())
                                     : graph_.add(node.op, operands, node.integers, sizes);
      case Category::Reduction: return reduction(node.op, wide(operands[0]), node.integers, node.type, shape);
      case Category::RowFunction: return row_function(node, widened());
      case Category::Product: return product(cast(operands[0], node.type), cast(operands[1], node.type), shape);
      case Category::Elementwise: break;
    }
    if (node.op == Op::Cast)
      return type_of(operands[0]) == node.type ? operands[0] : cast(wide(operands[0]), node.type);
    return apply(node.op, widened());
  }

  NodeId apply(Op op, const std::vector<NodeId>& operands) {
    const auto is_constant = [&](NodeId id) { return graph_[id].op == Op::Constant; };
    const DType type = type_of(operands.back());
    if (op != Op::Where && std::ranges::all_of(operands, is_constant)) {
      auto values = mapped(operands, [&](NodeId id) { return graph_[id].constant(); });
      values.resize(3);
      const ir::Operation& row = ir::operation(op);
      return graph_.constant(compute(row, type, values[0], values[1], values[2]), row.gives_bool ? DType::Bool : type);
    }
    if ((op == Op::Divide || op == Op::Power) && is_constant(operands[1])) {
      const double right = graph_[operands[1]].constant().as_double(type);
      int exponent = 0;
      if (op == Op::Divide && std::abs(std::frexp(right, &exponent)) == 0.5 && std::abs(exponent) < 100) {
        return apply(Op::Multiply, {operands[0], number(1 / right, type)});
      }
      if (op == Op::Power && right >= 1 && right <= kMaxUnrolledPower && right == std::floor(right)) {
        return power(operands[0], static_cast<int>(right));
      }
    }
    if (ir::is_float(type) && graph_[operands[0]].op == Op::Negative) {
      const NodeId negated = graph_[operands[0]].operands[0];
      if (op == Op::Negative) return negated;
      if (ir::operation(op).name == "abs") return apply(op, {negated});
      // So that both orders are one node.
      if (op == Op::Multiply && operands[1] == negated) return graph_.add(op, {negated, operands[0]});
    }
    return graph_.add(op, operands);
  }

  NodeId power(NodeId base, int exponent) {
    if (exponent == 1) return base;
    const NodeId root = power(base, exponent / 2);
    const NodeId square = apply(Op::Multiply, {root, root});
    return exponent % 2 == 0 ? square : apply(Op::Multiply, {square, base});
  }

  NodeId concat(std::vector<NodeId> parts, std::size_t axis) {
    std::erase_if(parts, [&](NodeId part) { return graph_[part].shape[axis] == 0; });
    if (parts.size() == 1) return parts[0];
    if (std::ranges::any_of(parts, [&](NodeId part) { return type_of(part) != type_of(parts[0]); })) {
      parts = mapped(parts, [&](NodeId part) { return wide(part); });
    }
    if (parts.size() <= kMaxConcatParts) return graph_.add(Op::Concat, parts, {static_cast<std::int64_t>(axis)});
    std::vector<NodeId> joined;
    for (std::size_t first = 0; first < parts.size(); first += kMaxConcatParts) {
      joined.push_back(concat(part_of(parts, first, std::min(first + kMaxConcatParts, parts.size())), axis));
    }
    return concat(joined, axis);
  }

  /// `attributes` are those of a reduction's node.
  [[nodiscard]] Size reduced_count(NodeId x, const std::vector<std::int64_t>& attributes) const {
    return element_count(ir::reduced_extents({Op::Sum, {}, {}, attributes}, graph_[x].shape));
  }

  /// One of the reductions that kernels know. Over one element or none, it needs no loop.
  NodeId reduce(Op op, NodeId x, const std::vector<std::int64_t>& attributes) {
    const Size count = reduced_count(x, attributes);
    const NodeId result = graph_.add(op, {x}, attributes);
    const DType type = type_of(result);
    if (count == 0) return filled(op == Op::Prod || op == Op::All ? 1 : 0, type, shape_of(result));
    if (count != 1) return result;
    if (op == Op::ArgMin || op == Op::ArgMax) return filled(0, type, shape_of(result));
    if (op == Op::Peak) {
      const double greatest =
          type == DType::F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
      x = operation("clip", {x, number(-greatest, type), number(greatest, type)});
    }
    return graph_.reshape(x, shape_of(result));
  }

  NodeId mean(NodeId x, const std::vector<std::int64_t>& attributes) {
    return apply(Op::Divide,
                 {reduce(Op::Sum, x, attributes), graph_.size_value(reduced_count(x, attributes), type_of(x))});
  }

  NodeId mean_square(NodeId x, const std::vector<std::int64_t>& attributes) { return mean(power(x, 2), attributes); }

  static std::vector<std::int64_t> keeping_axes(std::vector<std::int64_t> attributes) {
    attributes[0] = 1;
    return attributes;
  }

  NodeId reduction(Op op, NodeId x, const std::vector<std::int64_t>& attributes, DType type, const Shape& shape) {
    const std::vector<std::int64_t> kept = keeping_axes(attributes);
    switch (op) {
      case Op::Mean: return mean(x, attributes);
      case Op::Var: return mean_square(apply(Op::Subtract, {x, mean(x, kept)}), attributes);
      case Op::LogSumExp: {
        const NodeId peak = reduce(Op::Peak, x, kept);
        const NodeId total = reduce(Op::Sum, apply(Op::Exp, {apply(Op::Subtract, {x, peak})}), kept);
        return graph_.reshape(apply(Op::Add, {apply(Op::Log, {total}), peak}), shape);
      }
      case Op::ArgMin:
      case Op::ArgMax: return reduce(op, type_of(x) == DType::Bool ? cast(x, DType::U8) : x, attributes);
      default: break;
    }
    if (type == DType::Bool) op = op == Op::Min || op == Op::All ? Op::All : Op::Any;
    return reduce(op, cast(x, ir::arithmetic_type(type)), attributes);
  }

  NodeId row_function(const Node& node, const std::vector<NodeId>& operands) {
    const NodeId x = operands[0];
    if (node.op == Op::Softmax || node.op == Op::LogSoftmax) {
      const std::vector<std::int64_t> kept = keeping_axes(node.integers);
      const NodeId shifted = apply(Op::Subtract, {x, reduce(Op::Peak, x, kept)});
      const NodeId weight = apply(Op::Exp, {shifted});
      const NodeId total = reduce(Op::Sum, weight, kept);
      if (node.op == Op::LogSoftmax) return apply(Op::Subtract, {shifted, apply(Op::Log, {total})});
      return apply(Op::Multiply, {weight, apply(Op::Divide, {number(1, type_of(x)), total})});
    }
    const std::vector<std::int64_t> last_axis{1, std::ssize(graph_[x].shape) - 1};
    const NodeId centred = node.op == Op::LayerNorm ? apply(Op::Subtract, {x, mean(x, last_axis)}) : x;
    const NodeId scale = apply(Op::Rsqrt, {apply(Op::Add, {mean_square(centred, last_axis), operands.back()})});
    const NodeId scaled = apply(Op::Multiply, {apply(Op::Multiply, {centred, scale}), operands[1]});
    return node.op == Op::LayerNorm ? apply(Op::Add, {scaled, operands[2]}) : scaled;
  }

  NodeId with_axis(NodeId x, std::size_t from_end) {
    Shape shape = shape_of(x);
    shape.insert(shape.end() - static_cast<std::ptrdiff_t>(from_end), 1);
    return graph_.reshape(x, shape);
  }

  NodeId product(NodeId a, NodeId b, const Shape& shape) {
    const Size depth = shape_of(a).back();
    if (depth == 0) return filled(0, type_of(a), shape);
    if (shape_of(a).size() == 1) a = with_axis(a, 1);
    if (shape_of(b).size() == 1) b = with_axis(b, 0);
    // Batches that share one right factor are just more rows.
    if (const Shape left = shape_of(a); shape_of(b).size() == 2) {
      a = graph_.reshape(a, {element_count(std::span(left).first(left.size() - 1)), depth});
    }
    const Shape left = shape_of(a);
    const Shape right = shape_of(b);
    const auto rank = static_cast<std::int64_t>(std::max(left.size(), right.size()));
    const bool is_thin =
        variant_.greatest(left[left.size() - 2]) <= kFewRows || variant_.greatest(right.back()) <= kFewColumns;
    if (!is_thin || rank == kMaxRank) return graph_.reshape(graph_.add(Op::Product, {a, b}), shape);
    const NodeId terms = apply(Op::Multiply, {wide(with_axis(a, 0)), wide(with_axis(b, 2))});
    return graph_.reshape(reduce(Op::Sum, terms, {0, rank - 1}), shape);
  }

  const ir::Descriptor& fusion_;
  const Variant& variant_;
  Shape symbols_;
  ir::Graph graph_;
  std::vector<NodeId> rewritten_;
};

}  // namespace

ir::Graph::Finished simplify(const ir::Descriptor& fusion, const Variant& variant) {
  return Simplifier(fusion, variant).run();
}

}  // namespace fusion_cache::plan
