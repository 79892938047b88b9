#pragma once

#include <set>

#include "definition/definition.hpp"
#include "store/store.hpp"

namespace fusion_cache::runtime {

/// A fusion at some sizes, in one layout. Its variant is the bucket of those sizes, or a region around them.
struct Case {
  definition::SharedDefinition definition;
  std::vector<std::int64_t> sizes;
  plan::Variant variant;

  static Case of(definition::SharedDefinition definition, std::vector<std::int64_t> sizes, bool dense = true);
  /// The same with these layouts, for each tensor.
  [[nodiscard]] Case laid_out(std::span<const plan::Layout> layouts) const;
  /// The same for any slices of larger tensors whose rows are whole aligned vectors, and any layout of the rest.
  [[nodiscard]] Case pitched() const;
  /// The same for a fusion with appends, whose tensors then have room to grow. Its integer inputs, such as positions,
  /// may lie anyhow, and the rest is dense.
  [[nodiscard]] Case with_room() const;
  /// "T=128", or "T=17..128" for a region.
  [[nodiscard]] std::string describe_sizes() const;
  /// "gelu T=128".
  [[nodiscard]] std::string label() const;
  // Each stores the definition and the request.
  void record_launch(store::Store& store) const;
  void record_listed(store::Store& store) const;
  void record_warm(store::Store& store) const;
};

std::set<Hash> ids_of(const std::vector<Case>& cases);

/// What a warm of the line has to build.
std::vector<Case> cases_covering(const definition::SharedDefinition& definition, const definition::WarmLine& line);

/// The layout of a slice of a larger tensor.
plan::Layout sliced_layout(const ir::TensorType& tensor);

/// Orders the variants that can serve a case.
class Preference {
 public:
  /// The lesser is the better.
  struct Rank {
    std::size_t looseness;  ///< 0 for layouts that are as fast as the case's own
    bool is_untuned;
    double width;

    auto operator<=>(const Rank&) const = default;
  };

  explicit Preference(const Case& wanted);
  /// Nothing where a plan for the variant would be wrong for the case.
  [[nodiscard]] std::optional<Rank> rank(const plan::Variant& stored, bool is_tuned) const;

 private:
  std::vector<plan::Range> ranges_;
  bool is_planned_apart_;
  std::vector<std::pair<plan::Variant, std::size_t>> layouts_;  // each with its looseness
};

}  // namespace fusion_cache::runtime
