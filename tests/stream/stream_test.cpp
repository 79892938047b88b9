#include <thread>

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/random.hpp"
#include "stream/recorder.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

using Floats = std::vector<float>;

struct Fresh {
  [[nodiscard]] Tensor ones(const Sizes& shape) const {
    return stream.tensor(
        shape, Floats(static_cast<std::size_t>(element_count(ir::Shape(shape.begin(), shape.end())).constant()), 1));
  }

  Cache own{queue().get(), {.path = ""}};
  Stream stream{own};
};

void check_outputs(const std::vector<Tensor>& outputs, const std::vector<std::vector<reference::Estimate>>& expected) {
  for (std::size_t which = 0; which < outputs.size(); ++which) {
    const DType type = outputs[which].type();
    const std::size_t width = size_of(type);
    const stream::Cell& cell = *detail::Access::cell(outputs[which]);
    const std::string bytes = cell.stream->queue().read(outputs[which].buffer(), 0, cell.bytes());
    REQUIRE(bytes.size() == expected[which].size() * width);
    std::size_t right = 0;
    while (right < expected[which].size() &&
           agrees(ir::load_element(&bytes[right * width], type), expected[which][right], type))
      ++right;
    CHECK(right == expected[which].size());
  }
}

TEST_SUITE_BEGIN("stream");

TEST_CASE("random programs agree with the reference, fused or not, while tensors are dropped and moved") {
  // PoCL shows two devices, if it has not started yet.
  setenv("POCL_DEVICES", "pthread basic", 0);
  const std::size_t last = opencl::list_devices().size() - 1;
  const Cache first({.path = "", .device = "0"});
  const Cache second({.path = "", .device = std::to_string(last)});
  const std::array streams{Stream(first), Stream(second, {.queue_length = 5})};
  const Stream unfused(first, {.fusion = false});
  int programs = 0;
  for (const std::uint64_t seed : test_seeds(36)) {
    const RandomGraph graph = random_graph(seed);
    const Fusion& fusion = graph.fusion;
    const Sizes& sizes = graph.sizes;
    // A stream rounds a narrow float wherever it drains, which the reference cannot know.
    if (fusion.text().find("f16") != std::string::npos) continue;
    INFO(fusion.text(), ir::to_string(sizes));
    const std::vector<std::string> contents = random_contents(fusion, sizes);
    const auto expected = reference_outputs(fusion, sizes, contents);
    check_outputs(replay(fusion, sizes, streams[0], upload(fusion, sizes, streams[0], contents)), expected);
    if (++programs > 5) continue;
    check_outputs(replay(fusion, sizes, unfused, upload(fusion, sizes, unfused, contents)), expected);
    Random random(seed);
    std::size_t where = 0;
    const auto wander = [&](const std::vector<Tensor*>& alive) -> const Stream& {
      where = random.below(4) == 0 ? 1 - where : where;
      for (Tensor* tensor : alive) *tensor = tensor->to(streams.at(where));
      return streams.at(where);
    };
    check_outputs(replay(fusion, sizes, streams[0], upload(fusion, sizes, streams[0], contents), wander), expected);
  }
  CHECK(programs > 5);
}

TEST_CASE_FIXTURE(Fresh, "a chain is one kernel, and writes only what is held") {
  const Tensor x = ones({1024});
  Tensor y = relu(exp(x * 0) + x);
  CHECK(own.stats().launches == 0);
  CHECK((std::move(y) * 3 - 1).read<float>() == Floats(1024, 5));
  CHECK(own.stats().launches == 1);
  CHECK(stream.pooled_bytes() == 2 * 4096);

  setenv("FUSION_CACHE_FUSION", "0", 1);
  const Stream unfused(own);
  unsetenv("FUSION_CACHE_FUSION");
  CHECK((x.to(unfused) * 3 - 1).read<float>() == Floats(1024, 2));
  CHECK(own.stats().launches == 3);
}

