#pragma once

#include <functional>
#include <unordered_map>

#include <array>
#include "ir/descriptor.hpp"
#include "reference/estimate.hpp"

namespace fusion_cache::reference {

/// The judge of every kernel: computes elements of a descriptor on demand, straight from each operation's definition,
/// so that sampling a huge tensor costs only what the samples depend on.
class Evaluator {
 public:
  /// Gives the element of a parameter, by the parameter's position and the element's row-major index.
  using Arguments = std::function<ir::Number(std::size_t, std::int64_t)>;

  /// The descriptor must outlive the evaluator.
  Evaluator(const ir::Descriptor& descriptor, std::vector<std::int64_t> sizes, Arguments arguments);
  /// `bytes` has the elements of each parameter in row-major order, and must outlive the evaluator too. A tensor with
  /// more elements repeats them.
  Evaluator(const ir::Descriptor& descriptor, std::vector<std::int64_t> sizes, std::vector<std::string_view> bytes);

  Estimate output(std::size_t which, std::int64_t index);
  /// Every element of every output. Unlike `output`, this does not recurse, however deep the descriptor is.
  std::vector<std::vector<Estimate>> all_outputs();
  /// The elements computed so far, as a measure of the time spent.
  [[nodiscard]] std::int64_t work() const { return work_; }

 private:
  using Extents = std::vector<std::int64_t>;

  /// The elements `first + offset(i)` of an operand, for i below `count`, that make up one row of a reduction.
  struct Row {
    ir::NodeId operand;
    std::int64_t first;
    std::int64_t count;
    Extents extents;
    Extents strides;
  };

  /// A row's centre (its mean or maximum) and spread (a variance or a sum of exponentials).
  struct Statistics {
    Estimate centre;
    Estimate spread;
  };

  /// The elements of a product's operand along the inner axis.
  using Line = std::vector<Estimate>;

  struct State {
    Extents shape;
    std::int64_t count = 1;
    bool is_shared = false;
    std::vector<Estimate> all;
    std::vector<std::pair<std::int64_t, Estimate>> recent;  // direct-mapped by index
    std::unordered_map<std::int64_t, Estimate> reduced;
    std::unordered_map<std::int64_t, Statistics> rows;
    std::array<bool, 2> rounds_freely = {};  // a factor of a product, which fused attention rounds at another scale
    std::array<std::unordered_map<std::int64_t, Line>, 2> lines;  // of each factor, by their first elements
  };

  Estimate at(ir::NodeId id, std::int64_t index);
  Estimate broadcast_at(ir::NodeId id, const Extents& shape, std::int64_t index);
  Estimate compute(ir::NodeId id, std::int64_t index);
  Estimate source(const ir::Node& node, std::int64_t index);
  Estimate view(ir::NodeId id, std::int64_t index);
  Estimate fold(ir::NodeId id, std::int64_t index);

  // Defined in evaluator_indexing.cpp.
  Estimate picked(ir::NodeId table, std::size_t axis, const Estimate& chosen, DType index_type,
                  const std::function<std::int64_t(std::int64_t)>& element);
  Estimate take_along(ir::NodeId id, std::int64_t index);
  Estimate unfold(ir::NodeId id, std::int64_t index);
  Estimate along_axis(ir::NodeId id, std::int64_t index);
  void scatter_into(std::vector<Estimate>& line, ir::NodeId id, std::int64_t index);

  // Defined in evaluator_products.cpp.
  void note_attention();
  Estimate product(ir::NodeId id, std::int64_t index);
  Estimate convolution(ir::NodeId id, std::int64_t index);
  /// An element of an operand, as a product takes it.
  Estimate factor(ir::NodeId id, std::size_t which, std::int64_t position);
  const Line& line(ir::NodeId id, std::size_t which, std::int64_t first, std::int64_t step);

  // Defined in evaluator_rows.cpp.
  [[nodiscard]] Row row_of(const ir::Node& node, std::int64_t index, bool index_is_of_operand) const;
  Estimate at(const Row& row, std::int64_t position);
  Estimate reduction(ir::NodeId id, std::int64_t index);
  Estimate extreme(const Row& row, bool greatest, bool wants_position);
  Estimate mean(const Row& row, const std::function<Estimate(const Estimate&)>& term);
  Statistics statistics(ir::NodeId id, const Row& row);
  Estimate row_function(ir::NodeId id, std::int64_t index);

  const ir::Descriptor& descriptor_;
  std::vector<std::int64_t> sizes_;
  Arguments arguments_;
  std::vector<State> states_;
  std::int64_t work_ = 0;
  std::size_t kept_in_lines_ = 0;
};

std::int64_t product_of(std::span<const std::int64_t> extents);

/// The index into a tensor of shape `from` that broadcasting to `to` reads at `index`.
std::int64_t broadcast_index(std::span<const std::int64_t> from, std::span<const std::int64_t> to, std::int64_t index);

}  // namespace fusion_cache::reference
