// Outputs that start with an input's own memory, as key caches do.

#include <fmt/format.h>

#include <numeric>

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/random.hpp"
#include "runtime/miss.hpp"
#include "support/random_graph.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

constexpr std::int64_t kRoom = 12;

/// A buffer with room for `kRoom` positions along one axis, and the launches that fill it.
struct Growing {
  Growing(DType element, Sizes extents, std::size_t along) : type(element), shape(std::move(extents)), axis(along) {
    shape[axis] = kRoom;
    strides = ir::evaluate(ir::dense_strides(ir::Shape(shape.begin(), shape.end())), {});
    buffer = queue().upload(bytes_of(type, Numbers(static_cast<std::size_t>(count(kRoom)), -1)));
  }

  [[nodiscard]] Sizes shape_at(std::int64_t length) const {
    Sizes own = shape;
    own[axis] = length;
    return own;
  }
  [[nodiscard]] std::int64_t count(std::int64_t length) const { return strides[0] * shape[0] / kRoom * length; }
  [[nodiscard]] TensorView view(std::int64_t length) const { return {buffer.get(), shape_at(length), 0, strides}; }
  [[nodiscard]] Numbers contents() const {
    return numbers_of(type, queue().read(buffer.get(), 0, count(kRoom) * ir::bytes_of(type)));
  }

  /// Appends `added` positions of this value. Gives the fusion's other output, and the kernels that it launched.
  std::pair<double, std::size_t> append(Cache& through, const Fusion& fusion, std::int64_t added, double value) {
    const opencl::Memory x = queue().upload(bytes_of(type, Numbers(static_cast<std::size_t>(count(added)), value)));
    const opencl::Memory total = queue().allocate(4);
    const std::size_t before = through.stats().launches;
    through.launch(fusion, {view(used), {x.get(), shape_at(added)}}, {view(used + added), {total.get()}});
    used += added;
    return {numbers_of(DType::F32, queue().read(total.get(), 0, 4)).at(0), through.stats().launches - before};
  }

  DType type;
  Sizes shape;
  std::size_t axis;
  Sizes strides;
  opencl::Memory buffer;
  std::int64_t used = 0;
};

std::string appending(const Growing& cache) {
  const auto shape_with = [&](const std::string& name) {
    auto sizes = mapped(cache.shape, [](std::int64_t size) { return std::to_string(size); });
    sizes[cache.axis] = name;
    return fmt::format("{}[{}]", name_of(cache.type), fmt::join(sizes, ", "));
  };
  return fmt::format(
      "def f(past: {}, x: {}):\n  present = concat([past, x + x], axis={})\n  return present, sum(cast(present, "
      "f32))\n",
      shape_with("P"), shape_with("T"), cache.axis);
}

TEST_SUITE_BEGIN("appends");

TEST_CASE("a cache grows in place along any axis, and nothing past its end is written") {
  const std::vector<std::tuple<DType, Sizes, std::size_t>> cases{{DType::F32, {3, 0, 8}, 1},
                                                                 {DType::F16, {1, 0, 16}, 1},
                                                                 {DType::I32, {0}, 0},
                                                                 {DType::F32, {2, 4, 0}, 2},
                                                                 {DType::I8, {2, 0, 3}, 1}};
  for (const auto& [type, shape, axis] : cases) {
    Growing grown(type, shape, axis);
    const Fusion fusion = fusion_of(appending(grown));
    INFO(fusion.text());
    Numbers values;
    for (const std::int64_t added : {3, 1, 0, 1}) {
      values.resize(values.size() + static_cast<std::size_t>(added), 2.0 * static_cast<double>(grown.used + 1));
      const double total = grown.append(cache(), fusion, added, static_cast<double>(grown.used + 1)).first;
      CHECK(total == std::reduce(values.begin(), values.end()) * static_cast<double>(grown.count(1)));
    }
    values.resize(kRoom, -1);
    CHECK(grown.contents() == tabulated(grown.count(kRoom), [&](std::int64_t i) {
            return values[static_cast<std::size_t>(i / grown.strides[grown.axis] % kRoom)];
          }));
  }
}

