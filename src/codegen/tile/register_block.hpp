#pragma once

// Products on any GPU: slabs of both factors in local memory, and a block of sums in each work-item's registers.

#include "codegen/tile/epilogue.hpp"

namespace fusion_cache::codegen {

/// A work-item's rows and columns come in runs of this many.
inline constexpr std::int64_t kRun = 4;

/// The bytes of a slab in local memory, with its padding.
std::int64_t padded_slab_bytes(std::int64_t outer, std::int64_t inner, DType type);
/// Declares `count` such slabs, as `name[slab][inner][run of the outer axis]`.
std::string declare_slabs(KernelWriter& kernel, std::string_view stem, DType type, std::int64_t count,
                          std::int64_t outer, std::int64_t inner);

/// Where a work-item stands in its group.
struct ItemGrid {
  /// Declares the work-item's place. The counts are powers of two, and there are at least 32 work-items.
  ItemGrid(KernelWriter& kernel, std::int64_t count_down, std::int64_t count_across);
  [[nodiscard]] std::int64_t size() const { return items_down * items_across; }

  std::int64_t items_down;
  std::int64_t items_across;
  std::string item;
  std::string down;
  std::string across;
};

/// Moves a matrix's slabs from global memory to registers, and later from there to one of two slabs in local memory.
class StagedLoader {
 public:
  /// A slab's lengths are powers of two.
  StagedLoader(Emitter& emitter, std::string_view stem, Matrix matrix, const ItemGrid& items, std::int64_t outer,
               std::int64_t inner);

  void fetch(const Window& window);
  void deposit(const std::string& which);
  [[nodiscard]] std::string slab(const std::string& which) const { return slabs_ + "[" + which + "]"; }

 private:
  void for_each_piece(
      const std::function<void(const std::string& next, const std::string& outer, const std::string& inner)>& body);

  Emitter& emitter_;
  KernelWriter& kernel_;
  Matrix matrix_;
  ItemGrid items_;
  std::int64_t elements_;
  std::int64_t line_;
  Vector type_;
  std::int64_t steps_;
  std::string slabs_;
  std::string next_;
};

/// The loop over the slabs of an inner axis, which fetches the next while `multiply` works on the last. It ends with a
/// barrier. `fetch` is given where a slab starts, and `multiply` also which of the loaders' two it is in.
void loop_over_slabs(KernelWriter& kernel, const Span& inner, std::int64_t length,
                     const std::vector<StagedLoader*>& loaders,
                     const std::function<void(const std::string& first)>& fetch,
                     const std::function<void(const std::string& first, const std::string& which)>& multiply);

/// A work-item's sums.
class RegisterBlock {
 public:
  /// Declares them, as zeros.
  RegisterBlock(KernelWriter& kernel, std::string_view stem, DType type, ItemGrid items, std::int64_t rows,
                std::int64_t columns);

  void clear();
  /// Adds the product of two slabs.
  void multiply(const std::string& left, const std::string& right, std::int64_t depth);
  /// Writes `body` for each run of sums, with its row of the block and its first column in the tile.
  void for_each_run(
      const std::function<void(const std::string& i, const std::string& column, const std::string& sums)>& body);
  /// Where row `i` of the block is in the tile.
  [[nodiscard]] std::string row(const std::string& i) const;
  void store(Emitter& emitter, const Epilogue& epilogue);

 private:
  KernelWriter& kernel_;
  ItemGrid items_;
  Vector run_;
  std::int64_t rows_;
  std::int64_t runs_;
  std::string name_;
};

}  // namespace fusion_cache::codegen
