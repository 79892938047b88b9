#include "codegen/tile/fragments.hpp"

#include "base/collections.hpp"
#include "codegen/emit/memory.hpp"
#include "codegen/isa/hopper.hpp"

namespace fusion_cache::codegen {
namespace {

ptx::Layout layout_of(const Slab& slab) { return slab.along_inner ? ptx::Layout::AsStored : ptx::Layout::Transposed; }

/// Declares the descriptor of a view, whose start on the outer axis is a multiple of 64.
std::string describe(KernelWriter& kernel, const SlabView& view) {
  const Slab& slab = view.slab;
  std::string address = view.address;
  if (view.outer != "0")
    address += fmt::format(" + {} * {}", grouped(view.outer),
                           (slab.along_inner ? slab.panel * 2 : slab.panel_bytes() / slab.panel));
  return kernel.let({DType::U64}, "matrix",
                    ptx::matrix_descriptor(address, slab.along_inner ? 16 : slab.panel_bytes()));
}

/// The descriptor of a later part of the slab. The hardware applies the swizzle to the address.
std::string moved(const std::string& descriptor, const Slab& slab, std::int64_t outer, std::int64_t depth) {
  const std::int64_t line = slab.along_inner ? outer : depth;
  const std::int64_t place = slab.along_inner ? depth : outer;
  const std::int64_t bytes = place / slab.panel * slab.panel_bytes() + (line * slab.panel + place % slab.panel) * 2;
  return bytes == 0 ? descriptor : fmt::format("{} + {}", descriptor, bytes / 16);
}

void pin(KernelWriter& kernel, const Fragments& sums) {
  sums.for_each(kernel, [&](const std::string& sum) { kernel.statement(ptx::pin_float(sum)); });
}

void pin(KernelWriter& kernel, const Words& words) {
  kernel.unroll("i", words.bands * words.steps * 4, [&](const std::string& i) {
    kernel.statement(ptx::pin_word(
        fmt::format("{0}[{1} / {2}][{1} / 4 % {3}][{1} % 4]", words.name, i, words.steps * 4, words.steps)));
  });
}

using LeftFactor = std::function<std::vector<std::string>(std::int64_t band, std::int64_t depth)>;

void start_group(KernelWriter& kernel, DType type, const Fragments& sums, const LeftFactor& left,
                 ptx::Layout left_layout, const SlabView& right, bool adds) {
  const std::string descriptor = describe(kernel, right);
  if (adds) pin(kernel, sums);
  kernel.statement(ptx::wgmma_fence());
  for (std::int64_t depth = 0; depth < right.slab.inner; depth += kFragment) {
    for (std::int64_t band = 0; band < sums.bands; ++band) {
      const auto sum = [&](std::int64_t i) { return fmt::format("{}[{}][{}]", sums.name, band, i); };
      kernel.statement(ptx::wgmma({.type = type,
                                   .sums = tabulated(sums.columns / 2, sum),
                                   .left = left(band, depth),
                                   .left_layout = left_layout,
                                   .right = moved(descriptor, right.slab, 0, depth),
                                   .right_layout = layout_of(right.slab),
                                   .adds = adds || depth > 0}));
    }
  }
  kernel.statement(ptx::wgmma_commit_group());
}

}  // namespace

Fragments Fragments::declare(KernelWriter& kernel, std::string_view stem, Place place, std::int64_t bands,
                             std::int64_t columns) {
  return {std::move(place), bands, columns,
          kernel.declare({DType::F32}, stem, fmt::format("[{}][{}]", bands, columns / 2))};
}

std::string Fragments::at(std::int64_t band, const std::string& eighth, std::int64_t half, std::int64_t which) const {
  return fmt::format("{}[{}][{} * 4 + {}]", name, band, grouped(eighth), half * 2 + which);
}

std::string Fragments::row(std::int64_t band, std::int64_t half) const {
  return fmt::format("{} + {} / 4 + {}", place.top, place.lane, band * place.band_step + half * 8);
}

std::string Fragments::column(const std::string& eighth) const {
  return fmt::format("{} + {} % 4 * 2 + {} * 8", place.left, place.lane, grouped(eighth));
}

void Fragments::for_each(KernelWriter& kernel, const std::function<void(const std::string&)>& body) const {
  for (std::int64_t band = 0; band < bands; ++band)
    kernel.unroll("i", columns / 2, [&](const std::string& i) { body(fmt::format("{}[{}][{}]", name, band, i)); });
}

void Fragments::clear(KernelWriter& kernel) const {
  for_each(kernel, [&](const std::string& sum) { kernel.line("{} = 0;", sum); });
}

Words Words::declare(KernelWriter& kernel, std::string_view stem, std::int64_t bands, std::int64_t steps) {
  return {kernel.declare({DType::U32}, stem, fmt::format("[{}][{}][4]", bands, steps)), bands, steps};
}

ptx::Registers<4> Words::at(const std::string& band, const std::string& step) const {
  const std::string array = fmt::format("{}[{}][{}]", name, band, step);
  return {array + "[0]", array + "[1]", array + "[2]", array + "[3]"};
}

void Words::pack(KernelWriter& kernel, const Fragments& sums, DType type) const {
  for (std::int64_t band = 0; band < bands; ++band) {
    kernel.unroll("i", steps * 4, [&](const std::string& i) {
      kernel.line("{0}[{1}][{2} / 4][{2} % 4] = {3}({4}[{1}][2 * {2}], {4}[{1}][2 * {2} + 1]);", name, band, i,
                  pack_function(kernel.functions(), type), sums.name);
    });
  }
}

void warp_product::read(KernelWriter& kernel, const SlabView& view, bool is_left, const std::string& lane,
                        const std::string& outer, const std::string& depth, const ptx::Registers<4>& registers) {
  // Each lane names a row of one of four 8 x 8 matrices.
  const std::string fast = lane + " / 8 % 2";
  const std::string slow = lane + " / 16";
  const std::string along = fmt::format("{} + {} + {} * 8", view.outer, outer, is_left ? fast : slow);
  const std::string deep = fmt::format("{} + {} * 8", depth, is_left ? slow : fast);
  const std::string line = kernel.let_word("line", "{} + {} % 8", view.slab.along_inner ? along : deep, lane);
  const std::string place = kernel.let_word("place", "{}", view.slab.along_inner ? deep : along);
  kernel.statement(
      ptx::ldmatrix_x4(registers, view.address + " + " + view.slab.offset(line, place, lane), layout_of(view.slab)));
}

void warp_product::multiply(KernelWriter& kernel, DType type, const Fragments& sums, std::int64_t band,
                            const std::string& sixteenth, const ptx::Registers<4>& left,
                            const ptx::Registers<4>& right) {
  for (const std::size_t side : {0U, 1U}) {
    const std::string eighth = fmt::format("2 * {} + {}", grouped(sixteenth), side);
    kernel.statement(ptx::mma_m16n8k16(type,
                                       {sums.at(band, eighth, 0, 0), sums.at(band, eighth, 0, 1),
                                        sums.at(band, eighth, 1, 0), sums.at(band, eighth, 1, 1)},
                                       left, {right.at(2 * side), right.at(2 * side + 1)}));
  }
}

void group_product::start(KernelWriter& kernel, DType type, const Fragments& sums, const SlabView& left,
                          const SlabView& right, bool adds) {
  const std::string descriptor = describe(kernel, left);
  const auto factor = [&](std::int64_t band, std::int64_t depth) {
    return std::vector{moved(descriptor, left.slab, band * ptx::kWgmmaRows, depth)};
  };
  start_group(kernel, type, sums, factor, layout_of(left.slab), right, adds);
}

void group_product::start(KernelWriter& kernel, DType type, const Fragments& sums, const Words& left,
                          const SlabView& right) {
  const auto factor = [&](std::int64_t band, std::int64_t depth) {
    const ptx::Registers<4> registers = left.at(std::to_string(band), std::to_string(depth / kFragment));
    return std::vector(registers.begin(), registers.end());
  };
  pin(kernel, left);
  start_group(kernel, type, sums, factor, ptx::Layout::AsStored, right, true);
}

void group_product::await(KernelWriter& kernel, std::int64_t still_in_flight, const Fragments* sums,
                          const Words* words) {
  kernel.statement(ptx::wgmma_wait_group(still_in_flight));
  if (sums != nullptr) pin(kernel, *sums);
  if (words != nullptr) pin(kernel, *words);
}

}  // namespace fusion_cache::codegen
