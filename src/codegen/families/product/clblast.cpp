// CLBlast's product of two plain matrices, followed by a generated epilogue. The configuration's values are the
// parameters of its Xgemm kernel; without any, CLBlast chooses.

#include <array>

#include "base/collections.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/product.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Variable;

std::optional<Gemm::Matrix> matrix_of(const KernelSpec& spec, const Matrix& factor) {
  const plan::Value& value = spec.nest.values[factor.value];
  if (value.kind != plan::Value::Kind::Load || !value.operands.empty() || value.type != sum_type(spec))
    return std::nullopt;
  const auto pitch = value.index.stride(factor.along_inner ? factor.outer.variable : Variable::Depth);
  const auto batch_stride = value.index.stride(Variable::Batch);
  if (value.index.stride(factor.contiguous().variable) != 1 || !pitch || !batch_stride ||
      !batch_stride->is_not_negative() || !(*pitch - factor.contiguous().extent).is_not_negative()) {
    return std::nullopt;
  }
  return Gemm::Matrix{static_cast<std::uint32_t>(value.argument),
                      factor.along_inner != (factor.outer.variable == Variable::Row), value.index.constant(), *pitch,
                      *batch_stride};
}

/// A group of `threads_m` by `threads_n` computes a tile, in vectors of `vector_m` and `vector_n`.
struct Xgemm {
  static constexpr std::string_view kFamily = "clblast";

  std::int64_t tile_m;
  std::int64_t tile_n;
  std::int64_t tile_k;
  std::int64_t threads_m = 1;
  std::int64_t threads_n = 1;
  std::int64_t vector_m;
  std::int64_t vector_n;

  /// CLBlast reads these from the text, so they are never converted back.
  static void keys(const Xgemm& self, const auto& visit) {
    visit("GEMMK", 0);
    visit("KREG", 1);
    visit("KWI", 2);
    visit("MWG", self.tile_m);
    visit("NWG", self.tile_n);
    visit("KWG", self.tile_k);
    for (const char* key : {"MDIMA", "MDIMC"}) visit(key, self.threads_m);
    for (const char* key : {"NDIMB", "NDIMC"}) visit(key, self.threads_n);
    // Local memory and strided access pay only where work-items share a tile.
    for (const char* key : {"SA", "SB", "STRM", "STRN"}) visit(key, self.threads_m * self.threads_n > 1 ? 1 : 0);
    visit("VWM", self.vector_m);
    visit("VWN", self.vector_n);
  }
};

// Each costs seconds to compile, so there are few.
constexpr std::array kForCpus{Xgemm{.tile_m = 32, .tile_n = 8, .tile_k = 32, .vector_m = 16, .vector_n = 8},
                              Xgemm{.tile_m = 64, .tile_n = 4, .tile_k = 32, .vector_m = 16, .vector_n = 4}};
constexpr std::array kForGpus{
    Xgemm{.tile_m = 128, .tile_n = 128, .tile_k = 16, .threads_m = 16, .threads_n = 16, .vector_m = 4, .vector_n = 4},
    Xgemm{.tile_m = 128, .tile_n = 64, .tile_k = 16, .threads_m = 16, .threads_n = 8, .vector_m = 4, .vector_n = 4}};

std::vector<Config> space(const KernelSpec& spec) {
  if (!spec.variant.dense || !has_one_product(spec) || !matrix_of(spec, left_factor(spec)) ||
      !matrix_of(spec, right_factor(spec)))
    return {};
  std::vector<Config> configs = mapped(spec.target.runs_groups_serially() ? kForCpus : kForGpus, Config::of<Xgemm>);
  configs.push_back({std::string(Xgemm::kFamily), {}});
  return configs;
}

void write(ProgramWriter& program, const Config& config) {
  const KernelSpec& spec = program.spec();
  const plan::Domain& domain = spec.domain();
  reserve_parts(program, 1);
  program.start_with({sum_type(spec),
                      *matrix_of(spec, left_factor(spec)),
                      *matrix_of(spec, right_factor(spec)),
                      {domain.batches, domain.rows, domain.columns, domain.depth},
                      config.text()});
  write_merge_of_parts(program, 1);
}

}  // namespace

Family product_clblast_family() {
  return {plan::Domain::Kind::Product, Xgemm::kFamily, any_target, space, write, /*version=*/0, /*is_rival=*/true};
}

}  // namespace fusion_cache::codegen
