#pragma once

#include "base/collections.hpp"
#include "ir/graph.hpp"

namespace fusion_cache::ir {

/// A node with operators, for writing formulas. A number takes the type of the term that it meets.
class Term {
 public:
  Term(double number) : number_(number) {}
  Term(int number) : number_(number) {}
  Term(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  [[nodiscard]] NodeId id() const { return id_; }
  [[nodiscard]] Graph& graph() const { return *graph_; }
  [[nodiscard]] std::size_t rank() const { return (*graph_)[id_].shape.size(); }
  [[nodiscard]] Size extent(std::size_t axis) const { return (*graph_)[id_].shape.at(axis); }
  [[nodiscard]] DType type() const { return (*graph_)[id_].type; }
  [[nodiscard]] Shape shape() const { return (*graph_)[id_].shape; }

  /// An operation by its name in the language. Numbers follow the last operand that is not one.
  static Term call(std::string_view name, const std::vector<Term>& operands) {
    const Term& typed = *std::find_if(operands.rbegin(), operands.rend(), [](const Term& t) { return t.graph_; });
    const auto ids = mapped(operands, [&](const Term& t) { return t.graph_ ? t.id_ : typed.constant(t.number_).id_; });
    return typed.with(typed.graph_->add(find_operation(name, static_cast<int>(ids.size()))->op, ids));
  }

  [[nodiscard]] Term constant(double value) const {
    return with(graph_->constant(convert(Number::of_real(value), DType::F64, arithmetic_type(type())), type()));
  }
  [[nodiscard]] Term size(const Size& value) const { return with(graph_->size_value(value, type())); }
  [[nodiscard]] Term view(Op op, std::vector<std::int64_t> integers, Shape sizes = {}) const {
    return with(graph_->add(op, {id_}, std::move(integers), std::move(sizes)));
  }
  [[nodiscard]] Term sliced(std::size_t axis, const std::optional<Size>& start, const std::optional<Size>& stop,
                            std::int64_t step = 1) const {
    return with(graph_->slice(id_, axis, start, stop, step));
  }
  [[nodiscard]] Term transposed(const std::vector<std::int64_t>& order) const {
    return std::ranges::is_sorted(order) ? *this : view(Op::Transpose, order);
  }
  /// 0, 1 and so on as `i64`, with `trailing` further axes of 1.
  [[nodiscard]] Term positions(const Size& count, std::size_t trailing = 0) const {
    Shape shape(trailing + 1, 1);
    shape[0] = count;
    return with(graph_->add(Op::Arange, {}, {}, {count})).reshaped(shape);
  }
  [[nodiscard]] Term reshaped(const Shape& to) const { return with(graph_->reshape(id_, to)); }
  /// With leading axes of 1, as broadcasting adds them.
  [[nodiscard]] Term raised_to(std::size_t least_rank) const {
    Shape raised = shape();
    if (rank() < least_rank) raised.insert(raised.begin(), least_rank - rank(), 1);
    return reshaped(raised);
  }
  [[nodiscard]] Term stretched(const Shape& to) const { return with(graph_->broadcast_to(id_, to)); }
  [[nodiscard]] Term as(DType other) const { return other == type() ? *this : with(graph_->cast(id_, other)); }
  /// A narrow float, as memory would hold it.
  [[nodiscard]] Term rounded() const { return with(graph_->cast(id_, type())); }

  friend Term operator+(const Term& a, const Term& b) { return call("+", {a, b}); }
  friend Term operator-(const Term& a, const Term& b) { return call("-", {a, b}); }
  friend Term operator*(const Term& a, const Term& b) { return call("*", {a, b}); }
  friend Term operator/(const Term& a, const Term& b) { return call("/", {a, b}); }
  friend Term operator&(const Term& a, const Term& b) { return call("&", {a, b}); }
  friend Term operator<(const Term& a, const Term& b) { return call("<", {a, b}); }
  friend Term operator<=(const Term& a, const Term& b) { return call("<=", {a, b}); }
  friend Term operator-(const Term& a) { return call("-", {a}); }
  friend Term equal(const Term& a, const Term& b) { return call("==", {a, b}); }
  friend Term where(const Term& condition, const Term& a, const Term& b) { return call("where", {condition, a, b}); }

 private:
  [[nodiscard]] Term with(NodeId other) const { return {*graph_, other}; }

  Graph* graph_ = nullptr;
  NodeId id_ = 0;
  double number_ = 0;
};

/// `f("exp", x)`.
template <class... Operands>
Term f(std::string_view name, const Operands&... operands) {
  return Term::call(name, {operands...});
}

inline Term concat(const std::vector<Term>& parts, std::int64_t axis) {
  Graph& graph = parts.at(0).graph();
  return {graph, graph.add(Op::Concat, mapped(parts, std::mem_fn(&Term::id)), {axis})};
}

}  // namespace fusion_cache::ir
