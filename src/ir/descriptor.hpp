#pragma once

#include <string>
#include <vector>

#include "base/hash.hpp"
#include "ir/operation.hpp"
#include "ir/shape.hpp"

namespace fusion_cache::ir {

using NodeId = std::uint32_t;

inline constexpr std::size_t kMaxNodes = 200'000;
inline constexpr std::size_t kMaxSymbols = 64;

/// One value of a fusion. What `integers` and `sizes` hold:
///
///   Tensor     {position}; its shape       Slice                 {axis, step, has start, has stop}; {start, stop}
///   Scalar     {position}                  Transpose             the order of the axes
///   Constant   {the bits of its Number}    Reshape, BroadcastTo  -; the new shape
///   SizeValue  -; {the size}               Concat, Take          {axis}
///   Arange     -; {the count}              reductions, softmax   {keepdims, axes in ascending order...}
///   TakeAlong, running totals  {axis}      ArgSort               {axis, descending}
///   Unfold     {axis, size, stride, dilation}; {padding before, padding after}. Its second operand fills the padding.
///   Conv       {groups, then each spatial axis's stride and dilation}; each one's padding before and after
///   Scatter    {axis, the elementwise operation that joins an element and an update, or 0 to replace it}
///   Fold       {the elementwise operation that joins two terms, the most terms}
///   Attend     {its `Weighing`, the most heads that may count as further rows}
struct Node {
  Op op{};
  DType type{};  ///< given for a source and a cast, otherwise inferred
  std::vector<NodeId> operands = {};
  std::vector<std::int64_t> integers = {};
  std::vector<Size> sizes = {};

  // Inferred, and so not stored.
  Shape shape = {};
  bool is_host_scalar = false;  ///< made only of run-time scalars, constants and sizes
  std::uint32_t origin = 0;     ///< for a profile: its place among `NamedDescriptor::origins` from 1, or 0

  [[nodiscard]] Number constant() const { return {integers.at(0)}; }
  [[nodiscard]] std::size_t axis() const { return static_cast<std::size_t>(integers.at(0)); }
  [[nodiscard]] bool keepdims() const { return integers.at(0) != 0; }
  [[nodiscard]] bool reduces(std::size_t axis) const;
  [[nodiscard]] bool is_parameter() const { return op == Op::Tensor || op == Op::Scalar; }

  static void fields(auto& self, auto& archive) {
    archive(self.op, self.type, self.operands, self.integers, self.sizes);
  }
};

/// What the sizes must satisfy at launch, where the types alone cannot show it.
struct Condition {
  enum class Kind : std::uint8_t { Equal, AtMost };
  Kind kind;
  Size left;
  Size right;
  Op source;

  [[nodiscard]] bool holds(std::span<const std::int64_t> symbols) const;
  bool operator==(const Condition&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.kind, self.left, self.right, self.source); }
};

/// A fusion in canonical form: its parameters in order, then each live value once, in the order in which a depth-first
/// walk from the outputs finishes them. Names are no part of it.
struct Descriptor {
  std::uint32_t symbol_count = 0;
  std::uint32_t parameter_count = 0;
  std::vector<Node> nodes;
  std::vector<NodeId> outputs;
  std::vector<Condition> conditions;  ///< inferred

  [[nodiscard]] const Node& operand(const Node& node, std::size_t which = 0) const {
    return nodes[node.operands[which]];
  }
  [[nodiscard]] const Node& output(std::size_t which) const { return nodes[outputs[which]]; }

  [[nodiscard]] std::string encoded() const;
  /// Refuses all bytes but the encoding of a valid, canonical descriptor.
  static Descriptor decoded(std::string_view bytes);
  [[nodiscard]] Hash id() const { return Hash::of(encoded()); }
};

}  // namespace fusion_cache::ir
