// What a caller sees of kernels that fuse several products or reductions.

#include <cmath>

#include "base/collections.hpp"
#include "runtime/draft.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

constexpr const char* kAttention =
    "def f(q: f32[T, 16], k: f32[S, 16], v: f32[S, 16]): return softmax(q @ transpose(k)) @ v";

/// Key `j` has the value `j` in all 16 columns.
Numbers numbered_values(std::int64_t keys) {
  return tabulated(keys * 16, [](std::int64_t i) { return std::floor(static_cast<double>(i) / 16); });
}

TEST_SUITE_BEGIN("fused");

TEST_CASE("a row that is masked whole gives what the plain graph gives") {
  constexpr std::int64_t kKeys = 512;
  const auto first_two_rows = [&](const std::string& fill) {
    const Numbers result = compute(
                               "def f(q: f32[T, 16], k: f32[S, 16], v: f32[S, 16]):\n"
                               "  return softmax(where(arange(S) < arange(T)[:, None], q @ transpose(k), " +
                                   fill + ")) @ v",
                               {{{40, 16}, {0.25}}, {{kKeys, 16}, {1}}, {{kKeys, 16}, numbered_values(kKeys)}})
                               .at(0);
    return Numbers{result.at(0), result.at(16)};
  };
  CHECK(identical(first_two_rows("-inf"), {NAN, 0}));
  CHECK(first_two_rows("-10000") == Numbers{255.5, 0});
  CHECK(first_two_rows("-3.4e38") == Numbers{255.5, 0});
}

TEST_CASE("an infinite value stays infinite where the keys end in a ragged block") {
  constexpr std::int64_t kKeys = 39;
  // Each column has its infinity at another of the last keys.
  const Numbers values =
      tabulated(kKeys * 16, [](std::int64_t i) { return i / 16 + i % 16 == kKeys - 1 ? HUGE_VAL : 1; });
  for (const std::int64_t queries : {1, 37}) {
    CHECK(compute(kAttention, {{{queries, 16}, {0.25}}, {{kKeys, 16}, {1}}, {{kKeys, 16}, values}}).at(0) ==
          Numbers(static_cast<std::size_t>(queries * 16), HUGE_VAL));
  }
}

TEST_CASE("an attention may write over its keys, as its plain cut may") {
  constexpr std::int64_t kTokens = 256;
  const auto upload = [](const Numbers& values) { return queue().upload(bytes_of(DType::F32, values)); };
  const opencl::Memory q = upload(Numbers(kTokens * 16, 1));
  const opencl::Memory k = upload(Numbers(kTokens * 16, 0.5));
  const opencl::Memory v = upload(numbered_values(kTokens));
  const Sizes shape{kTokens, 16};
  const Fusion fusion =
      fusion_of("def f(q: f32[T, 16], k: f32[T, 16], v: f32[T, 16]): return softmax(q @ transpose(k)) @ v");
  cache().launch(fusion, {{q.get(), shape}, {k.get(), shape}, {v.get(), shape}}, {{k.get(), shape}});
  CHECK(numbers_of(DType::F32, queue().read(k.get(), 0, kTokens * 64)) == Numbers(kTokens * 16, 127.5));
}

TEST_CASE("a strided tensor leaves the others dense") {
  const auto variant =
      runtime::Case::of(definition_of(kAttention), {64, 64})
          .laid_out(std::array{plan::Layout::Dense, plan::Layout::Pitched, plan::Layout::Dense, plan::Layout::Dense});
  runtime::Problems problems;
  const plan::Variant& kernel =
      runtime::Draft(variant, queue().device(), problems).problems().at(0)->identity().variant;
  std::size_t dense = 0;
  for (std::size_t tensor = 0; tensor < 4; ++tensor) dense += kernel.layout_of(tensor) == plan::Layout::Dense ? 1U : 0U;
  CHECK(dense == 3);
}

TEST_CASE("a warm races the plain cut, and serves keys that are a slice of a cache") {
  Workspace here;
  here.write("f.fuse", std::string(kAttention) + "\nwarm(f, T=32, S=128)");
  here.json("warm f.fuse --budget 8s");
  CHECK(store::Store(here / "cache.db", store::Store::Access::Read).list<store::Tuning>().size() > 1);

  Cache warmed(queue().get(), {.path = here / "cache.db", .on_miss = OnMiss::Fail});
  const opencl::Memory ones = queue().upload(bytes_of(DType::F32, Numbers(4096, 1)));
  const opencl::Memory v = queue().upload(bytes_of(DType::F32, numbered_values(256)));
  const opencl::Memory y = queue().upload(bytes_of(DType::F32, Numbers(512, 0)));
  warmed.launch(fusion_of(kAttention),
                {{ones.get(), {32, 16}}, {ones.get(), {128, 16}, 0, {32, 1}}, {v.get(), {128, 16}, 16, {32, 1}}},
                {{y.get(), {32, 16}}});
  CHECK(numbers_of(DType::F32, queue().read(y.get(), 0, 2048)) == Numbers(512, 128));
}

TEST_CASE("a shipped cache starts attention with no compile") {
  Workspace here;
  const std::string selection = PROJECT_FOLDER
      "/workloads/attention.fuse --only causal_attention --only grouped_decode --dim B=1 --dim T=40 --dim S=300";
  here.json("warm --no-tune --cache shipped.db " + selection);
  const Ended started = here.cli("run --json --shipped shipped.db " + selection, here.on_a_new_machine());
  CHECK(!started.compiled());
  CHECK(started.json()["stats"]["compiles"] == 0);
  CHECK(started.json()["results"].size() == 2);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
