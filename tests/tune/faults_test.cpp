// Candidates that really crash, hang and lie. They are for a CPU's driver only: on a GPU they could take the card down.

#include <csignal>

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "runtime/warm.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

using store::Outcome;

/// Doubles its input. Mode 0 is right and slow, the last is right and fast, and those between misbehave.
constexpr const char* kSource = R"(
kernel void twice(const global float* x, global float* y, int n) {
  const int i = get_global_id(0);
#if MODE == 0
  for (volatile int wait = 0; wait < 300; ++wait) {}
#elif MODE == 1
  return;
#elif MODE == 2
  y[i] = x[i]; return;
#elif MODE == 3
  y[i] = NAN; return;
#elif MODE == 4
  *(volatile global int*)(size_t)(8 + i) = 1;
#elif MODE == 5
  for (volatile int forever = 1; forever;) {}
#elif MODE == 6
  this does not compile;
#elif MODE == 7
  y[n] = 0;
#elif MODE == 8
  if (n % 2 == 1 && i == n - 1) return;
#elif MODE == 9
  if (i >= 1000) return;
#endif
  y[i] = 2 * x[i];
})";

Fusion twice(const std::vector<std::int64_t>& modes) {
  return KernelBuilder("twice", kSource)
      .parameter("MODE", modes)
      .input("x", DType::F32, {"N"})
      .output("y", DType::F32, {"N"})
      .size(DType::I32, "N")
      .geometry({"N"}, {"1"})
      .finish();
}

struct Search {
  Search() { REQUIRE(queue().device().target.is_cpu); }

  runtime::Warmed warm(const Fusion& fusion, double budget = 300) {
    runtime::Warmed warmed =
        runtime::warm(queue().device(), catalog, {runtime::Case::of(detail::Access::shared(fusion), {1000})},
                      {.budget_seconds = budget, .deadline_seconds = 5});
    warmed.require_success();
    return warmed;
  }
  store::Trial trial(int mode) {
    const auto trials = catalog.list<store::Trial>();
    const auto found = std::ranges::find(trials, fmt::format("MODE={}", mode), &store::Trial::config);
    REQUIRE(found != trials.end());
    return *found;
  }

  std::string expected_warning = "no warning";
  store::Catalog catalog{"", {}, [this](std::string_view warning) {
                           CHECK(std::string(warning).c_str() == doctest::Contains(expected_warning.c_str()));
                         }};
};

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& task : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", parent))) {
    for (const std::string& word : split(read_file(task.path() / "children", 4096), ' ')) {
      if (const auto child = parse_number<pid_t>(word)) children.push_back(*child);
    }
  }
  return children;
}

bool is_running(pid_t process) {
  try {
    return read_file(fmt::format("/proc/{}/stat", process), 4096).find(") Z ") == std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

TEST_SUITE_BEGIN("tuning faults");

TEST_CASE_FIXTURE(Search, "candidates that lie, crash, hang or do not build are recorded, and never win or rerun") {
  const Fusion fusion = twice({0, 1, 2, 3, 4, 5, 6, 7, 10});
  CHECK(warm(fusion).plans.at(0).steps.at(0).config == "MODE=10");
  const std::vector<std::tuple<int, Outcome, const char*>> expected{
      {1, Outcome::Wrong, "is nan, and should be"}, {2, Outcome::Wrong, "y[0] is"},
      {3, Outcome::Wrong, "is nan, and should be"}, {4, Outcome::Crashed, "Segmentation fault"},
      {5, Outcome::TimedOut, "no answer within 5"}, {6, Outcome::BuildFailed, "does not compile"},
      {7, Outcome::Wrong, "past the end of y"}};
  for (const auto& [mode, outcome, reason] : expected) {
    const store::Trial found = trial(mode);
    CHECK(name_of(found.outcome) == name_of(outcome));
    CHECK(found.detail.c_str() == doctest::Contains(reason));
  }
  CHECK(warm(fusion, 600).totals.trials == 0);
}

TEST_CASE_FIXTURE(Search, "a candidate that is right only at the tuned size does not win its bucket") {
  expected_warning = "leaves a part of the output unwritten";
  CHECK(warm(twice({0, 8, 9})).plans.at(0).steps.at(0).config == "MODE=0");
  CHECK(trial(8).detail.c_str() == doctest::Contains("with N=761"));
  CHECK(trial(9).detail.c_str() == doctest::Contains("with N=1024"));
}

TEST_CASE_FIXTURE(Search, "a default that writes nothing is no reference") {
  CHECK_REFUSED(warm(twice({1, 0})), "the reference changes no output");
}

TEST_CASE("an interrupted search leaves no worker, and the next one goes on from its trials") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[64, 96], w: f32[96, 80]): return x @ w");
  std::vector<store::Trial> stored;
  for (const int signal : {SIGINT, SIGKILL}) {
    const std::vector<store::Trial> earlier = stored;
    const Process search = here.start({"fusion-cache", "warm", "f.fuse", "--budget", "10m"});
    REQUIRE(eventually([&] {
      stored = store::Catalog(here / "cache.db", {}, [](std::string_view) {}).list<store::Trial>();
      return stored.size() >= earlier.size() + 2;
    }));
    const std::vector<pid_t> workers = children_of(search.id);
    kill(search.id, signal);
    CHECK(search.wait().status == 128 + signal);
    CHECK(!workers.empty());
    CHECK(eventually([&] { return std::ranges::none_of(workers, is_running); }));
    const auto kept = mapped(stored, [](const store::Trial& trial) { return encode(trial); });
    for (const store::Trial& trial : earlier) CHECK(contains(kept, encode(trial)));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
