#include <sys/wait.h>

#include <thread>

#include "store/store.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

using namespace std::chrono_literals;

/// A kernel whose default is far slower than its other configurations. Their results differ within the tolerance.
struct Improvable : Workspace {
  static constexpr std::int64_t kCount = 1024;

  static Fusion kernel(const std::vector<std::int64_t>& values = {0, 1}) {
    return KernelBuilder("k", R"(kernel void k(global float* x, global float* y) {
             float slow = x[get_global_id(0)];
             for (int i = 0; i < (P > 0 ? 0 : 10000); ++i) slow = slow * 0.5f + 1;
             y[get_global_id(0)] = slow > 1e30f ? slow : 1 + (P > 0) * 0x1p-20f;
           })")
        .parameter("P", values)
        .input("x", DType::F32, {"1024"})
        .output("y", DType::F32, {"1024"})
        .geometry({"1024"}, {"8"})
        .finish();
  }

  static bool is_tuned(const Fusion& fusion, Cache& through) {
    const Numbers y = compute(fusion, {{{kCount}, {0}}}, through).at(0);
    REQUIRE((y == Numbers(kCount, 1) || y == Numbers(kCount, 1 + 0x1p-20)));
    return y[0] != 1;
  }

  Cache open(OnMiss on_miss = OnMiss::TuneInBackground) {
    return Cache(queue().get(), {.path = *this / "cache.db", .on_miss = on_miss, .tune_budget = 300s});
  }

  [[nodiscard]] std::vector<store::Trial> trials() const {
    return store::Store(*this / "cache.db", store::Access::Read).list<store::Trial>();
  }
};

TEST_SUITE_BEGIN("background tuning");

TEST_CASE_FIXTURE(Improvable, "threads get the default at once, and the winner from some launch on") {
  const Fusion fusion = kernel();
  {
    Cache application = open();
    CHECK(!is_tuned(fusion, application));
    CHECK(application.stats().trials == 0);
    const auto launch_until_tuned = [&] {
      CHECK(eventually([&] {
        std::this_thread::sleep_for(200ms);
        return is_tuned(fusion, application);
      }));
      CHECK(is_tuned(fusion, application));
    };
    const std::jthread other(launch_until_tuned);
    launch_until_tuned();
    CHECK(application.wait_for_background(2min));
    CHECK(application.stats().trials == 2);
  }
  Cache next = open();
  CHECK(is_tuned(fusion, next));
  CHECK(next.wait_for_background(0s));
  CHECK(next.stats().compiles == 0);
}

TEST_CASE_FIXTURE(Improvable, "nothing is timed while the program has work on its queue") {
  const Fusion fusion = kernel();
  Cache before = open(OnMiss::Compile);
  REQUIRE(!is_tuned(fusion, before));
  const auto gate = opencl::Event::make("creating an event", clCreateUserEvent, queue().context());
  const opencl::Memory x = queue().allocate(4 * kCount);
  const opencl::Memory y = queue().allocate(4 * kCount);
  Cache application = open();
  application.launch(fusion, {{x.get(), {kCount}}}, {{y.get(), {kCount}}}, {.wait_for = {gate.get()}});
  CHECK(!application.wait_for_background(4s));
  CHECK(trials().empty());
  clSetUserEventStatus(gate.get(), CL_COMPLETE);
  CHECK(application.wait_for_background(2min));
  CHECK(is_tuned(fusion, application));
}

TEST_CASE_FIXTURE(Improvable, "closing a cache ends its threads and workers, and the next search goes on from there") {
  const Fusion fusion = kernel({0, 1, 2, 3, 4, 5, 6, 7});
  {
    Cache application = open();
    CHECK(!is_tuned(fusion, application));
    REQUIRE(eventually([&] { return trials().size() >= 2; }));
  }
  const std::size_t kept = trials().size();
  CHECK(kept < 8);
  CHECK(waitpid(-1, nullptr, WNOHANG) == -1);
  CHECK(
      std::ranges::all_of(trials(), [](const store::Trial& trial) { return trial.outcome == store::Outcome::Right; }));
  Cache next = open();
  CHECK(!is_tuned(fusion, next));
  CHECK(next.wait_for_background(4min));
  CHECK(next.stats().trials == 8 - kept);
  CHECK(is_tuned(fusion, next));
}

TEST_CASE("a generated fusion is right at every launch while other threads tune it, and so is a stream") {
  Workspace here;
  const Fusion fusion = fusion_of("def f(x: f32[N, 96], w: f32[96, 40]): return softmax(x @ w)");
  Words warnings;
  Cache application(queue().get(), {.path = here / "cache.db",
                                    .on_miss = OnMiss::TuneInBackground,
                                    .tune_budget = 2s,
                                    .log = [&](std::string_view text) { warnings.emplace_back(text); }});
  const Stream stream(application);
  const std::vector<float> ones(4096, 1);
  CHECK(eventually([&] {
    check_against_reference(fusion, {24}, Layout::Dense, {}, application);
    CHECK(sum(stream.tensor({4096}, ones)).read<float>().at(0) == 4096);
    return application.wait_for_background(300ms);
  }));
  check_against_reference(fusion, {24}, Layout::Dense, {}, application);
  CHECK(sum(stream.tensor({4096}, ones)).read<float>().at(0) == 4096);
  CHECK(warnings == Words{});
  const auto plans = store::Store(here / "cache.db", store::Access::Read).list<store::Plan>();
  CHECK(plans.size() == 2);
  // On a slow machine, the budget may not reach both kernels of the first.
  CHECK(application.stats().trials >= 2);
  CHECK(std::ranges::any_of(plans, [](const store::Plan& plan) { return plan.time_ns > 0; }));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
