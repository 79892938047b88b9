#pragma once

#include "base/fail.hpp"
#include "ir/term.hpp"
#include "onnx/folder.hpp"
#include "onnx/reader.hpp"

namespace fusion_cache::onnx {

using Integers = std::vector<std::int64_t>;
using Terms = std::vector<ir::Term>;
using Assumptions = std::vector<ir::Condition>;

/// One node being lowered: its inputs and attributes, and the graph to write to.
class Call {
 public:
  Call(const Node& node, std::int64_t version, std::vector<std::optional<ir::Term>> inputs, ir::Graph& target,
       Folder& known, Assumptions& assumed)
      : opset(version), graph(target), folder(known), assumptions(assumed), node_(node), inputs_(std::move(inputs)) {}

  [[nodiscard]] const std::string& op() const { return node_.op; }
  [[nodiscard]] std::size_t input_count() const { return inputs_.size(); }
  [[nodiscard]] std::size_t output_count() const { return node_.outputs.size(); }
  [[nodiscard]] bool has(std::size_t input) const { return input < inputs_.size() && inputs_[input]; }
  [[nodiscard]] bool gives(std::size_t output) const {
    return output < output_count() && !node_.outputs[output].empty();
  }
  /// Refuses an input that has another number of axes.
  [[nodiscard]] ir::Term with_rank(std::size_t input, std::size_t rank) const;
  /// Throws `Unsupported` for any of these inputs.
  void refuse_inputs(const std::vector<std::size_t>& inputs) const;
  /// Refuses an input that is missing.
  ir::Term operator[](std::size_t input) const;

  [[nodiscard]] const Attribute* attribute(const std::string& name) const;
  /// Without `otherwise`, the attribute must be there.
  [[nodiscard]] std::int64_t integer(const std::string& name, std::optional<std::int64_t> otherwise = {}) const;
  [[nodiscard]] double real(const std::string& name, double otherwise) const;
  [[nodiscard]] std::string text(const std::string& name, const std::string& otherwise = "") const {
    return attribute(name) != nullptr ? attribute(name)->text : otherwise;
  }
  [[nodiscard]] bool flag(const std::string& name) const { return integer(name, 0) != 0; }
  /// Empty where the attribute is missing.
  [[nodiscard]] Integers list(const std::string& name) const { return integers(name, SIZE_MAX).value_or(Integers()); }
  /// An axis of the first input.
  [[nodiscard]] std::size_t axis(std::int64_t otherwise) const;

  // A list that was an attribute in early opsets and is an input in later ones. Nothing where it is neither.
  [[nodiscard]] std::optional<ir::Shape> sizes(const std::string& name, std::size_t input) const;
  [[nodiscard]] std::optional<Integers> integers(const std::string& name, std::size_t input) const;
  /// Empty where it is neither.
  [[nodiscard]] std::vector<double> reals(const std::string& name, std::size_t input) const;
  /// The value of an input with one element.
  [[nodiscard]] Folder::Element only_element(std::size_t input) const;

  /// Refuses a value that is given both as this attribute and as this input.
  void expect_one_of(const std::string& name, std::size_t input) const;
  /// The type that `stash_type` asks `type` to be computed in. Narrow floats are computed in f32 anyway.
  [[nodiscard]] DType stashed(DType type) const;

  /// The shape as if no slice were cut short, which becomes an assumption.
  [[nodiscard]] ir::Shape plain_shape(const ir::Term& x) const;

  [[nodiscard]] ir::Term term(ir::NodeId id) const { return {graph, id}; }
  [[nodiscard]] ir::Term arange(const ir::Size& count) const {
    return term(graph.add(ir::Op::Arange, {}, {}, {count}));
  }
  [[nodiscard]] ir::Term slice(const ir::Term& x, std::size_t axis, const std::optional<ir::Size>& start,
                               const std::optional<ir::Size>& stop, std::int64_t step = 1) const {
    return term(graph.slice(x.id(), axis, start, stop, step));
  }

  const std::int64_t opset;
  ir::Graph& graph;
  Folder& folder;
  Assumptions& assumptions;  ///< what the lowering takes for granted of the named dimensions

 private:
  const Node& node_;
  std::vector<std::optional<ir::Term>> inputs_;
};

/// Counted from the start. Refuses one that is out of range.
std::size_t axis_in(std::size_t rank, std::int64_t axis);
/// Each once, in ascending order.
Integers axes_in(std::size_t rank, const Integers& axes);
/// From `first` to the last.
Integers axes_from(std::size_t first, std::size_t rank);

template <class T>
T required(std::optional<T> value, std::string_view name) {
  if (!value) refuse("it needs '{}'", name);
  return std::move(*value);
}

/// Gives the node's outputs, or at least those that it names.
using Lowering = Terms (*)(const Call&);
using Operators = std::map<std::string, Lowering, std::less<>>;

Operators elementwise_operators();
Operators row_operators();
Operators view_operators();
Operators attention_operators();
Operators indexing_operators();
Operators quantised_operators();
Operators sampling_operators();
Operators window_operators();
/// All of them.
const Operators& operators();

}  // namespace fusion_cache::onnx
