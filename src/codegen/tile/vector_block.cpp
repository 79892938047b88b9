#include "codegen/tile/vector_block.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::codegen {
namespace {

/// How many rows of a right factor are on their way while one is packed.
constexpr std::int64_t kRowsAhead = 8;

}  // namespace

/// Written out in full, so that the block is certain to stay in registers.
void VectorBlock::multiply(KernelWriter& kernel, const Operands& operands) const {
  const std::string k = kernel.fresh("k");
  const auto at = [&](const std::string& pattern, std::int64_t i) {
    return fmt::format(fmt::runtime(pattern), i / vectors, k, i % vectors);
  };
  const auto sums = tabulated(rows * vectors, [&](std::int64_t i) {
    return kernel.declare(
        type, "c", fmt::format(" = {} ? {} : {}", operands.starts_afresh, type.constant(0), at(operands.home, i)));
  });
  {
    kernel.line("#pragma unroll 2");
    const auto loop = kernel.block("for (long {0} = 0; {0} < {1}; ++{0})", k, operands.depth);
    if (!operands.each_step.empty()) kernel.statement(at(operands.each_step, 0));
    for (std::int64_t i = 0; const std::string& sum : sums) {
      kernel.multiply_add(type, at(operands.left, i), at(operands.right, i), sum);
      ++i;
    }
  }
  for (std::int64_t i = 0; const std::string& sum : sums) kernel.line("{} = {};", at(operands.home, i++), sum);
}

Panels::Panels(Emitter& emitter, Matrix matrix, VectorBlock block, std::int64_t outer, std::int64_t inner)
    : emitter_(emitter),
      kernel_(emitter.kernel()),
      matrix_(std::move(matrix)),
      block_(block),
      name_(kernel_.declare(block.type, "panels",
                            fmt::format("[{}][{}][{}]", divide_up(outer, block.panel()), inner, block.vectors))) {}

/// The loop that follows memory is the inner one.
void Panels::pack(const Site& batch, const std::string& first, const std::string& width, const std::string& length,
                  const std::string& start) {
  const std::int64_t lanes = block_.type.width;
  const std::string k = kernel_.fresh("k");
  const std::string j = kernel_.fresh("j");
  const std::string over_depth = fmt::format("for (long {0} = 0; {0} < {1}; ++{0})", k, length);
  const std::string over_vectors = fmt::format("for (long {0} = 0; {0} < ({1} + {2}) / {3} * {4}; ++{0})", j, width,
                                               block_.panel() - 1, block_.panel(), block_.vectors);
  const auto outer = kernel_.block("{}", matrix_.along_inner ? over_vectors : over_depth);
  const auto inner = kernel_.block("{}", matrix_.along_inner ? over_depth : over_vectors);
  const std::string column = kernel_.let_index("column", "min({} + {} * {}, (long){})", first, j, lanes,
                                               kernel_.size(matrix_.outer.extent - lanes));
  const Site site =
      batch.with(matrix_.inner.variable, kernel_.let_index("position", "{}", start.empty() ? k : start + " + " + k))
          .with_lanes(matrix_.outer.variable, lanes, column, kernel_.spec().divides(lanes, matrix_.outer.extent));
  kernel_.line("{0}[{1} / {2}][{3}][{1} % {2}] = {4};", name_, j, block_.vectors, k,
               emitter_.full_value(matrix_.value, site));
  if (!matrix_.along_inner)
    prefetch_below(
        batch.with(matrix_.inner.variable, site[matrix_.inner.variable].name).with(matrix_.outer.variable, column));
}

/// A tile takes a short piece of each row, and the hardware does not foresee the leap to the next.
void Panels::prefetch_below(const Site& site) {
  const plan::Variable depth = matrix_.inner.variable;
  const std::string later = kernel_.let_index("later", "min({} + {}, (long){})", site[depth].name, kRowsAhead,
                                              kernel_.size(matrix_.inner.extent - 1));
  for (const plan::ValueId id : emitter_.nest().needed_for({matrix_.value})) {
    const plan::Value& value = emitter_.nest().values[id];
    if (value.kind == plan::Value::Kind::Load && value.operands.empty() && (value.variables & only(depth)) != 0)
      emitter_.prefetch(value.argument, value.index, site.with(depth, later));
  }
}