TEST_CASE("a warmed range copies no history in place, and serves separate tensors too") {
  Growing grown(DType::F32, {3, 0, 8}, 1);
  const Fusion fusion = fusion_of(appending(grown));
  Cache warmed(queue().get(), {.path = "", .on_miss = OnMiss::Fail});
  warmed.warm_sizes(fusion, {{"P", "range(0, 12)"}, {"T", "1"}}, {});
  grown.append(warmed, fusion, 1, 1);
  const std::size_t in_place = grown.append(warmed, fusion, 1, 1).second;
  while (grown.used < kRoom) CHECK(grown.append(warmed, fusion, 1, 1).second == in_place);
  CHECK(grown.contents() == Numbers(static_cast<std::size_t>(grown.count(kRoom)), 2));

  const std::size_t before = warmed.stats().launches;
  check_against_reference(fusion, {7, 1}, Layout::Dense, {}, warmed);
  CHECK(warmed.stats().launches - before == in_place + 1);
  check_against_reference(fusion, {7, 1}, Layout::Strided, {}, warmed);
}

TEST_CASE("a plan that writes the whole output reads a copy of the input") {
  Growing grown(DType::F32, {3, 0, 8}, 1);
  const Fusion fusion = fusion_of(appending(grown));
  grown.append(cache(), fusion, 3, 1);
  // Earlier releases stored such plans.
  const Workspace here;
  store::Catalog catalog(here / "cache.db", {}, store::print_warning);
  runtime::Problems problems;
  const runtime::Draft draft(runtime::Case::of(detail::Access::shared(fusion), {3, 1}, false), queue().device(),
                             problems, runtime::Cut::Plain);
  build::LocalRunner runner(queue().beside());
  build::Pipeline pipeline(queue().device(), catalog, runner, {.has_binary = [](const Hash&) { return false; }});
  std::map<Hash, build::Built> built;
  for (const build::Problem* problem : draft.problems()) built[problem->key()] = pipeline.build(*problem);
  const store::Plan plan = draft.finish(built, catalog);
  REQUIRE(plan.appended.empty());
  catalog.write([&](store::Store& store) { store.put(plan); });

  Cache old(queue().get(), {.path = here / "cache.db", .on_miss = OnMiss::Fail});
  CHECK(grown.append(old, fusion, 1, 5).first == 24 * (3 * 2 + 10));
}

TEST_CASE("an input anywhere but at the start of its output is refused") {
  const Growing grown(DType::F32, {3, 0, 8}, 1);
  const opencl::Memory other = queue().allocate(1024);
  const auto launch = [&](const TensorView& past) {
    cache().launch(fusion_of(appending(grown)), {past, {other.get(), grown.shape_at(1)}},
                   {grown.view(3), {other.get(), {}, 200}});
  };
  CHECK_REFUSED(launch({grown.buffer.get(), grown.shape_at(2), 8, grown.strides}), "overlaps input 'past'");
  CHECK_REFUSED(launch({grown.buffer.get(), grown.shape_at(2)}), "overlaps input 'past'");
}

TEST_CASE("random appends agree with the reference, in any layout") {
  const std::array uses{"sum(y, axis=1)", "softmax(x @ transpose(y, [0, 2, 1])) @ y", "y[:, ::-1] + 1", "past * 2",
                        "concat([past, x], axis=1)"};
  for (const std::uint64_t seed : test_seeds(5)) {
    Random random(seed);
    const std::string text = fmt::format(
        "def f(past: f32[2, P, {0}], x: f32[2, T, {0}]):\n  y = concat([past, {1}], axis=1)\n  return y, {2}",
        Sizes{5, 16}[random.below(2)], random.below(2) == 0 ? "x, tanh(x)" : "softmax(x)", uses.at(seed % uses.size()));
    CHECK_NOTHROW(check_against_reference(fusion_of(text), {random.between(1, 40), random.between(1, 5)},
                                          static_cast<Layout>(1 + seed % 3)));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
