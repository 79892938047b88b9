#include "build/problem.hpp"
#include "codegen/generator.hpp"
#include "opencl/machine_code.hpp"
#include "support/harness.hpp"
#include "verify/rig.hpp"

namespace fusion_cache::test {
namespace {

TEST_CASE("large outputs are right when they are stored past the caches, in rows that start anywhere") {
  if (skips(!queue().device().target.has_streaming_stores(), "this device has no such stores")) return;
  const auto fusion = definition_of("def f(x: f32[M, N], b: f32[N]): return x + b, cast(x, f16), x > b");
  const Sizes sizes{700, 2051};
  const plan::Variant variant = fusion->classify(sizes, true);
  const auto problem = build::Problem::make(fusion, variant, sizes, queue().device(), "");
  verify::Rig rig(queue(), problem->test_case({.sizes = sizes, .layout = verify::Layout::Word}));
  const codegen::KernelSpec spec(fusion->fusion()->descriptor, variant, queue().device().target);
  const std::vector<codegen::Config> configs = codegen::search_space(spec);
  CHECK(!configs[0].values.contains("once"));
  std::size_t checked = 0;
  for (const codegen::Config& config : configs) {
    if (!config.values.contains("once") || config.values.at("rows") == 0) continue;
    INFO(config.text());
    const program::Program program = codegen::generate(spec, config);
    opencl::Executable built(opencl::build_from_source(queue(), program.source), program.schedule);
    CHECK(rig.check(built).value_or("") == "");
    ++checked;
  }
  CHECK(checked == 3);
}

}  // namespace
}  // namespace fusion_cache::test
