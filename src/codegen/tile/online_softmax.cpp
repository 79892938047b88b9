#include "codegen/tile/online_softmax.hpp"

#include <numbers>
#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::codegen {
namespace {

/// Up to here, the rounding of a peak times the scale is lost in that of the weights.
constexpr double kLargestShift = 1024;

}  // namespace

OnlineSoftmax::OnlineSoftmax(Emitter& emitter, const Scores& scores, KeyBlocks& blocks, const Fragments& sums)
    : emitter_(emitter), kernel_(emitter.kernel()), scores_(scores), blocks_(blocks), sums_(sums) {
  rows_ = tabulated(2 * sums.bands, [&](std::int64_t i) {
    return Row{i / 2, i % 2, kernel_.declare({DType::F32}, "peak"), kernel_.declare({DType::F32}, "total"),
               kernel_.declare({DType::F32}, "decay")};
  });
}

void OnlineSoftmax::reset() {
  for (const Row& row : rows_) kernel_.line("{} = {}, {} = 0;", row.peak, Scores::kLowestPeak, row.total);
  sums_.clear(kernel_);
}

void OnlineSoftmax::for_each_in(const Fragments& fragments, const Row& row,
                                const std::function<void(const std::string&)>& body) {
  kernel_.unroll("j", fragments.columns / 8, [&](const std::string& eighth) {
    for (const std::int64_t which : {0, 1}) body(fragments.at(row.band, eighth, row.half, which));
  });
}

void join_lanes(KernelWriter& kernel, const std::string& variable, std::int64_t mask, std::string_view pattern) {
  const std::string other = kernel.declare({DType::U32}, "other");
  kernel.statement(ptx::shfl_bfly(other, "as_uint(" + variable + ")", std::to_string(mask)));
  kernel.line("{} = {};", variable, fmt::format(fmt::runtime(pattern), variable, "as_float(" + other + ")"));
}

/// Among the four lanes that share a row.
void OnlineSoftmax::join_lanes(const std::string& variable, std::string_view pattern) {
  for (const std::int64_t mask : {1, 2}) codegen::join_lanes(kernel_, variable, mask, pattern);
}

void OnlineSoftmax::score(const Fragments& products, const Span& keys, bool is_clear) {
  const plan::Domain& domain = kernel_.spec().domain();
  const Vector type{DType::F32, kernel_.spec().divides(2, domain.keys) ? 2 : 1};
  const auto sites = mapped(rows_, [&](const Row& row) {
    return blocks_.batch.with(plan::Variable::Row, blocks_.rows.nearest(kernel_, products.row(row.band, row.half)));
  });
  const Span span{keys.first, is_clear ? "" : keys.end};
  kernel_.unroll("j", products.columns / 8, [&](const std::string& eighth) {
    for (std::int64_t which = 0; which < 2; which += type.width) {
      const std::string offset = fmt::format("{} + {}", products.column(eighth), which);
      const std::string key = span.nearest(kernel_, offset, type.width);
      const std::string is_inside = span.holds(span.first + " + " + offset);
      for (std::size_t i = 0; i < rows_.size(); ++i) {
        const auto sum = [&](std::int64_t lane) {
          return products.at(rows_[i].band, eighth, rows_[i].half, which + lane);
        };
        const std::string own = kernel_.let(type, "products", vector_of(type.name(), type.width, sum));
        const std::string value =
            scores_.at(emitter_, sites[i].with_lanes(plan::Variable::Key, type.width, key, true), own, is_clear);
        for (std::int64_t lane = 0; lane < type.width; ++lane) {
          kernel_.line("{} = {};", sum(lane),
                       is_inside.empty() ? type.lane(value, lane)
                                         : fmt::format("{} ? {} : -INFINITY", is_inside, type.lane(value, lane)));
        }
      }
    }
  });
}

void OnlineSoftmax::weigh(const Fragments& products, const std::string& cursor) {
  const Vector real{DType::F32};
  const std::string to_base_2 = real.constant(scores_.scale * std::numbers::log2e);
  const auto exp2 = [&](const std::string& x) { return kernel_.functions().expand("@flushing_exp2($0)", real, {x}); };
  blocks_.clear_or_not(cursor, [&](bool is_clear) { score(products, blocks_.keys(cursor), is_clear); });

  const auto shifts = mapped(rows_, [&](const Row& row) {
    const std::string peak = kernel_.declare(real, "new_peak", " = " + row.peak);
    for_each_in(products, row, [&](const std::string& sum) { kernel_.line("{0} = fmax({0}, {1});", peak, sum); });
    join_lanes(peak, "fmax({}, {})");
    kernel_.line("{} = {};", row.decay, exp2(fmt::format("({} - {}) * {}", row.peak, peak, to_base_2)));
    kernel_.line("{} = {};", row.peak, peak);
    return kernel_.declare(real, "shift", fmt::format(" = {} * {}", peak, to_base_2));
  });
  // Subtracting the peak and scaling are one `fma`, except beside a peak as large as a mask's fill.
  const std::string is_large = kernel_.declare({DType::U32}, "is_large");
  const auto exceeds = [&](const std::string& shift) {
    return fmt::format("(fabs({}) > {})", shift, real.constant(kLargestShift));
  };
  kernel_.statement(ptx::vote_any(is_large, join(mapped(shifts, exceeds), " | ")));
  {
    const auto rarely = kernel_.block("if ({})", is_large);
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      for_each_in(products, rows_[i], [&](const std::string& sum) { kernel_.line("{} -= {};", sum, rows_[i].peak); });
      kernel_.line("{} = 0;", shifts[i]);
    }
    // This keeps the branch, which the compiler would otherwise turn into work for every round.
    kernel_.statement(ptx::bar_warp_sync());
  }
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    kernel_.line("{} *= {};", rows_[i].total, rows_[i].decay);
    for_each_in(products, rows_[i], [&](const std::string& sum) {
      kernel_.line("{} = {};", sum, exp2(fmt::format("fma({}, {}, -{})", sum, to_base_2, shifts[i])));
      kernel_.line("{} += {};", rows_[i].total, sum);
    });
  }
}

void OnlineSoftmax::decay_sums() {
  for (const Row& row : rows_)
    for_each_in(sums_, row, [&](const std::string& sum) { kernel_.line("{} *= {};", sum, row.decay); });
}

std::string OnlineSoftmax::lowest_peak() const {
  std::string lowest = rows_[0].peak;
  for (const Row& row : std::span(rows_).subspan(1)) lowest = fmt::format("fmin({}, {})", lowest, row.peak);
  return lowest;
}

void OnlineSoftmax::finish(
    const std::function<void(const std::string&, const std::string&, const std::string&)>& body) {
  for (const Row& row : rows_) join_lanes(row.total, "{} + {}");
  for (const Row& row : rows_) body(sums_.row(row.band, row.half), row.peak, row.total);
}

void OnlineSoftmax::normalise() {
  for (const Row& row : rows_) kernel_.line("{} = {};", row.decay, scores_.reciprocal(row.peak, row.total));
  decay_sums();
}

}  // namespace fusion_cache::codegen
