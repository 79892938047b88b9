#include "plan/convolution.hpp"

#include <utility>

#include "plan/variant.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Op;
using ir::Shape;
using ir::Size;
using ir::Term;

/// As [batch, positions..., channels, taps], with the taps of all axes in one.
Term windows_of(Term image, const ir::Slidings& slidings) {
  const std::size_t rank = image.rank();
  for (std::size_t axis = 1; const ir::Sliding& sliding : slidings) {
    if (sliding.size > 1 || sliding.stride > 1 || sliding.before != 0 || sliding.after != 0)
      image = unfold(image, axis, sliding, image.constant(0));
    ++axis;
  }
  Shape shape = part_of(image.shape(), 0, rank);
  shape.push_back(element_count(part_of(image.shape(), rank, image.rank())));
  return image.reshaped(shape);
}

/// Moves the padding from the slidings into the image.
Term with_border(Term image, ir::Slidings& slidings) {
  for (std::size_t axis = 1; ir::Sliding & sliding : slidings) {
    if (sliding.before.is_never_negative() && sliding.after.is_never_negative())
      image = pad(image, axis, std::exchange(sliding.before, 0), std::exchange(sliding.after, 0), image.constant(0));
    ++axis;
  }
  return image;
}

}  // namespace

Term convolve(Term image, Term weights, ir::Slidings slidings, std::int64_t groups, const Weights& known) {
  const DType type = image.type();
  const std::size_t channels = image.rank() - 1;
  const Size out = weights.extent(0);
  const Size each = out.divided_exactly(groups).value();
  const Size taps = element_count(part_of(weights.shape(), 2, weights.rank()));
  image = image.rounded();
  // A colour image's three channels are padded with zeros, so that a pixel is one aligned access.
  if (const Size in = weights.extent(1); groups == 1 && taps != 1 && in.is_constant()) {
    const std::int64_t chunk = std::min<std::int64_t>(8, kAlignedBytes / ir::bytes_of(type));
    const std::int64_t missing = (chunk - in.constant() % chunk) % chunk;
    // That copy takes in the border too, since a CPU spends longer on testing for it than on packing such a pixel.
    if (missing > 0 && known.vector_bytes > 0) image = with_border(image, slidings);
    if (missing > 0) image = pad(image, channels, 0, missing, image.constant(0)).view(Op::Stored, {});
    weights = pad(weights, 1, 0, missing, weights.constant(0));
  }
  const Size in = weights.extent(1);
  const Term windows = windows_of(image, slidings);
  Shape shape = part_of(windows.shape(), 0, channels);
  const Size pixels = element_count(shape);
  shape.push_back(out);

  if (groups > 1 && in == 1) {
    const Term by_tap = packed(weights.reshaped({out, taps}).transposed({1, 0}), known);
    Shape apart = windows.shape();
    apart.insert(apart.end() - 1, 1);
    const Term terms = windows.reshaped(apart) * by_tap.transposed({1, 0}).reshaped({groups, each, taps});
    return over_taps(Op::Sum, terms, 1).as(type).reshaped(shape);
  }
  const auto matrices = [&](const Term& x, const Size& rows, const Size& columns) {
    return x.reshaped(groups == 1 ? Shape{rows, columns} : Shape{groups, rows, columns});
  };
  const Term left = windows.reshaped({pixels, groups, in, taps}).transposed({1, 0, 3, 2});
  const Term right = weights.reshaped({groups, each, in, taps}).transposed({0, 3, 2, 1});
  const Term product = f("@", matrices(left, pixels, taps * in), packed(matrices(right, taps * in, each), known));
  return (groups == 1 ? product : product.transposed({1, 0, 2})).reshaped(shape);
}

}  // namespace fusion_cache::plan
