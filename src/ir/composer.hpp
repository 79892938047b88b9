#pragma once

#include "ir/graph.hpp"
#include "ir/signature.hpp"
#include "ir/term.hpp"

namespace fusion_cache::ir {

/// A value being composed. A literal one is made only of literals and dimensions, and has no type of its own yet: it
/// takes that of the operand that it meets.
struct Operand {
  NodeId id = 0;
  bool is_literal = false;
  /// A Python number that is passed at launch. Front ends give it the type that it meets; here it has its node's.
  bool is_weak = false;
};

/// One item of `x[...]`.
struct Subscript {
  enum class Kind : std::uint8_t { Range, Index, NewAxis, Ellipsis, Tensor };
  Kind kind = Kind::Range;
  std::optional<Size> start = {};  ///< also the index
  std::optional<Size> stop = {};
  std::int64_t step = 1;
};

/// The items with `...` and the omitted axes at the end written out.
std::vector<Subscript> expanded(std::vector<Subscript> items, std::size_t rank);

/// Axes as NumPy takes them: negative ones count from the end, and nothing means all.
using Axes = std::optional<std::vector<std::int64_t>>;

/// False where an unclamped extent is negative at all sizes, as in `x[5:3]`. A subscript then keeps the exact ones.
bool has_plain_form(const Shape& shape);

/// Where nodes came from: a line of source, or a model's node.
struct Origin {
  std::string place;  ///< "model.fuse:12", or the node's name
  std::string text;   ///< the line, or the operator

  auto operator<=>(const Origin&) const = default;
};

struct NamedDescriptor {
  Descriptor descriptor;
  Names names;
  std::vector<Origin> origins = {};  ///< not stored
};

/// NumPy's conventions on top of a `Graph`. The `.fuse` reader and the C++ builder both compose through it, so the same
/// fusion gets the same ID from either.
class Composer {
 public:
  /// How a subscript or a reshape spells extents that only a launch can decide.
  enum class Views : std::uint8_t {
    Plain,  ///< as if no slice were cut short and no computed index were -1, which keeps indices simple; IDs rest on it
    Spelt,  ///< plain in formulas too, so that the printed text always has the same ID; for traces
    Exact,  ///< as NumPy has them at every size
  };

  explicit Composer(std::string name, Views views = Views::Plain) : names_{std::move(name)}, views_(views) {}

  /// The nodes that are added from now on come from there.
  void set_origin(const Origin& origin);

  /// The same name gives the same dimension.
  Size dimension(const std::string& name);
  Operand tensor(const std::string& name, DType type, const Shape& shape);
  Operand scalar(const std::string& name, DType type, const std::optional<Scalar>& default_value);
  Operand literal(const Scalar& value);
  Operand literal(const Size& size);

  /// An elementwise operation, a product or a normalisation.
  Operand apply(const Operation& row, std::vector<Operand> operands);
  Operand cast(Operand value, DType type);
  /// A reduction, `softmax` or `log_softmax`.
  Operand reduce(Op op, Operand value, const Axes& axes, bool keepdims);

  Operand arange(const Size& start, const Size& stop, std::int64_t step);
  Operand subscript(Operand value, const std::vector<Subscript>& items);
  /// A subscript with a tensor of indices for each item of that kind.
  Operand gather(Operand value, const std::vector<Subscript>& items, const std::vector<Term>& tensors);
  Operand transpose(Operand value, const Axes& order);
  /// One size may be -1.
  Operand reshape(Operand value, const Shape& shape);
  Operand broadcast_to(Operand value, const Shape& shape);
  Operand concat(std::vector<Operand> parts, std::int64_t axis);
  Operand take(Operand table, Operand indices, std::optional<std::int64_t> axis);

  /// For the formulas of layers.hpp and indexing.hpp. A literal takes the type of `partner`, if there is one.
  Term term(Operand value, const std::optional<Term>& partner = {});

  /// The gradient of `sum(y * dy)` for each of `xs`.
  std::vector<Operand> grad(Operand y, Operand dy, const std::vector<Operand>& xs);
  /// A node of some descriptor, on other operands.
  Operand add(Node node, const std::vector<Operand>& operands);

  [[nodiscard]] const Node& node(Operand value) const { return graph_[value.id]; }
  /// The type that the value has, or that it would take if it met no other.
  [[nodiscard]] DType type_of(Operand value) const;
  /// The shape as a program sees it, where its sizes may go into other values.
  Shape measure(Operand value);
  /// Counted from the start. Refuses one that the value lacks.
  [[nodiscard]] std::size_t axis_of(Operand value, std::int64_t axis) const;
  [[nodiscard]] std::optional<Size> as_size(Operand value) const;
  [[nodiscard]] std::optional<Scalar> as_constant(Operand value) const;

  [[nodiscard]] Graph& graph() { return graph_; }
  /// Whether the plain views so far are the exact ones at these sizes.
  [[nodiscard]] bool assumptions_hold(std::span<const std::int64_t> symbols) const;

  /// `assumed` gets what the sizes must satisfy for the plain views to be the exact ones.
  NamedDescriptor finish(const std::vector<std::pair<std::string, Operand>>& outputs,
                         std::vector<Condition>* assumed = nullptr);

 private:
  Operand declare(const std::string& name, Node parameter, std::optional<Number> default_value);
  NodeId settled(Operand value) { return value.is_literal ? adopt(value.id, type_of(value)) : value.id; }
  NodeId adopt(NodeId literal, DType type, int depth = 0);
  NodeId adopt_constant(const Node& constant, DType type);
  /// For a literal that must first be computed in its own type, such as `N >> 1`.
  NodeId adopt_result(NodeId literal, DType type);
  /// Gives the literals among the operands from `first` on the type of the others. True where all are literals.
  bool meet(std::vector<Operand>& operands, std::size_t first, bool needs_floats);
  std::optional<Operand> fold(const Operation& row, const std::vector<Operand>& operands);
  std::optional<Operand> fold_sizes(Op op, const std::vector<Operand>& operands);
  /// Leaves the axis with one element.
  NodeId pick(NodeId value, std::size_t axis, const Size& index);
  /// Notes that `view` is right only where its `exact` extent is the unclamped one.
  void assume_unclamped(NodeId view, const Size& exact);
  [[nodiscard]] std::vector<Condition> assumed_for(const std::vector<NodeId>& values) const;

  Graph graph_;
  Names names_;
  Views views_;
  std::map<Origin, std::uint32_t> origins_;
  std::multimap<NodeId, Condition> assumed_;
  std::vector<Condition> always_assumed_;
  std::map<std::pair<NodeId, DType>, NodeId> adopted_;
};

}  // namespace fusion_cache::ir
