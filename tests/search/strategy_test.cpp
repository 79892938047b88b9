#include "search/strategy.hpp"

#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "base/collections.hpp"
#include "base/hash.hpp"

namespace fusion_cache::search {
namespace {

using Points = std::vector<std::size_t>;
using Timer = std::function<std::optional<double>(std::size_t point)>;

/// Every combination of `values` powers of two, or every `stride`th one.
Space grid(std::size_t parameters, std::size_t values, std::size_t stride = 1) {
  std::vector<Parameter> axes(parameters);
  std::size_t combinations = 1;
  for (std::size_t i = 0; i < parameters; ++i, combinations *= values) {
    axes[i].name = "p" + std::to_string(i);
    for (std::size_t value = 0; value < values; ++value) axes[i].values.push_back(std::to_string(1U << value));
  }
  Space space(axes);
  std::vector<Space::Choice> choices(parameters);
  for (std::size_t combination = 0; combination < combinations; combination += stride) {
    std::size_t rest = combination;
    for (Space::Choice& choice : choices)
      choice = static_cast<Space::Choice>(std::exchange(rest, rest / values) % values);
    space.add(choices);
  }
  return space;
}

double steps_between(const Space& space, std::size_t a, std::size_t b) {
  double steps = 0;
  for (std::size_t i = 0; i < space.parameters().size(); ++i)
    steps += std::abs(space.choices(a)[i] - space.choices(b)[i]);
  return steps;
}

Timer bowl(const Space& space, std::size_t best) {
  return [&space, best](std::size_t point) { return 1 + steps_between(space, point, best); };
}

Points run(Strategy& strategy, const Timer& timer, std::size_t trials) {
  Points points;
  while (points.size() < trials) {
    const auto point = strategy.next();
    if (!point) break;
    strategy.report(*point, timer(*point));
    points.push_back(*point);
  }
  return points;
}

Points run(const Space& space, const Timer& timer, std::size_t trials, std::uint64_t seed = 1,
           std::vector<float> prior = {}) {
  Strategy strategy(space, seed, std::move(prior));
  return run(strategy, timer, trials);
}

void check_exhausted(const Space& space, const Timer& timer) {
  const Points points = run(space, timer, space.size() + 1);
  CHECK(points.size() == space.size());
  CHECK(std::set(points.begin(), points.end()).size() == space.size());
}

std::vector<float> prior_around(const Space& space, std::size_t ideal) {
  std::vector<float> prior(space.size());
  for (std::size_t point = 0; point < space.size(); ++point) {
    prior[point] = static_cast<float>(std::min(8.0, steps_between(space, point, ideal)));
  }
  return prior;
}

TEST_CASE("the search gives every point exactly once") {
  const Space space = grid(3, 5);
  check_exhausted(space, bowl(space, 17));
  check_exhausted(space, [](std::size_t) { return 1.0; });
  check_exhausted(space, [](std::size_t) { return std::nullopt; });
  check_exhausted(space, [](std::size_t point) { return std::array{0.0, 1e300, HUGE_VAL, std::nan("")}[point % 4]; });
}

TEST_CASE("the search copes with no points, one point and no parameters") {
  for (const Space& space : {Space(), grid(0, 1), grid(3, 1)}) check_exhausted(space, bowl(space, 0));
}

TEST_CASE("the search copes with words and with parameters that do not apply") {
  std::vector<std::string> texts;
  for (const std::string size : {"1", "2", "3", "auto", "inf"}) {
    texts.push_back("layout=plain size=" + size);
    for (const std::string tile : {"-1", "0", "8"})
      texts.push_back(("layout=tiled size=" + size).append(" tile=").append(tile));
  }
  const Space space = Space::of_texts(texts);
  check_exhausted(space, bowl(space, 6));
}

TEST_CASE("the search depends on the seed, and not on the unit of time") {
  const Space space = grid(4, 6);
  const Timer timer = bowl(space, 500);
  const Timer in_nanoseconds = [&](std::size_t point) { return *timer(point) * 1e6; };
  CHECK(run(space, timer, 20, 7) == run(space, in_nanoseconds, 20, 7));
  CHECK(run(space, timer, 20, 7) != run(space, timer, 20, 8));
}

TEST_CASE("the search finds the best of thousands of points in tens of trials, despite failures") {
  const Space space = grid(5, 6);
  const std::size_t best = 3210;
  const Timer timer = [&](std::size_t point) {
    return space.choices(point)[0] == 5 ? std::nullopt : bowl(space, best)(point);
  };
  for (std::uint64_t seed = 0; seed < 3; ++seed) CHECK(contains(run(space, timer, 70, seed), best));
}

TEST_CASE("the search gets close to the best of a large constrained space") {
  const Space space = grid(6, 8, 3);
  const Timer timer = bowl(space, 54321);
  CHECK(std::ranges::min(mapped(run(space, timer, 80), timer)).value() <= 3);
}

TEST_CASE("suggested points come first, in order, unless they were tried") {
  const Space space = grid(3, 5);
  Strategy strategy(space, 1);
  for (const std::size_t point : Points{9, 4, 9, 30, 2}) strategy.suggest(point);
  strategy.report(30, 1.0);
  CHECK(run(strategy, bowl(space, 0), 3) == Points{9, 4, 2});
}

TEST_CASE("a resumed search uses the earlier trials and repeats none") {
  const Space space = grid(5, 6);
  const std::size_t best = 3210;
  const Timer timer = bowl(space, best);
  Strategy strategy(space, 1);
  for (std::size_t point = 0; point < space.size(); point += 19) {
    strategy.report(point, std::nullopt);
    strategy.report(point, timer(point));
  }
  const Points points = run(strategy, timer, 25);
  CHECK(contains(points, best));
  CHECK(std::ranges::none_of(points, [](std::size_t point) { return point % 19 == 0; }));
}

TEST_CASE("points that are out together are not all alike") {
  const Space space = grid(5, 6);
  Strategy strategy(space, 1);
  run(strategy, bowl(space, 3210), 12);
  Points out;
  while (out.size() < 12) out.push_back(strategy.next().value());
  CHECK(std::set(out.begin(), out.end()).size() == out.size());
  CHECK(std::ranges::count_if(out, [&](std::size_t point) { return steps_between(space, point, out[0]) > 2; }) >= 6);
}

TEST_CASE("the first points have a low prior") {
  const Space space = grid(4, 6);
  const std::vector<float> prior = prior_around(space, 500);
  for (const std::size_t point : run(space, bowl(space, 500), 6, 1, prior)) CHECK(prior[point] <= 3);
}

TEST_CASE("the trials overrule a wrong prior") {
  const Space space = grid(4, 6);
  CHECK(contains(run(space, bowl(space, 1000), 60, 1, prior_around(space, 0)), std::size_t{1000}));
}

}  // namespace
}  // namespace fusion_cache::search
