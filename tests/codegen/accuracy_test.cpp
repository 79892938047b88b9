// The errors that docs/language.md states for the library's own f32 functions.

#include <fmt/core.h>

#include <cfloat>
#include <cmath>

#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {
namespace {

struct Claim {
  std::string function;
  double ulps;
  float low = -HUGE_VALF;
  float high = HUGE_VALF;
  bool is_absolute = false;  ///< in ULP of 1, not of the result
};

const std::vector<Claim> kClaims{
    {"exp", 1.5},
    {"log", 1},
    {"tanh", 1.5},
    {"erf", 1.5},
    {"sigmoid", 2.5, -87},
    {"silu", 3, -87},
    {"softplus", 2},
    {"gelu", 8, -1},
    {"gelu", 2, -HUGE_VALF, -1, true},
};

double error_in_ulps(float actual, double exact, bool is_absolute) {
  if (actual == static_cast<float>(exact) && !std::isfinite(actual)) return 0;
  if (std::isnan(exact) || !std::isfinite(actual)) return std::isnan(exact) && std::isnan(actual) ? 0 : HUGE_VAL;
  const int exponent = is_absolute ? 0 : std::ilogb(std::max<double>(std::abs(exact), FLT_MIN));
  return std::ldexp(std::abs(actual - exact), 23 - exponent);
}

TEST_SUITE_BEGIN("accuracy");

// Other devices use their driver's functions, which the suite "operations" holds to OpenCL's limits.
TEST_CASE("on a CPU, the library's own functions stay within their stated errors") {
  if (!queue().device().target.is_cpu) return;
  constexpr std::int64_t kBatch = 1 << 20;
  const std::string asked = environment("FUSION_CACHE_TEST_ULP_STEP");
  const std::uint32_t step = parse_number<std::uint32_t>(asked).value_or(4099);
  const Fusion fusion = fusion_of("def f(x: f32[N]): return " +
                                  join(mapped(kClaims, [](const Claim& claim) { return claim.function + "(x)"; })));
  const auto buffers = mapped(kClaims, [](const Claim&) { return queue().allocate(4 * kBatch); });
  const auto outputs = mapped(buffers, [](const opencl::Memory& y) { return TensorView{y.get(), {kBatch}}; });

  std::vector<double> worst(kClaims.size());
  std::vector<float> x(kBatch);
  for (std::uint64_t bits = 0; bits <= UINT32_MAX;) {
    for (float& value : x) value = std::bit_cast<float>(static_cast<std::uint32_t>(bits += step));
    const opencl::Memory input = queue().upload({reinterpret_cast<const char*>(x.data()), 4 * kBatch});
    cache().launch(fusion, std::vector<TensorView>{{input.get(), {kBatch}}}, outputs);
    for (std::size_t c = 0; c < kClaims.size(); ++c) {
      const Claim& claim = kClaims[c];
      const auto exact = ir::find_operation(claim.function)->on_floats.compute;
      const std::string y = queue().read(buffers[c].get(), 0, 4 * kBatch);
      for (std::size_t i = 0; i < x.size(); ++i) {
        if (x[i] < claim.low || x[i] > claim.high) continue;
        const auto actual = static_cast<float>(ir::load_element(&y[4 * i], DType::F32).real());
        worst[c] = std::max(worst[c], error_in_ulps(actual, exact(x[i], 0, 0), claim.is_absolute));
      }
    }
  }
  for (std::size_t c = 0; c < kClaims.size(); ++c) {
    const std::string result =
        fmt::format("{} from {} to {}: {:.2f} ULP", kClaims[c].function, kClaims[c].low, kClaims[c].high, worst[c]);
    CHECK_MESSAGE(worst[c] <= kClaims[c].ulps, result);
    if (!asked.empty()) fmt::print("{}\n", result);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
