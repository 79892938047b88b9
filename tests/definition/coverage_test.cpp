// Set FUSION_CACHE_TEST_SEED to any number for other lines.

#include "definition/coverage.hpp"

#include "base/collections.hpp"
#include "base/random.hpp"
#include "definition/stand_in.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

using definition::SizeRun;
using Variants = std::set<std::pair<Hash, plan::Variant>>;

definition::SharedDefinition with_body(const std::string& body) {
  return definition_of("def f(x: f32[T], y: f32[S], table: f32[77]):\n    return " + body + "\n");
}

/// Sizes that empty a tensor are left out: each is a variant of its own, and only a few are warmed.
void note(Variants& variants, const definition::Sized& launch) {
  if (!launch.definition->classifier().is_emptied(launch.sizes))
    variants.emplace(launch.definition->id(), launch.definition->classify(launch.sizes, true));
}

definition::WarmLine line_of(const SizeRun& ts, const SizeRun& ss) { return {{.runs = {ts}}, {.runs = {ss}}}; }

bool holds(const SizeRun& run, std::int64_t size) {
  return size >= run.first && size <= run.last && (size - run.first) % run.step == 0;
}

Variants by_brute_force(const definition::SharedDefinition& fusion, const SizeRun& ts, const SizeRun& ss) {
  Variants variants;
  for (std::int64_t t = ts.first; t <= ts.last; t += ts.step) {
    for (std::int64_t s = ss.first; s <= ss.last; s += ss.step) {
      const Sizes sizes{t, s};
      const auto& used = serves(*fusion, sizes) || !fusion->stand_in ? fusion : fusion->stand_in->general;
      if (serves(*used, sizes)) note(variants, {used, sizes});
    }
  }
  return variants;
}

TEST_SUITE_BEGIN("coverage");

TEST_CASE("a line covers each variant that holds sizes which the fusion accepts") {
  const std::vector<definition::SharedDefinition> fusions =
      mapped(std::vector<std::string>{"x + table[:T]", "x + y[:T]", "x + table[S:S + T]", "x + y[:T], y + x[:S]",
                                      "x[S:]", "table[:1][T % 3], sum(y)", "table[:2][(T + S) % 7], sum(x), sum(y)",
                                      "x[:S, None]", "x[40 - S], sum(x)", "max(x[50:]), x + y[T:2 * T]"},
             with_body);
  for (const std::uint64_t seed : test_seeds(100)) {
    Random random(seed);
    const auto random_run = [&] {
      const std::int64_t first = random.between(0, 45);
      const std::int64_t step = Sizes{1, 1, 2, 3, 5, 12}[random.below(6)];
      return SizeRun{first, first + random.between(0, 40) * step, step};
    };
    const SizeRun ts = random_run();
    const SizeRun ss = random_run();
    const definition::SharedDefinition& fusion = fusions[seed % fusions.size()];
    INFO("seed ", seed);
    Variants covered;
    try {
      for (const definition::Sized& launch : launches_covering(fusion, line_of(ts, ss))) {
        CHECK((holds(ts, launch.sizes[0]) && holds(ss, launch.sizes[1]) && serves(*launch.definition, launch.sizes)));
        note(covered, launch);
      }
    } catch (const Error& error) {
      CHECK(std::string(error.what()).starts_with("f cannot run with"));
    }
    CHECK((covered == by_brute_force(fusion, ts, ss)));
  }
}

TEST_CASE("a bucket is warmed at the largest sizes that are accepted") {
  const auto fusion = with_body("x + table[:T]");
  CHECK(sizes_covering(*fusion, line_of({33, 128}, {1, 1})) == std::vector<Sizes>{{64, 1}, {77, 1}});
  CHECK_REFUSED(sizes_covering(*fusion, line_of({78, 128}, {1, 1})), "cannot run with T=128, S=1");
}

TEST_CASE("a narrow part of a huge bucket is found") {
  const auto fusion =
      definition_of("def f(x: f32[T], y: f32[S], table: f32[1048580]):\n    return x + table[S:S + T]\n");
  const SizeRun bucket{(1 << 19) + 1, 1 << 20};
  CHECK(sizes_covering(*fusion, line_of(bucket, bucket)).size() == 1);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
