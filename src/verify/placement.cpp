#include "verify/placement.hpp"

#include <algorithm>
#include <numeric>

#include "ir/number.hpp"

namespace fusion_cache::verify {

Placement Placement::of(std::vector<std::int64_t> shape, DType type, Layout layout, std::size_t number) {
  const auto turn = static_cast<std::int64_t>(number % 5);
  Placement place{std::move(shape)};
  place.is_contiguous = layout != Layout::Pitched && layout != Layout::Padded && layout != Layout::Scattered;
  switch (layout) {
    case Layout::Plain: break;
    case Layout::Pitched:
    case Layout::Aligned: place.begin = 512 * (1 + turn) / ir::bytes_of(type); break;
    case Layout::Word: place.begin = 16 * (1 + 2 * turn) / ir::bytes_of(type); break;
    default: place.begin = 3 + 2 * turn;
  }
  place.offset = place.begin;

  const bool is_scattered = layout == Layout::Scattered;
  std::vector<std::size_t> inner_first(place.shape.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  if (is_scattered && inner_first.size() > 1 && number % 3 == 1) std::swap(inner_first[0], inner_first[1]);
  place.strides.resize(place.shape.size());
  std::int64_t stride = is_scattered ? 2 + turn % 2 : 1;
  std::int64_t last = 0;
  for (const std::size_t axis : inner_first) {
    const std::int64_t steps = std::max<std::int64_t>(place.shape[axis] - 1, 0);
    const bool is_reversed = is_scattered && (axis + number) % 3 == 2;
    place.strides[axis] = is_reversed ? -stride : stride;
    place.offset += is_reversed ? stride * steps : 0;
    last += stride * steps;
    stride = stride * (steps + 1) + (place.is_contiguous ? 0 : 1 + turn % 3);
    if (const std::int64_t step = 32 / ir::bytes_of(type); layout == Layout::Pitched)
      stride = (stride / step + turn + 1) * step;
  }
  place.end = place.begin + (place.count() > 0 ? last + 1 : 0);
  return place;
}

std::int64_t Placement::count() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::int64_t Placement::position_of(std::int64_t index) const {
  if (is_contiguous) return offset + index;
  std::int64_t position = offset;
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    position += index % shape[axis] * strides[axis];
  return position;
}

}  // namespace fusion_cache::verify