namespace {

using Line = std::pair<Site, std::string>;

void copy_vector(Emitter& emitter, const Matrix& matrix, const Site& site, const std::string& target) {
  const std::string value = emitter.full_value(matrix.value, site);
  site.width == 1 ? emitter.kernel().line("{} = {};", target, value)
                  : emitter.kernel().line("vstore{}({}, 0, &{});", site.width, value, target);
}

void copy_lines(Emitter& emitter, const Matrix& matrix, const std::vector<Line>& lines, const std::string& first,
                const std::string& length, std::int64_t width) {
  KernelWriter& kernel = emitter.kernel();
  const std::string k = kernel.declare({DType::I64}, "k", " = 0");
  const auto copy = [&](std::int64_t lanes) {
    const auto loop = kernel.rolled("for (; {0} + {1} <= {2}; {0} += {1})", k, lanes, length);
    const std::string position = kernel.let_index("position", "{} + {}", first, k);
    for (const auto& [row, line] : lines)
      copy_vector(emitter, matrix, row.with_lanes(matrix.inner.variable, lanes, position, true),
                  fmt::format("{}[{}]", line, k));
  };
  copy(width);
  if (!kernel.spec().divides(width, matrix.inner.extent)) copy(1);
}

/// The vectors of a run share one address, and one test of whether they lie in the padding.
void copy_runs(Emitter& emitter, const Matrix& matrix, const std::vector<Line>& lines, const std::string& first,
               const std::string& length, std::int64_t width, std::int64_t run) {
  KernelWriter& kernel = emitter.kernel();
  const std::string k = kernel.fresh("k");
  const auto runs = kernel.rolled("for (long {0} = 0; {0} < {1}; {0} += {2})", k, length, run);
  const std::string start = kernel.let_index("start", "{} + {}", first, k);
  for (const Line& line : lines) {
    kernel.unroll("piece", run / width, [&](const std::string& piece) {
      const std::string offset = kernel.let_index("offset", "{} * {}", piece, width);
      Site site = line.first.with_lanes(matrix.inner.variable, width,
                                        kernel.let_index("position", "{} + {}", start, offset), true);
      site.run = {start, run, offset};
      copy_vector(emitter, matrix, site, fmt::format("{}[{} + {}]", line.second, k, offset));
    });
  }
}

/// The most elements of a row, up to `limit`, that always lie side by side in memory.
std::int64_t regular_run(Emitter& emitter, const Matrix& matrix, std::int64_t limit) {
  const auto is_regular = [&](plan::ValueId id) {
    const Site site = Site().with_lanes(matrix.inner.variable, limit, "", true);
    return emitter.lanes().of(emitter.nest().values[id].index, site).step.has_value();
  };
  while (limit > 1 && !std::ranges::all_of(emitter.nest().needed_for({matrix.value}), is_regular)) limit /= 2;
  return limit;
}

}  // namespace

void pack_line(Emitter& emitter, const Matrix& matrix, const Site& row, const std::string& first,
               const std::string& length, std::int64_t width, const std::string& line) {
  copy_lines(emitter, matrix, {{row, line}}, first, length, width);
}

void pack_lines(Emitter& emitter, const Matrix& matrix, const std::vector<Site>& rows, const std::string& first,
                const std::string& length, std::int64_t width, std::int64_t longest_run, const std::string& lines) {
  for (const Site& row : rows) emitter.hoist({matrix.value}, row);
  const auto each =
      tabulated(rows.size(), [&](std::size_t i) { return Line(rows[i], fmt::format("{}[{}]", lines, i)); });
  const std::int64_t run = regular_run(emitter, matrix, longest_run);
  run > width ? copy_runs(emitter, matrix, each, first, length, width, run)
              : copy_lines(emitter, matrix, each, first, length, run);
}

}  // namespace fusion_cache::codegen