TEST_CASE_FIXTURE(Fresh, "a dead input's buffer is reused in place, and a held or wrapped one never is") {
  Tensor x = ones({1024});
  cl_mem home = x.buffer();
  for (int i = 0; i < 10; ++i) {
    x = x + 1;
    CHECK(x.buffer() == home);
  }
  const Tensor before = x;
  x = x + 1;
  CHECK(x.read<float>() == Floats(1024, 12));
  CHECK(before.read<float>() == Floats(1024, 11));

  const opencl::Memory mine = queue().upload(bytes_of(DType::F32, {1, 2, 3}));
  Tensor wrapped = stream.wrap(DType::F32, {3}, mine.get());
  wrapped = wrapped * 2;
  stream.flush();
  wrapped = slice(wrapped, 0, {}, {}, -1);
  CHECK(wrapped.read<float>() == Floats{6, 4, 2});
  CHECK(numbers_of(DType::F32, queue().read(mine.get(), 0, 12)) == Numbers{1, 2, 3});
}

TEST_CASE_FIXTURE(Fresh, "a buffer that is too small, of another context or write-only cannot be wrapped") {
  const auto write_only = opencl::Memory::make("making a buffer", clCreateBuffer, queue().context(),
                                               cl_mem_flags{CL_MEM_WRITE_ONLY}, std::size_t{12}, nullptr);
  const opencl::Memory small = queue().allocate(8);
  const opencl::Memory foreign = opencl::Queue(queue().device()).allocate(12);
  CHECK_REFUSED(stream.wrap(DType::F32, {3}, small.get()), "takes 12 bytes, but the buffer has 8");
  CHECK_REFUSED(stream.wrap(DType::F32, {3}, foreign.get()), "another context");
  CHECK_REFUSED(stream.wrap(DType::F32, {3}, write_only.get()), "CL_MEM_WRITE_ONLY");
}

TEST_CASE_FIXTURE(Fresh, "new sizes in a bucket and new numbers compile nothing, even where sizes happen to be equal") {
  const auto run = [&](std::int64_t rows, std::int64_t columns, float gain) {
    const Tensor flat = reshape(ones({rows, 3, columns}) * gain, {rows * 3, columns});
    const Tensor y = sum(slice(reshape(flat + ones({columns}), {rows, -1}), 1, 0, 2 * columns + 1), {1});
    CHECK(y.read<float>() == Floats(static_cast<std::size_t>(rows), static_cast<float>(2 * columns + 1) * (gain + 1)));
    return own.stats().compiles;
  };
  const std::size_t compiles = run(21, 21, 2);
  CHECK(run(19, 21, 0.5) == compiles);
  CHECK(run(21, 19, -7) == compiles);
}

TEST_CASE_FIXTURE(Fresh, "an error comes from the operation that causes it, and the stream goes on") {
  const Tensor x = ones({2, 3}) + 1;
  CHECK_REFUSED(x + ones({4}), "cannot broadcast [2, 3] against [4]");
  CHECK_REFUSED(matmul(x, x), "cannot multiply");
  CHECK_REFUSED(x + cast(x, DType::I32), "convert one with cast");
  CHECK_REFUSED(reshape(x, {2.0, 3}), "a size must be an integer");
  CHECK((cast(x, DType::I8) + 100).shape() == Sizes{2, 3});
  CHECK_REFUSED(cast(x, DType::I8) + 200, "does not fit in i8");
  CHECK_REFUSED(x + x.to(Stream(own)), "different streams");
  CHECK_REFUSED(x + Tensor(), "this tensor is empty");
  CHECK_REFUSED(x + Builder("f").dimension("N"), "plain number");
  CHECK_REFUSED(x.read<double>(), "cannot be read as f64");
  CHECK_REFUSED(stream.tensor({2, 2}, Floats(3)), "takes 16 bytes, but the data has 12");
  CHECK(where(x > 1, cast(x, DType::F16) * 0.5, 0).read<std::uint16_t>() == std::vector<std::uint16_t>(6, 0x3C00));
}

TEST_CASE_FIXTURE(Fresh, "a long chain drains by itself, and more than 64 sizes still fuse") {
  const Stream bounded(own, {.queue_length = 50});
  Tensor x = ones({8}).to(bounded);
  for (int i = 0; i < 1000; ++i) x = x + 1;
  CHECK(own.stats().launches == 20);
  CHECK(own.stats().compiles <= 2);
  CHECK(x.read<float>() == Floats(8, 1001));

  std::vector<Tensor> parts;
  for (std::int64_t size = 2; size < 72; ++size) parts.push_back(slice(ones({size}), 0, 0, 1));
  CHECK(sum(concat(parts)).read<float>() == Floats{70});
}

