// Set FUSION_CACHE_TEST_SEED to any number for other subscripts.

#include <numeric>

#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "definition/stand_in.hpp"
#include "frontend/definitions.hpp"
#include "support/plan_interpreter.hpp"
#include "support/random_graph.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

/// A bound or an index, as text and as a function of T and S.
struct Place {
  std::string text;
  std::function<std::int64_t(std::int64_t, std::int64_t)> value;
};

Place random_place(Random& random) {
  const std::int64_t c = random.between(-6, 6);
  using Int = std::int64_t;
  switch (random.below(10)) {
    case 0: return {"-S", [](Int, Int s) { return -s; }};
    case 1: return {fmt::format("S + {}", c), [c](Int, Int s) { return s + c; }};
    case 2: return {fmt::format("{} - S", c), [c](Int, Int s) { return c - s; }};
    case 3: return {"-(T // 2)", [](Int t, Int) { return -(t / 2); }};
    case 4: return {"S - T", [](Int t, Int s) { return s - t; }};
    default: return {std::to_string(c), [c](Int, Int) { return c; }};
  }
}

struct Item {
  bool is_index;
  std::optional<Place> start;
  std::optional<Place> stop;
  std::int64_t step;

  [[nodiscard]] std::string text() const {
    const std::string first = start ? start->text : "";
    return is_index ? first : fmt::format("{}:{}:{}", first, stop ? stop->text : "", step);
  }

  /// Python's own rules. Nothing for an index that is out of range.
  [[nodiscard]] std::optional<Sizes> positions(std::int64_t extent, std::int64_t t, std::int64_t s) const {
    const auto place = [&](const std::optional<Place>& given, std::int64_t otherwise) {
      const std::int64_t value = given ? given->value(t, s) : otherwise;
      return given && value < 0 ? value + extent : value;
    };
    if (is_index)
      return place(start, 0) >= 0 && place(start, 0) < extent ? std::optional(Sizes{place(start, 0)}) : std::nullopt;
    const std::int64_t low = step > 0 ? 0 : -1;
    const std::int64_t high = extent + low;
    const std::int64_t end = std::clamp(place(stop, step > 0 ? high : low), low, high);
    Sizes picked;
    for (auto i = std::clamp(place(start, step > 0 ? low : high), low, high); step > 0 ? i < end : i > end; i += step)
      picked.push_back(i);
    return picked;
  }
};

Item random_item(Random& random) {
  const auto bound = [&] { return random.below(3) == 0 ? std::nullopt : std::optional(random_place(random)); };
  if (random.below(3) == 0) return {true, random_place(random), {}, 1};
  return {false, bound(), bound(), Sizes{1, 1, 1, 2, -1, -2}[random.below(6)]};
}

/// False where the launch is refused.
bool check_subscript(const definition::SharedDefinition& fusion, const Item& rows, const Item& columns,
                     const Sizes& sizes) {
  const auto down = rows.positions(sizes[0], sizes[0], sizes[1]);
  const auto across = columns.positions(sizes[1], sizes[0], sizes[1]);
  definition::Sized chosen;
  try {
    chosen = resolve(fusion, {}, sizes);
  } catch (const Error& error) {
    // A slice that is typed as one element must have one, since that is what broadcasts.
    const auto must_be_one = [&](std::size_t axis, const Item& item, const Sizes& picked) {
      const auto alone =
          definition_of(fmt::format("def f(m: i64[T, S]):\n    return m[{}{}]\n", axis == 0 ? "" : ":, ", item.text()));
      return !item.is_index && picked.size() != 1 && alone->signature().outputs[0].shape[axis] == 1;
    };
    INFO(error.what());
    CHECK((!down || !across || must_be_one(0, rows, *down) || must_be_one(1, columns, *across)));
    return false;
  }
  REQUIRE((down && across));
  Sizes shape{1};
  if (!rows.is_index) shape.insert(shape.begin(), std::ssize(*down));
  if (!columns.is_index) shape.push_back(std::ssize(*across));
  const definition::Definition& used = *chosen.definition;
  CHECK(evaluate(used.signature().outputs[0].shape, sizes) == shape);
  Sizes expected;
  for (const std::int64_t row : *down)
    append(expected, mapped(*across, [&](std::int64_t i) { return row * sizes[1] + i; }));
  const Elements table = tabulated(sizes[0] * sizes[1], [](std::int64_t i) { return ir::Number{i}; });
  const auto plan = plan::partition(used.fusion()->descriptor, used.classify(sizes, true));
  CHECK(mapped(interpret(plan, used.signature(), sizes, {table}, {})[0], std::mem_fn(&ir::Number::bits)) == expected);
  return true;
}

