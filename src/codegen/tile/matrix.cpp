#include "codegen/tile/matrix.hpp"

namespace fusion_cache::codegen {

Span Span::on(KernelWriter& kernel, const ir::Size& extent, std::string first, std::int64_t length) {
  return {std::move(first), kernel.spec().divides(length, extent) ? "" : kernel.size(extent)};
}

std::string Span::holds(const std::string& position) const { return end.empty() ? "" : position + " < " + end; }

std::string Span::nearest(KernelWriter& kernel, const std::string& offset, std::int64_t width) const {
  if (end.empty()) return kernel.let_index("position", "{} + {}", first, offset);
  return kernel.let_index("position", "min(({0})({1} + {2}), ({0})({3} - {4}))", kernel.index_type(), first, offset,
                          end, width);
}

Matrix Matrix::of(const KernelSpec& spec, const Finder& find, const Axis& outer, const Axis& inner) {
  // With only one position on the outer axis, memory can only be followed along the inner one.
  const std::optional<bool> along_inner =
      spec.dense_nest.runs_along(find(spec.dense_nest), inner.variable, outer.variable);
  return {find(spec.nest), outer, inner,
          along_inner.value_or(outer.extent == 1 || (inner.extent != 1 && outer.variable != plan::Variable::Column))};
}

std::int64_t Matrix::run(const KernelSpec& spec, std::int64_t limit) const {
  for (const plan::ValueId id : spec.nest.needed_for({value})) {
    const plan::Value& part = spec.nest.values[id];
    if (part.kind == plan::Value::Kind::Load && !spec.is_aligned(part.argument)) return 1;
  }
  while (!spec.divides(limit, contiguous().extent)) limit /= 2;
  return limit;
}

std::pair<Site, std::string> Matrix::locate(KernelWriter& kernel, const Window& window, const std::string& outer_offset,
                                            const std::string& inner_offset, std::int64_t width) const {
  const std::string position = window.outer.nearest(kernel, outer_offset, along_inner ? 1 : width);
  std::string k = kernel.let_index("inner", "{} + {}", window.inner.first, inner_offset);
  std::string counts;
  if (!window.inner.end.empty()) {
    counts = kernel.let({DType::Bool}, "counts", window.inner.holds(k));
    k = kernel.let_index("inner", "{} ? {} : 0", counts, k);
  }
  const Site site = window.batch.with(outer.variable, position).with(inner.variable, k);
  return {site.with_lanes(contiguous().variable, width, along_inner ? k : position, true), counts};
}

std::string Matrix::read(Emitter& emitter, const Window& window, const std::string& outer_offset,
                         const std::string& inner_offset, std::int64_t width) const {
  KernelWriter& kernel = emitter.kernel();
  const auto [site, counts] = locate(kernel, window, outer_offset, inner_offset, width);
  const Vector lanes{type(kernel.spec()), width};
  const std::string elements = emitter.full_value(value, site);
  return counts.empty() ? elements
                        : kernel.let(lanes, "v", fmt::format("{} ? {} : {}", counts, elements, lanes.constant(0)));
}

}  // namespace fusion_cache::codegen
