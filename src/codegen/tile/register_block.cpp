#include "codegen/tile/register_block.hpp"

#include "base/collections.hpp"

namespace fusion_cache::codegen {
namespace {

/// Spreads a slab's transposing stores over the banks, and keeps runs aligned.
constexpr std::int64_t kSlabPadding = 4;

}  // namespace

std::int64_t padded_slab_bytes(std::int64_t outer, std::int64_t inner, DType type) {
  return (outer + kSlabPadding) * inner * ir::bytes_of(type);
}

std::string declare_slabs(KernelWriter& kernel, std::string_view stem, DType type, std::int64_t count,
                          std::int64_t outer, std::int64_t inner) {
  std::string name = kernel.fresh(stem);
  kernel.declare_local(
      fmt::format("{} {}[{}][{}][{}]", Vector{type, kRun}.name(), name, count, inner, (outer + kSlabPadding) / kRun));
  return name;
}

ItemGrid::ItemGrid(KernelWriter& kernel, std::int64_t count_down, std::int64_t count_across)
    : items_down(count_down), items_across(count_across), item(kernel.let_index("item", "get_local_id(0)")) {
  // A warp covers 8 by 4 blocks, so that its reads of a slab do not conflict.
  const std::int64_t warp_across = std::min(items_across, 32 / std::min<std::int64_t>(items_down, 4));
  const std::int64_t warps_across = items_across / warp_across;
  across = kernel.let({DType::I32}, "across",
                      fmt::format("{0} % {1} + {0} / 32 % {2} * {1}", item, warp_across, warps_across));
  down = kernel.let(
      {DType::I32}, "down",
      fmt::format("{0} % 32 / {1} + {0} / 32 / {2} * {3}", item, warp_across, warps_across, 32 / warp_across));
}

StagedLoader::StagedLoader(Emitter& emitter, std::string_view stem, Matrix matrix, const ItemGrid& items,
                           std::int64_t outer, std::int64_t inner)
    : emitter_(emitter),
      kernel_(emitter.kernel()),
      matrix_(std::move(matrix)),
      items_(items),
      elements_(outer * inner),
      line_(matrix_.along_inner ? inner : outer),
      type_{ir::arithmetic_type(matrix_.type(kernel_.spec())),
            matrix_.run(kernel_.spec(), std::clamp<std::int64_t>(elements_ / items.size(), 1, kRun))},
      steps_(divide_up(elements_, items.size() * type_.width)),
      slabs_(declare_slabs(kernel_, fmt::format("{}_slabs", stem), type_.type, 2, outer, inner)),
      next_(kernel_.declare(type_, fmt::format("{}_next", stem), fmt::format("[{}]", steps_))) {}

/// The offsets are written so that the steps differ by constants.
void StagedLoader::for_each_piece(
    const std::function<void(const std::string&, const std::string&, const std::string&)>& body) {
  kernel_.unroll("step", steps_, [&](const std::string& step) {
    const std::int64_t group = items_.size();
    const std::int64_t per_line = line_ / type_.width;
    const std::string item = elements_ < group ? fmt::format("{} % {}", items_.item, elements_) : items_.item;
    const std::string piece = group >= per_line ? fmt::format("{} % {}", item, per_line)
                                                : fmt::format("({} + {} * {} % {})", item, step, group, per_line);
    const std::string place = kernel_.let_index("place", "{} * {}", piece, type_.width);
    const std::string line = kernel_.let_index("line", "{0} / {1} + {2} * {3} / {1}", item, per_line, step, group);
    body(fmt::format("{}[{}]", next_, step), matrix_.along_inner ? line : place, matrix_.along_inner ? place : line);
  });
}

void StagedLoader::fetch(const Window& window) {
  for_each_piece([&](const std::string& next, const std::string& outer, const std::string& inner) {
    kernel_.line("{} = {};", next, matrix_.read(emitter_, window, outer, inner, type_.width));
  });
}

void StagedLoader::deposit(const std::string& which) {
  for_each_piece([&](const std::string& next, const std::string& outer, const std::string& inner) {
    const auto once =
        kernel_.only_if({elements_ < items_.size() ? fmt::format("{} < {}", items_.item, elements_) : ""});
    const Vector stored{type_.type, matrix_.along_inner ? 1 : type_.width};
    for (std::int64_t lane = 0; lane < type_.width; lane += stored.width) {
      kernel_.line("((local {}*){}[{} + {}])[{}{}] = {};", stored.name(), slab(which), inner, lane, outer,
                   stored.width > 1 ? fmt::format(" / {}", stored.width) : "",
                   matrix_.along_inner ? type_.lane(next, lane) : next);
    }
  });
}

void loop_over_slabs(KernelWriter& kernel, const Span& inner, std::int64_t length,
                     const std::vector<StagedLoader*>& loaders, const std::function<void(const std::string&)>& fetch,
                     const std::function<void(const std::string&, const std::string&)>& multiply) {
  fetch(inner.first);
  for (StagedLoader* loader : loaders) loader->deposit("0");
  kernel.barrier();
  const std::string which = kernel.declare({DType::I32}, "slab", " = 0");
  const std::string first = kernel.fresh("depth");
  const auto slabs = kernel.rolled("for ({0} {1} = {2}; {1} < {3}; {1} += {4}, {5} ^= 1)", kernel.index_type(), first,
                                   inner.first, inner.end, length, which);
  kernel.line("// The last round fetches its own slab again, which is cheaper than a branch.");
  fetch(kernel.let_index("ahead", "{0} + {1} < {2} ? {0} + {1} : {0}", first, length, inner.end));
  multiply(first, which);
  for (StagedLoader* loader : loaders) loader->deposit(which + " ^ 1");
  kernel.barrier();
}

RegisterBlock::RegisterBlock(KernelWriter& kernel, std::string_view stem, DType type, ItemGrid items, std::int64_t rows,
                             std::int64_t columns)
    : kernel_(kernel),
      items_(std::move(items)),
      run_{type, kRun},
      rows_(rows),
      runs_(columns / kRun),
      name_(kernel.declare(run_, stem, fmt::format("[{}][{}] = {{{{({})(0)}}}}", rows_, runs_, run_.name()))) {}

void RegisterBlock::clear() {
  for_each_run([&](const std::string&, const std::string&, const std::string& sums) { kernel_.line("{} = 0;", sums); });
}

void RegisterBlock::multiply(const std::string& left, const std::string& right, std::int64_t depth) {
  kernel_.unroll("k", depth, [&](const std::string& k) {
    const auto read = [&](const std::string& slab, std::int64_t runs, const std::string& item, std::int64_t items) {
      std::string name = kernel_.declare(run_, "factor", fmt::format("[{}]", runs));
      kernel_.unroll("i", runs, [&](const std::string& i) {
        kernel_.line("{0}[{1}] = {2}[{3}][{4} + {1} * {5}];", name, i, slab, k, item, items);
      });
      return name;
    };
    const std::string a = read(left, rows_ / kRun, items_.down, items_.items_down);
    const std::string b = read(right, runs_, items_.across, items_.items_across);
    kernel_.unroll("i", rows_ / kRun, [&](const std::string& i) {
      kernel_.unroll("j", runs_, [&](const std::string& j) {
        for (std::int64_t lane = 0; lane < kRun; ++lane) {
          const std::string sum = fmt::format("{}[{} * {} + {}][{}]", name_, i, kRun, lane, j);
          const std::string factor = run_.splat(run_.lane(fmt::format("{}[{}]", a, i), lane));
          kernel_.multiply_add(run_, factor, fmt::format("{}[{}]", b, j), sum);
        }
      });
    });
  });
}

std::string RegisterBlock::row(const std::string& i) const {
  return fmt::format("({0} + {1} / {2} * {3}) * {2} + {1} % {2}", items_.down, i, kRun, items_.items_down);
}

void RegisterBlock::for_each_run(
    const std::function<void(const std::string&, const std::string&, const std::string&)>& body) {
  kernel_.unroll("i", rows_, [&](const std::string& i) {
    kernel_.unroll("j", runs_, [&](const std::string& j) {
      body(i, fmt::format("({} + {} * {}) * {}", items_.across, j, items_.items_across, kRun),
           fmt::format("{}[{}][{}]", name_, i, j));
    });
  });
}

void RegisterBlock::store(Emitter& emitter, const Epilogue& epilogue) {
  for_each_run([&](const std::string& i, const std::string& column, const std::string& sums) {
    if (kernel_.spec().divides(kRun, epilogue.extent)) return epilogue.take(emitter, row(i), column, kRun, {sums});
    for (std::int64_t lane = 0; lane < kRun; ++lane)
      epilogue.take(emitter, row(i), fmt::format("{} + {}", column, lane), 1, {run_.lane(sums, lane)});
  });
}

}  // namespace fusion_cache::codegen
