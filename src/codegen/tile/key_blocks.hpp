#pragma once

// How groups share an attention, and the walk of each over its keys.

#include "codegen/tile/intervals.hpp"
#include "codegen/tile/matrix.hpp"
#include "codegen/tile/scores.hpp"

namespace fusion_cache::codegen {

/// The part of a configuration that says how groups share an attention.
struct AttentionTiling {
  std::int64_t tile_m = 1;  ///< the queries for a group
  std::int64_t tile_n = 1;  ///< the keys in a block
  std::int64_t parts = 1;   ///< pieces of the keys that different groups take

  static void keys(auto& self, const auto& visit) {
    visit("tile_m", self.tile_m);
    visit("tile_n", self.tile_n);
    visit("parts", self.parts);
  }

  /// Of all batches and parts.
  [[nodiscard]] ir::Size tiles(const plan::Domain& domain) const {
    return domain.batches * ceil_divide(domain.rows, tile_m) * parts;
  }
};

/// One piece of an attention's work: a tile of queries, and the blocks of keys that it meets. Blocks that the masks
/// hide are skipped.
class KeyBlocks {
 public:
  /// Under a causal mask, later rows have more work.
  enum class Order : std::uint8_t {
    LastRowsFirst,
    FromBothEnds,  ///< so that each two neighbouring tiles have about the same
  };

  /// Declares where the tile with this number lies.
  KeyBlocks(Emitter& emitter, const Scores& scores, const AttentionTiling& tiling, const std::string& number,
            Order order = Order::LastRowsFirst);

  /// Writes `walk`, which goes over the blocks from a fresh start, and gives one of the work-item's lowest peaks. Where
  /// hidden scores then turn out to count, it runs again and skips nothing. `any` gives whether a condition holds
  /// anywhere in the group.
  void sweep(const std::function<std::string()>& walk, const std::function<std::string(const std::string&)>& any);

  /// Declares a cursor at the first block. There always is one, even if all are hidden.
  std::string start();
  /// Whether or not it is hidden.
  [[nodiscard]] const std::string& first_block() const { return first_; }
  void advance(const std::string& cursor);
  [[nodiscard]] std::string is_inside(const std::string& cursor) const { return cursor + " < " + end_; }
  /// Writes `body` for each block, with its cursor.
  void for_each(const std::function<void(const std::string& cursor)>& body);
  [[nodiscard]] Span keys(const std::string& cursor) const;
  /// Writes `body` for a block that is whole and that the masks leave alone, and for one that is not.
  void clear_or_not(const std::string& cursor, const std::function<void(bool is_clear)>& body);

  Site batch;
  Span rows;
  std::string part;  ///< empty where the keys are not split

 private:
  /// Over the blocks from `first` to before `end`: `always` where the masks hide nothing, and `never` where they hide
  /// all.
  Verdict shown(const std::string& first, const std::string& end);
  void skip_hidden(const std::string& cursor);

  Emitter& emitter_;
  KernelWriter& kernel_;
  const Scores& scores_;
  std::int64_t tile_n_;
  Positions row_range_;
  std::string first_ = "0";
  bool may_be_idle_ = false;  // a part may have no block
  std::string end_;
  std::string skips_;  // false in a second sweep; empty where there is none
};

/// An `any` for a group whose work-items all reach it.
std::string any_in_group(KernelWriter& kernel, const std::string& condition);

}  // namespace fusion_cache::codegen
