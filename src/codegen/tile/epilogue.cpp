#include "codegen/tile/epilogue.hpp"

namespace fusion_cache::codegen {

void Epilogue::take(Emitter& emitter, const Site& site, const std::vector<std::string>& sums,
                    const std::string& first_lane) const {
  KernelWriter& kernel = emitter.kernel();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Vector type{emitter.nest().values[results[i]].type, site.width};
    if (!partial) {
      emitter.define(results[i], site, kernel.let(type, "sums", sums[i]));
    } else if (site.width > 1 && kernel.spec().target.has_unaligned_vectors()) {
      kernel.line("vstore{}({}, 0, {});", site.width, sums[i], partial(i, site));
    } else {
      kernel.line("*(global {}*)({}) = {};", type.name(), partial(i, site), sums[i]);
    }
  }
  if (!partial) emitter.store(stores, site, first_lane);
}

void Epilogue::take(Emitter& emitter, const std::string& row, const std::string& column, std::int64_t width,
                    const std::vector<std::string>& sums) const {
  KernelWriter& kernel = emitter.kernel();
  const std::string y = kernel.let_index("row", "{} + {}", rows.first, row);
  const std::string x = kernel.let_index("column", "{} + {}", columns.first, column);
  const auto inside = kernel.only_if({rows.holds(y), columns.holds(x)});
  take(emitter, batch.with(plan::Variable::Row, y).with_lanes(plan::Variable::Column, width, x, true), sums);
}

}  // namespace fusion_cache::codegen
