// Set FUSION_CACHE_TEST_SEED to any number for other lines.

#include "definition/regions.hpp"

#include "base/collections.hpp"
#include "base/random.hpp"
#include "definition/stand_in.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

std::vector<definition::Region> regions_of(const std::string& text) {
  const definition::SharedDefinition fusion = definition_of(text);
  return regions_covering(fusion, fusion->warm_lines.at(0));
}

std::vector<std::string> described(const std::string& text) {
  return mapped(regions_of(text), [](const definition::Region& region) {
    return region.variant.describe_ranges(region.typical.definition->signature().dimensions);
  });
}

TEST_SUITE_BEGIN("regions");

TEST_CASE("regions hold every size of a line that the fusion takes") {
  const std::array bodies{"x + table[:T], y, z",
                          "concat([x, y]) * z[:T + S]",
                          "x + y[:T], z",
                          "x[:, None] @ y[None], z",
                          "x[3:], y, z",
                          "x[:S, None], z",
                          "table[:1][T % 3], x, y, z",
                          "x + table[S:S + T], z",
                          "max(x[2:]), y, z"};
  const std::array<std::pair<const char*, std::int64_t (*)(std::int64_t, std::int64_t)>, 3> formulas{
      {{"T + S", [](std::int64_t t, std::int64_t s) { return t + s; }},
       {"T * S // 3", [](std::int64_t t, std::int64_t s) { return t * s / 3; }},
       {"T - S", [](std::int64_t t, std::int64_t s) { return t - s; }}}};
  for (const std::uint64_t seed : test_seeds(54)) {
    Random random(seed);
    const std::int64_t first = random.between(0, 2);
    const std::int64_t step = Sizes{1, 1, 3, 4}[random.below(4)];
    const auto& [formula, value] = formulas.at(seed % bodies.size() == 1 ? 0 : seed / bodies.size() % formulas.size());
    const std::string text = fmt::format(
        "def f(x: f32[T], y: f32[S], z: f32[U], table: f32[77]): return {}\nwarm(f, T=range({}, 150, {}), S=[0, 1, 5, "
        "40], U={})",
        bodies.at(seed % bodies.size()), first, step, formula);
    INFO(text);
    const definition::SharedDefinition fusion = definition_of(text);
    const std::vector<definition::Region> regions = regions_covering(fusion, fusion->warm_lines.at(0));
    for (const definition::Region& region : regions) {
      CHECK(region.variant.holds(region.typical.sizes));
      CHECK(serves(*region.typical.definition, region.typical.sizes));
    }
    for (std::int64_t t = first; t < 150; t += step) {
      for (const std::int64_t s : {0, 1, 5, 40}) {
        const Sizes sizes{t, s, value(t, s)};
        if (sizes[2] < 0) continue;
        const auto& used = serves(*fusion, sizes) || !fusion->stand_in ? fusion : fusion->stand_in->general;
        if (!serves(*used, sizes) || used->classifier().is_emptied(sizes)) continue;
        INFO(ir::to_string(sizes));
        REQUIRE(std::ranges::any_of(regions, [&](const definition::Region& region) {
          return region.typical.definition == used && region.variant.holds(used->classify(sizes, true));
        }));
      }
    }
  }
}

TEST_CASE("regions part at an empty tensor and by a product's rows, however long the ranges") {
  const std::string head = "def f(x: f32[T, 8], w: f32[8, N]): return x @ w\n";
  CHECK(described(head + "warm(f, T=range(1, 513), N=range(5, 100))") ==
        std::vector<std::string>{"T=1, N=5..128", "T=2..16, N=5..128", "T=17..128, N=5..128", "T=129..512, N=5..128"});
  CHECK(described(head + "warm(f, T=range(1, 10**6), N=range(0, 10**6))").size() == 8);
  CHECK(described(head + "warm(f, T=200, N=range(64, 1025, 64))") ==
        std::vector<std::string>{"T=129..256, N=33..1024 by 4"});
}

TEST_CASE("sizes and lists stay buckets, which are tuned at their very sizes") {
  const auto regions = regions_of("def f(x: f32[T], y: f32[S]): return x, y\nwarm(f, T=[5, 1000], S=range(70, 80))");
  CHECK(mapped(regions, [](const definition::Region& region) { return region.typical.sizes; }) ==
        std::vector<Sizes>{{5, 79}, {1000, 79}});
  CHECK(regions_of("def f(x: f32[T], y: f32[S]): return x, y\nwarm(f, S=2 * T + 1, T=50)").at(0).typical.sizes ==
        Sizes{50, 101});
}

TEST_CASE("the few sizes that empty a tensor are warmed beside a long range") {
  CHECK(described("def f(x: f32[N]): return x[2:]\nwarm(f, N=range(2, 10**6))") ==
        std::vector<std::string>{"N=2", "N=2..1048576"});
}

TEST_CASE("a formula that has no meaning is refused") {
  const std::string head = "def f(x: f32[T], y: f32[S]): return x, y\n";
  CHECK_REFUSED(regions_of(head + "warm(f, T=S + 1, S=T - 1)"), "depends on itself");
  CHECK_REFUSED(regions_of(head + "warm(f, T=range(1, 9), S=T - 100)"), "dimension S is always negative");
  CHECK_REFUSED(regions_of(head + "warm(f, T=4, S=[T, 2 * T])"), "give one formula");
  CHECK_REFUSED(regions_of(head + "warm(f, T=4, S=TT + 1)"), "test.fuse:2:16");
  CHECK_REFUSED(regions_of(head + "warm(f, S=T + 1)"), "no size is given for dimension T");
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
