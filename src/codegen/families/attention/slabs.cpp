#include "codegen/families/attention/slabs.hpp"

#include "base/collections.hpp"
#include "codegen/tile/fragment_store.hpp"

namespace fusion_cache::codegen {
namespace {

Slab slab_of(const Matrix& matrix, std::int64_t outer, std::int64_t inner, bool is_for_wgmma) {
  outer = divide_up(outer, kFragment) * kFragment;
  inner = divide_up(inner, kFragment) * kFragment;
  return is_for_wgmma ? Slab{matrix.along_inner, outer, inner} : Slab::compact(matrix.along_inner, outer, inner);
}

Span whole(KernelWriter& kernel, const Axis& axis, std::int64_t padded) {
  return Span::on(kernel, axis.extent, "0", padded);
}

}  // namespace

AttentionSlabs::AttentionSlabs(const Attention& operands, const AttentionTiling& tiling, bool is_for_wgmma)
    : attention(operands),
      queries(slab_of(operands.queries, tiling.tile_m, operands.depth, is_for_wgmma)),
      keys(slab_of(operands.keys, tiling.tile_n, operands.depth, is_for_wgmma)),
      values(slab_of(operands.values, operands.columns, tiling.tile_n, is_for_wgmma)) {}

bool AttentionSlabs::is_asynchronous(const Attention& attention) {
  return std::ranges::all_of(
      std::array{&attention.queries, &attention.keys, &attention.values},
      [&](const Matrix* matrix) { return SlabLoader::is_asynchronous(attention.spec, *matrix); });
}

void AttentionSlabs::copy_queries(Emitter& emitter, const Copiers& copiers, const KeyBlocks& tile,
                                  const std::string& address) const {
  SlabLoader(emitter, attention.queries, queries, copiers)
      .copy(address, {tile.batch, tile.rows, whole(emitter.kernel(), attention.queries.inner, queries.inner)});
}

void AttentionSlabs::copy_keys(Emitter& emitter, const Copiers& copiers, const KeyBlocks& tile,
                               const std::string& cursor, const std::string& address) const {
  SlabLoader(emitter, attention.keys, keys, copiers)
      .copy(address, {tile.batch, tile.keys(cursor), whole(emitter.kernel(), attention.keys.inner, keys.inner)});
}

void AttentionSlabs::copy_values(Emitter& emitter, const Copiers& copiers, const KeyBlocks& tile,
                                 const std::string& cursor, const std::string& address) const {
  SlabLoader(emitter, attention.values, values, copiers)
      .copy(address, {tile.batch, whole(emitter.kernel(), attention.values.outer, values.outer), tile.keys(cursor)});
}

void store_rows(Emitter& emitter, const KeyBlocks& tile, OnlineSoftmax& softmax, const Fragments& sums,
                const std::string& staging) {
  KernelWriter& kernel = emitter.kernel();
  softmax.finish([&](const std::string& row, const std::string& peak, const std::string& total) {
    if (!tile.part.empty()) store_row_state(kernel, tile, row, peak, total, sums.place.lane + " % 4 == 0");
  });
  if (tile.part.empty()) softmax.normalise();
  store_fragments(emitter, sums, epilogue_of(kernel, tile, sums.columns), staging);
}

}  // namespace fusion_cache::codegen
