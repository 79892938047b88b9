// CLBlast's product of two plain matrices, followed by a generated epilogue. The configuration's values are the
// parameters of its Xgemm kernel; without any, CLBlast chooses.

#include "codegen/families/families.hpp"
#include "codegen/families/product/product.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Variable;

std::optional<Gemm::Matrix> matrix_of(const KernelSpec& spec, const Factor& factor) {
  const plan::Value& value = spec.nest.values[factor.value];
  if (value.kind != plan::Value::Kind::Load || !value.operands.empty() || value.type != sum_type(spec))
    return std::nullopt;
  const auto pitch = value.index.stride(factor.along_depth ? factor.outer : Variable::Depth);
  const auto batch_stride = value.index.stride(Variable::Batch);
  if (value.index.stride(factor.contiguous()) != 1 || !pitch || !batch_stride || !batch_stride->is_not_negative() ||
      !(*pitch - factor.contiguous_extent(spec.domain())).is_not_negative()) {
    return std::nullopt;
  }
  return Gemm::Matrix{static_cast<std::uint32_t>(value.argument), factor.along_depth != (factor.outer == Variable::Row),
                      value.index.constant(), *pitch, *batch_stride};
}

/// A group of `threads_m` by `threads_n` computes a tile, in vectors of `vector_m` and `vector_n`.
Config xgemm(std::int64_t tile_m, std::int64_t tile_n, std::int64_t tile_k, std::int64_t threads_m,
             std::int64_t threads_n, std::int64_t vector_m, std::int64_t vector_n) {
  const std::int64_t shares = threads_m * threads_n > 1 ? 1 : 0;
  return {"clblast",
          {{"GEMMK", 0},
           {"KREG", 1},
           {"KWG", tile_k},
           {"KWI", 2},
           {"MDIMA", threads_m},
           {"MDIMC", threads_m},
           {"MWG", tile_m},
           {"NDIMB", threads_n},
           {"NDIMC", threads_n},
           {"NWG", tile_n},
           {"SA", shares},
           {"SB", shares},
           {"STRM", shares},
           {"STRN", shares},
           {"VWM", vector_m},
           {"VWN", vector_n}}};
}

std::vector<Config> space(const KernelSpec& spec) {
  const auto [a, b] = Factor::both(spec);
  if (!spec.variant.dense || !matrix_of(spec, a) || !matrix_of(spec, b)) return {};
  // Each costs seconds to compile, so there are few.
  if (spec.target.is_cpu) return {xgemm(32, 8, 32, 1, 1, 16, 8), xgemm(64, 4, 32, 1, 1, 16, 4), {"clblast", {}}};
  return {xgemm(128, 128, 16, 16, 16, 4, 4), xgemm(128, 64, 16, 16, 8, 4, 4), {"clblast", {}}};
}

void write(ProgramWriter& program, const Config& config) {
  const KernelSpec& spec = program.spec();
  const plan::Domain& domain = spec.domain();
  const auto [a, b] = Factor::both(spec);
  program.use_scratch(domain.batches * domain.rows * domain.columns * ir::bytes_of(sum_type(spec)));
  program.start_with({sum_type(spec),
                      *matrix_of(spec, a),
                      *matrix_of(spec, b),
                      {domain.batches, domain.rows, domain.columns, domain.depth},
                      config.text()});
  write_merge_of_parts(program, 1);
}

}  // namespace

Family product_clblast_family() { return {plan::Domain::Kind::Product, "clblast", space, write, true}; }

}  // namespace fusion_cache::codegen
