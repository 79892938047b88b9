#include "runtime/pieces.hpp"

#include <bit>

#include "base/collections.hpp"
#include "definition/regions.hpp"
#include "plan/nest.hpp"

namespace fusion_cache::runtime {
namespace {

/// The most lanes that a vector has.
constexpr std::int64_t kShortAxis = 16;
/// Each split doubles the kernels.
constexpr std::size_t kMostSplits = 3;

/// The lengths by which the families choose vectors and tiles.
ir::Shape shaping_extents(const ir::Descriptor& kernel) {
  const plan::Domain domain = plan::Domain::of(kernel);
  if (domain.kind != plan::Domain::Kind::Map) return {domain.keys, domain.columns, domain.depth, domain.rows};
  const ir::Shape& shape = kernel.output(0).shape;
  return shape.empty() ? shape : ir::Shape{shape.back()};
}

std::optional<Piece> narrowed(const definition::Definition& kernel, plan::Variant variant, std::size_t dimension,
                              plan::Range range) {
  if (range.is_exact() && range.low % range.multiple == 0) range.multiple = 1;
  variant.dimensions[dimension] = range;
  std::optional<std::vector<std::int64_t>> sizes = typical_sizes(kernel, variant);
  return sizes ? std::optional(Piece{std::move(variant), std::move(*sizes)}) : std::nullopt;
}

/// Up to and including `last`, and after it. Either may be missing where no sizes are found for it.
std::vector<Piece> halves(const definition::Definition& kernel, const plan::Variant& variant, std::size_t dimension,
                          std::int64_t last) {
  const auto [low, high, multiple] = variant.dimensions[dimension];
  std::vector<Piece> pieces;
  for (const plan::Range half : {plan::Range{low, last, multiple}, plan::Range{last + 1, high, multiple}}) {
    if (auto piece = narrowed(kernel, variant, dimension, half)) pieces.push_back(std::move(*piece));
  }
  return pieces;
}

int doublings_in(const plan::Range& range) {
  const auto bits = [](std::int64_t size) { return std::bit_width(static_cast<std::uint64_t>(size - 1)); };
  return range.is_exact() ? 0 : static_cast<int>(bits(range.high) - bits(range.low));
}

}  // namespace

std::vector<Piece> first_pieces(const definition::Definition& kernel, const Piece& whole,
                                const program::Target& target) {
  if (!whole.variant.is_region()) return {whole};
  std::vector<Piece> pieces{{whole.variant, typical_sizes(kernel, whole.variant).value_or(whole.sizes)}};
  std::vector<std::uint32_t> shaping;
  for (const ir::Size& extent : shaping_extents(kernel.fusion()->descriptor)) {
    for (const std::uint32_t dimension : extent.symbols()) {
      const plan::Range& range = whole.variant.dimensions[dimension];
      const bool is_split = whole.variant.least(extent) < kShortAxis && range.high > kShortAxis;
      if (range.low > kShortAxis || !is_split || contains(shaping, dimension) || shaping.size() == kMostSplits)
        continue;
      shaping.push_back(dimension);
      std::vector<Piece> finer;
      for (const Piece& piece : pieces) {
        const std::vector<Piece> both = halves(kernel, piece.variant, dimension, kShortAxis);
        append(finer, both.size() == 2 ? both : std::vector{piece});
      }
      pieces = std::move(finer);
    }
  }
  if (target.has_unaligned_vectors() || whole.variant.is_general()) return pieces;
  // One more piece, for long rows that are all whole vectors.
  Piece aligned = pieces.back();
  for (std::size_t i = 0; i < aligned.sizes.size(); ++i) {
    const plan::Range range = aligned.variant.dimensions[i];
    if (range.low <= kShortAxis || plan::Domain::of(kernel.fusion()->descriptor).keys != 1) continue;
    aligned = narrowed(kernel, aligned.variant, i, {range.low, range.high, kernel.classifier().useful_multiple(i)})
                  .value_or(aligned);
  }
  if (aligned.variant != pieces.back().variant) pieces.insert(pieces.begin(), aligned);
  return pieces;
}

std::vector<Piece> narrower_pieces(const build::Problem& problem) {
  const plan::Variant& variant = problem.identity().variant;
  if (!variant.is_region()) return {};
  const plan::Domain domain = plan::Domain::of(problem.definition().fusion()->descriptor);
  const std::vector<std::uint32_t> used =
      (domain.batches + domain.rows + domain.columns + domain.depth + domain.keys).symbols();
  const auto doublings = [&](std::uint32_t dimension) { return doublings_in(variant.dimensions[dimension]); };
  const auto widest = std::ranges::max_element(used, {}, doublings);
  if (widest == used.end() || doublings(*widest) == 0) return {};
  std::vector<Piece> pieces =
      halves(problem.definition(), variant, *widest, variant.dimensions[*widest].high >> (doublings(*widest) + 1) / 2);
  std::erase_if(pieces, [&](const Piece& piece) { return piece.sizes == problem.identity().sizes; });
  return pieces;
}

}  // namespace fusion_cache::runtime