Input table(std::int64_t rows) {
  Numbers values(static_cast<std::size_t>(rows) * 2);
  std::iota(values.begin(), values.end(), 0);
  return {{rows, 2}, values};
}

const std::string kColumn = "def f(m: f32[T, 2]):\n    return m[:10, 0]\n";

TEST_SUITE_BEGIN("subscripts");

TEST_CASE("a subscript picks what Python's would at every size, and its text keeps its ID") {
  std::size_t launched = 0;
  for (const std::uint64_t seed : test_seeds(150)) {
    Random random(seed);
    const Item rows = random_item(random);
    const Item columns = random_item(random);
    const std::string text =
        fmt::format("def f(m: i64[T, S]):\n    return m[{}, None, {}]\n", rows.text(), columns.text());
    INFO(text);
    const definition::SharedDefinition fusion = definition_of(text);
    CHECK(definition_of(frontend::text_of(*fusion))->id() == fusion->id());
    for (int i = 0; i < 8; ++i) {
      const Sizes sizes{random.between(0, 9), random.between(0, 7)};
      INFO("T=", sizes[0], ", S=", sizes[1]);
      launched += check_subscript(fusion, rows, columns, sizes) ? 1U : 0U;
    }
  }
  CHECK(launched > 500);
}

TEST_CASE("slices that are cut short and indices of -1 run on the device") {
  CHECK(compute(kColumn, {table(3)}).at(0) == Numbers{0, 2, 4});
  CHECK(compute(kColumn, {table(11)}).at(0).size() == 10);
  const Fusion last = fusion_of("def f(m: f32[T, 2], y: f32[S]):\n    return m[-S]\n");
  CHECK(compute(last, {table(7), {{1}, {0}}}).at(0) == Numbers{12, 13});
  CHECK(compute(last, {table(7), {{7}, {0}}}).at(0) == Numbers{0, 1});
  CHECK_REFUSED(compute(last, {table(7), {{8}, {0}}}), "f cannot run with T=7, S=8");
  const Fusion middle = fusion_of("def f(m: f32[T, 2]):\n    return m[-(T // 2)]\n");
  CHECK(compute(middle, {table(7)}).at(0) == Numbers{8, 9});
  CHECK(compute(middle, {table(3)}).at(0) == Numbers{4, 5});
  CHECK(compute("def f(m: f32[T, 2]):\n    return reshape(m[:10], [-1])\n", {table(2)}).at(0) == Numbers{0, 1, 2, 3});
  CHECK(compute("def f(m: f32[T, 2]):\n    dm, = grad(m[:10, 1], 3.0, [m])\n    return dm\n", {table(2)}).at(0) ==
        Numbers{0, 3, 0, 3});

  const Stream stream(cache());
  CHECK(call(fusion_of(kColumn), {stream.full(DType::F32, {3, 2}, 1)}).at(0).shape() == Sizes{3});
}

TEST_CASE("only a function that needs a stand-in has one, and its ID is that of the plain form") {
  CHECK(definition_of(kColumn)->stand_in != nullptr);
  CHECK(definition_of(kColumn)->id() ==
        definition_of("def f(m: f32[T, 2]):\n    return reshape(m[:10, :1], [10])\n")->id());
  for (const char* body : {"m[:10]", "m[0]", "m[-1, None]", "m[T - 1]", "m[T // 2]", "m[:, 0]"})
    CHECK(definition_of(fmt::format("def f(m: f32[T, 2]):\n    unused = m[:10, 0]\n    return {}\n", body))->stand_in ==
          nullptr);
}

TEST_CASE_FIXTURE(Workspace, "a warm line covers a stand-in, which leaves the name to its fusion") {
  write("f.fuse", kColumn + "warm(f, T=[7, 12])\n");
  json("warm f.fuse --no-tune");
  json("warm f.fuse --dim T=7 --no-tune");
  CHECK(cli("prune --superseded").status == 0);
  for (const char* size : {"7", "12"})
    CHECK(json(fmt::format("run f.fuse --dim T={} --on-miss fail", size))["results"][0]["name"] == "f");

  Cache shipped(queue().get(), {.path = "", .shipped = {*this / "cache.db"}, .on_miss = OnMiss::Fail});
  const Fusion fusion = fusion_of(kColumn);
  CHECK(shipped.find("f").id() == fusion.id());
  CHECK(shipped.preload({fusion}) == shipped.preload());
  for (const Fusion& form : {fusion, shipped.find("f"), Fusion::deserialize(fusion.serialize())})
    CHECK(compute(form, {table(5)}, shipped).at(0) == Numbers{0, 2, 4, 6, 8});
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
