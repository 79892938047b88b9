// Verification must reject every broken kernel that changes a result. scripts/mutate runs many more mutants than CI.

#include <iostream>

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "runtime/draft.hpp"
#include "support/harness.hpp"
#include "tune/worker_pool.hpp"
#include "verify/mutants.hpp"

namespace fusion_cache::test {
namespace {

using Kind = build::Command::Kind;

constexpr double kDeadlineSeconds = 20;
constexpr int kOracleSizes = 16;

/// For each program and kind of fault. Without it, only the sample runs.
std::optional<std::size_t> whole_count() { return parse_number<std::size_t>(environment("FUSION_CACHE_TEST_MUTANTS")); }

/// Tells whether a program changes a result, at a cost that verification cannot afford: it computes every element, on
/// other data, at random sizes of the bucket and in each layout.
class Oracle {
 public:
  Oracle(const build::Problem& problem, Random& random) : problem_(problem), seed_(random.below(1'000'000)) {}

  /// What is wrong with the program in slot 0.
  std::optional<std::string> fault_of(build::Runner& runner) {
    if (loads_.empty()) prepare();
    runner.loaded = {};
    for (const build::Command& load : loads_) {
      REQUIRE(runner.ask(load).is_right());
      const build::Reply reply = runner.ask({Kind::CheckWhole});
      if (!reply.is_right()) return fmt::format("at {}: {}", ir::to_string(load.test->sizes), reply.detail);
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::vector<verify::Layout> layouts() const {
    using enum verify::Layout;
    if (!problem_.is_generated()) return {Plain};
    return problem_.identity().variant.dense ? std::vector{Plain, Word} : std::vector{Padded, Scattered, Element};
  }

  void prepare() {
    Random random(seed_);
    const auto random_size = [&](const plan::Range& range) {
      return random.between(divide_up(range.low, range.multiple), range.high / range.multiple) * range.multiple;
    };
    for (int i = 0; i < kOracleSizes; ++i) {
      verify::TestCase test = problem_.test_case(
          {.sizes = i == 0 ? problem_.identity().sizes : mapped(problem_.identity().variant.dimensions, random_size),
           .layout = layouts()[loads_.size() % layouts().size()],
           .seed = 1000 + random.below(1'000'000)});
      if (problem_.is_generated()) {
        auto answers = test.evaluator(problem_.definition().fusion()->descriptor).all_outputs();
        for (std::size_t which = 0; which < answers.size(); ++which)
          test.tensors[test.tensors.size() - answers.size() + which].samples = {{0, std::move(answers[which])}};
      }
      loads_.push_back({.kind = Kind::Load, .test = std::move(test)});
    }
  }

  const build::Problem& problem_;
  std::uint64_t seed_;
  std::vector<build::Command> loads_;
};

class Experiment {
 public:
  Experiment(const build::Problem& problem, const opencl::Device& device)
      : problem_(problem),
        random_(problem.identity().kernel.low +
                parse_number<std::uint64_t>(environment("FUSION_CACHE_TEST_SEED")).value_or(0)),
        suite_(problem, device, build::Effort::Thorough),
        oracle_(problem, random_) {
    worker_.set_deadline(kDeadlineSeconds);
  }

  /// Tries the family's first configuration and, in the whole test, a random one.
  void run(const std::string& family, const std::vector<std::string>& configs) {
    mutate(family, configs.front());
    if (whole_count() && configs.size() > 1) mutate(family, configs[1 + random_.below(configs.size() - 1)]);
  }

 private:
  build::Reply compile(const program::Program& program, std::uint32_t slot = 0) {
    return worker_.ask({.kind = Kind::Build, .slot = slot, .program = program, .symbols = problem_.shape().symbols()});
  }

  /// The program in slot 0, as the finals check a winner: a generated one beside another configuration.
  build::Reply verify(const std::string& config) {
    if (!problem_.is_generated()) return suite_.verify(worker_, 0);
    const std::vector<std::string> firsts = problem_.first_configs(2);
    REQUIRE(compile(problem_.program(firsts.at(firsts[0] == config ? 1 : 0)), 1).detail == "");
    return suite_.verify(worker_, 0, 1);
  }

  void mutate(const std::string& family, const std::string& config) {
    INFO(problem_.identity().name, ": ", config);
    program::Program program = problem_.program(config);
    REQUIRE(compile(program).detail == "");
    REQUIRE(verify(config).detail == "");
    REQUIRE(oracle_.fault_of(worker_).value_or("") == "");

    const Risk risk = queue().device().target.is_cpu ? Risk::Any : Risk::StaysInBounds;
    std::size_t rejected = 0;
    for (const Mutant& mutant : sample_of(mutants_of(program.source.text, risk), whole_count().value_or(1), random_)) {
      INFO(mutant.change);
      program.source.text = mutant.source;
      REQUIRE(compile(program).detail == "");
      const bool passes = verify(config).is_right();
      const std::optional<std::string> fault = passes ? oracle_.fault_of(worker_) : std::nullopt;
      CHECK_MESSAGE(!fault, "a survivor changes a result ", fault.value_or(""));
      rejected += passes ? 0 : 1;
      std::cout << fmt::format("mutant\t{}\t{}\t{}\n", family, mutant.fault,
                               !passes ? "rejected"
                               : fault ? "SURVIVED"
                                       : "harmless");
      // It may have damaged the process, and the next one must not be rejected for that.
      worker_.reset();
    }
    CHECK(rejected > 0);
  }

  const build::Problem& problem_;
  Random random_;
  build::Suite suite_;
  Oracle oracle_;
  tune::WorkerPool pool_{queue().device(), {}};
  tune::Worker worker_{pool_};
};

/// Mutates these families' programs for the fusion's only kernel, as written for each kind of device.
void mutate(const std::string& text, const Sizes& sizes, const std::set<std::string>& families,
            Layout layout = Layout::Dense) {
  std::set<std::string> met;
  for (const program::Target& target : targets()) {
    opencl::Device device = queue().device();
    device.target = target;
    runtime::Problems problems;
    const runtime::Draft draft(runtime::Case::of(definition_of(text), sizes, layout == Layout::Dense), device,
                               problems);
    REQUIRE(problems.size() == 1);
    const build::Problem& problem = *draft.problems()[0];
    std::vector<std::string> configs = problem.first_configs(SIZE_MAX);
    if (target.is_cpu == queue().device().target.is_cpu) append(configs, problem.candidates().rivals);
    Experiment experiment(problem, device);
    for (const std::string& family : families) {
      std::vector<std::string> own = configs;
      std::erase_if(own,
                    [&](const std::string& config) { return !(config + " ").starts_with("family=" + family + " "); });
      if (own.empty()) continue;
      experiment.run(family + (target.is_cpu ? " for CPUs" : " for GPUs"), own);
      met.insert(family);
    }
  }
  CHECK(met == families);
}

void mutate(const Fusion& kernel, const Sizes& sizes) {
  const definition::SharedDefinition definition = detail::Access::shared(kernel);
  const auto problem =
      build::Problem::make(definition, definition->classify(sizes, true), sizes, queue().device(), kernel.name());
  Experiment(*problem, queue().device()).run("hand-written", problem->first_configs(SIZE_MAX));
}

bool is_on_cpu() { return queue().device().target.is_cpu; }
bool is_on_gpu() { return !is_on_cpu(); }

std::set<std::string> on_tensor_cores(const std::string& mma, const std::string& wgmma) {
  return queue().device().target.has_wgmma() ? std::set{mma, wgmma} : std::set<std::string>{mma};
}

bool is_beyond_sample() { return skips(!whole_count(), "only scripts/mutate runs this"); }

TEST_SUITE_BEGIN("mutation");

TEST_CASE("mutants of a map") {
  mutate("def f(x: f32[M, N], b: f32[N], c: f32[M, 1]): return x * b + c", {70, 203}, {"stream"});
}

TEST_CASE("mutants of a strided map") {
  if (skips(is_on_gpu(), "with strides, a mutant could fault")) return;
  mutate("def f(x: f16[M, N], b: f16[N]): return x - b", {50, 100}, {"stream"}, Layout::Strided);
}

TEST_CASE("mutants of a transposition") {
  mutate("def f(a: f32[M, N], b: f32[N, M]): return a + transpose(b)", {100, 150}, {"transpose"});
}

TEST_CASE("mutants of a sum") { mutate("def f(x: f32[M, N]): return sum(x, axis=1)", {40, 1500}, {"reduce"}); }

TEST_CASE("mutants of a row by panels") {
  if (is_beyond_sample() || skips(is_on_gpu(), "only a CPU has panels")) return;
  mutate("def f(x: f32[1, 300], w: f32[12, 300, 16]): return x @ reshape(transpose(w, [1, 0, 2]), [300, 192])", {},
         {"row_panels"});
}

TEST_CASE("mutants of a matrix times a vector") {
  if (is_beyond_sample()) return;
  mutate("def f(x: f32[300], w: f32[70, 300]): return sum(w * tanh(x), axis=1)", {}, {"matvec"});
}

TEST_CASE("mutants of a softmax") {
  if (is_beyond_sample()) return;
  mutate("def f(x: f32[M, N]): return softmax(x)", {30, 400}, {"reduce"});
}

TEST_CASE("mutants of a maximum and its place") {
  if (is_beyond_sample()) return;
  mutate("def f(x: f32[M, N]): return max(x, axis=1), argmax(x, axis=1)", {20, 700}, {"reduce"});
}

TEST_CASE("mutants of strided sums of columns") {
  if (is_beyond_sample() || skips(is_on_gpu(), "with strides, a mutant could fault")) return;
  mutate("def f(x: f32[M, N]): return sum(x * x, axis=0)", {700, 50}, {"reduce"}, Layout::Strided);
}

TEST_CASE("mutants of a product") {
  const std::string layer = "def f(a: f32[M, K], w: f32[K, N], b: f32[N]): return a @ w + b";
  mutate(layer, {70, 45, 90}, is_on_cpu() ? std::set<std::string>{"packed", "tiles"} : std::set<std::string>{"tiles"});
}

TEST_CASE("mutants of a strided product") {
  if (is_beyond_sample() || skips(is_on_gpu(), "with strides, a mutant could fault")) return;
  mutate("def f(a: f32[M, K], w: f32[K, N]): return relu(a @ w)", {50, 150, 45}, {"packed", "tiles"}, Layout::Strided);
}

TEST_CASE("mutants of CLBlast's epilogue") {
  if (is_beyond_sample()) return;
  mutate("def f(a: f32[M, K], w: f32[K, N], b: f32[N]): return a @ w + b", {70, 45, 90}, {"clblast"});
}

TEST_CASE("mutants of a product on tensor cores") {
  if (skips(!queue().device().target.has_mma(), "this device has no tensor cores")) return;
  mutate("def f(a: f16[M, K], w: f16[K, N], b: f16[N]): return a @ w + b", {100, 200, 104},
         on_tensor_cores("tensor_cores", "wgmma"));
}

TEST_CASE("mutants of an attention") {
  mutate("def f(q: f32[T, 16], k: f32[S, 16], v: f32[S, 16]): return softmax(q @ transpose(k) / 4) @ v", {40, 90},
         is_on_cpu() ? std::set<std::string>{"attention_packed", "attention_tiles"}
                     : std::set<std::string>{"attention_tiles"});
}

TEST_CASE("mutants of an attention that decodes") {
  mutate("def f(q: f32[T, 16], k: f32[S, 16], v: f32[S, 16]): return softmax(q @ transpose(k) / 4) @ v", {3, 300},
         {"attention_decode"});
}

TEST_CASE("mutants of an attention on tensor cores") {
  if (skips(!queue().device().target.has_mma(), "this device has no tensor cores")) return;
  mutate("def f(q: f16[T, 64], k: f16[S, 64], v: f16[S, 64]): return softmax(q @ transpose(k) / 8) @ v", {100, 200},
         on_tensor_cores("attention_mma", "attention_wgmma"));
}

TEST_CASE("mutants of a hand-written stencil") {
  mutate(KernelBuilder("smooth", R"(
kernel void smooth(const global float* in, global float* out, int D0, int pitch) {
  const int x = get_global_id(0), y = get_global_id(1);
  if (x >= pitch || y >= D0) return;
  float sum = 0;
  for (int row = max(y - 1, 0); row <= min(y + 1, D0 - 1); ++row) {
    const float v0 = x > 0 ? in[row * pitch + x - 1] : 0;
    const float v1 = x + 1 < pitch ? in[row * pitch + x + 1] : 0;
    sum += in[row * pitch + x] + v0 + v1;
  }
  out[y * pitch + x] = sum / 9;
})")
             .parameter("GROUP", {16, 64})
             .input("in", DType::F32, {"H", "W"})
             .output("out", DType::F32, {"H", "W"})
             .size(DType::I32, "H")
             .size(DType::I32, "W")
             .geometry({"ceil(W / GROUP) * GROUP", "H"}, {"GROUP", "1"})
             .finish(),
         {50, 100});
}

TEST_CASE("mutants of a hand-written reduction") {
  mutate(KernelBuilder("lengths", R"(
kernel void lengths(const global float* in, global float* out, int D0, int pitch) {
  local float partial[GROUP];
  const int row = get_group_id(0), item = get_local_id(0);
  float sum = 0;
  for (int column = item; column < pitch; column += GROUP) {
    sum += in[row * pitch + column] * in[row * pitch + column];
  }
  partial[item] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item > 0) return;
  for (int other = 1; other < GROUP; ++other) {
    sum += partial[other];
  }
  out[row] = sqrt(sum);
})")
             .parameter("GROUP", {32, 8})
             .input("in", DType::F32, {"H", "W"})
             .output("out", DType::F32, {"H"})
             .size(DType::I32, "H")
             .size(DType::I32, "W")
             .geometry({"H * GROUP"}, {"GROUP"})
             .finish(),
         {40, 300});
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