TEST_CASE_FIXTURE(Fresh, "threads share a stream, or have one each") {
  const Tensor shared = ones({64}) * 2;
  std::array<int, 4> right{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(right.size());
    for (std::size_t thread = 0; thread < right.size(); ++thread) {
      threads.emplace_back([&, thread] {
        const Stream mine = thread < 2 ? stream : Stream(own);
        Tensor x = shared.to(mine);
        for (int i = 1; i <= 30; ++i)
          right.at(thread) += (x = x + 1).read<float>() == Floats(64, static_cast<float>(2 + i)) ? 1 : 0;
      });
    }
  }
  CHECK(right == std::array{30, 30, 30, 30});
}

TEST_CASE_FIXTURE(Fresh,
                  "a hand-written kernel stands in the stream with its own backward, and gradients cross streams") {
  const Fusion cube =
      KernelBuilder(
          "cube",
          "kernel void cube(global float* x, global float* y) { int i = get_global_id(0); y[i] = x[i] * x[i] * x[i]; }")
          .input("x", DType::F32, {"N"})
          .output("y", DType::F32, {"N"})
          .geometry({"N"})
          .finish();
  const CallOptions options{.backward = [](const auto& inputs, const auto& /*outputs*/, const auto& gradients) {
    return std::vector{3 * inputs[0] * inputs[0] * gradients[0]};
  }};
  const Tensor x = stream.tensor({3}, Floats{1, 2, 3});
  Tape tape;
  const Tensor loss = sum(call(cube, {x * 2}, options).at(0).to(Stream(own)));
  const std::vector<Tensor> flows = tape.grad(loss, {x, ones({2})});
  CHECK(loss.read<float>() == Floats{288});
  CHECK((flows[0] + x).read<float>() == Floats{25, 98, 219});
  CHECK(flows[1].read<float>() == Floats{0, 0});
  CHECK_REFUSED(tape.grad(loss, {x}), "once");
  Tape another;
  CHECK_REFUSED(another.grad(call(cube, {x}).at(0), {x}), "cube was called without a backward");
}

TEST_CASE("a tape's gradients of logsumexp and log_softmax do not rest on their stored results") {
  const Fresh fresh;
  const Tensor x = fresh.stream.tensor({2, 4}, Floats{-1e9F, -1e9F, -1e9F, -1e9F, 3e7F, 3e7F, 3e7F, 3e7F});
  Tape tape;
  const Tensor total = logsumexp(x, {-1});
  CHECK(total.read<float>() == Floats{-1e9F, 3e7F + 2});
  for (const float flow : tape.grad(sum(total), {x})[0].read<float>()) CHECK(flow == doctest::Approx(0.25));

  // In bf16, -log(4096) is off by 0.005, and so would each of these zeros be.
  const Tensor narrow = cast(fresh.ones({4096}), DType::BF16);
  Tape another;
  const Tensor logarithms = log_softmax(narrow);
  CHECK(cast(logarithms, DType::F32).read<float>()[0] == doctest::Approx(-8.318).epsilon(1e-3));
  const Tensor flows = another.grad(sum(logarithms), {narrow})[0];
  CHECK(max(abs(cast(flows, DType::F32))).read<float>()[0] < 1e-6);
}

TEST_CASE("a network learns Fashion-MNIST in flat memory, and its second run compiles nothing") {
  Workspace here;
  const auto first = here.run({"example-train", "3"}).json();
  CHECK(first["accuracy"] >= 0.85);
  CHECK(first["compiles_after_first_steps"] == 0);
  CHECK(first["pooled_bytes"] == first["pooled_bytes_after_first_epoch"]);
  const Ended second = here.run({"example-train", "1"}, here.on_a_new_machine());
  CHECK(second.json()["compiles"] == 0);
  CHECK(!second.compiled());
}

TEST_CASE("warm with no file tunes what a stream recorded") {
  Workspace here;
  const auto run = [&] {
    const Cache opened(queue().get(), {.path = here / "cache.db"});
    const Tensor x = Stream(opened).tensor({2, 3}, Floats{1, 2, 3, 4, 5, 6});
    CHECK(sum(slice(x * 2, 1, 1), {1}).read<float>() == Floats{10, 22});
    return opened.stats().compiles;
  };
  CHECK(run() == 1);
  CHECK(here.json("warm --budget 3s")["results"].at(0)["tuned"] == true);
  CHECK(run() == 0);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
