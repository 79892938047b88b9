#include <thread>

#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

opencl::Memory floats(const Numbers& values) { return queue().upload(bytes_of(DType::F32, values)); }
Numbers contents(const opencl::Memory& buffer, std::int64_t count) {
  return numbers_of(DType::F32, queue().read(buffer.get(), 0, 4 * count));
}

const Fusion& scaled() {
  static const Fusion kFusion = fusion_of("def scaled(x: f32[M, N], gain: f32 = 2): return x * gain");
  return kFusion;
}

TEST_SUITE_BEGIN("launch");

TEST_CASE("a launch takes offsets, strides and scalars") {
  const opencl::Memory x = floats({0, 1, 2, 3, 4, 5, 6});
  const opencl::Memory y = floats(Numbers(6, -1));
  cache().launch(scaled(), {{x.get(), {2, 3}, 1}}, {{y.get(), {2, 3}}});
  CHECK(contents(y, 6) == Numbers{2, 4, 6, 8, 10, 12});
  cache().launch(scaled(), {{x.get(), {2, 3}, 6, {-1, -2}}}, {{y.get(), {2, 3}}}, {.scalars = {10}});
  CHECK(contents(y, 6) == Numbers{60, 40, 20, 50, 30, 10});
}

TEST_CASE("an output may be the very view of an input, and any other overlap is refused") {
  const opencl::Memory x = floats({1, 2, 3, 4, 5, 6, 7, 8});
  cache().launch(scaled(), {{x.get(), {2, 3}}}, {{x.get(), {2, 3}}});
  CHECK(contents(x, 8) == Numbers{2, 4, 6, 8, 10, 12, 7, 8});
  CHECK_REFUSED(cache().launch(scaled(), {{x.get(), {2, 3}}}, {{x.get(), {2, 3}, 1}}), "overlaps input 'x'");
  CHECK_REFUSED(cache().launch(fusion_of("def f(x: f32[8]): return x[::-1]"), {{x.get(), {8}}}, {{x.get(), {8}}}),
                "cannot be written in place");
  const opencl::Memory y = floats(Numbers(6, 0));
  CHECK_REFUSED(cache().launch(scaled(), {{x.get(), {2, 3}}}, {{y.get(), {2, 3}, 0, {0, 1}}}), "in one place");

  const cl_buffer_region region{0, 24};
  const auto part = opencl::Memory::make("making a sub-buffer", clCreateSubBuffer, x.get(), cl_mem_flags{0},
                                         cl_buffer_create_type{CL_BUFFER_CREATE_TYPE_REGION}, &region);
  CHECK_REFUSED(cache().launch(scaled(), {{x.get(), {2, 3}, 2}}, {{part.get(), {2, 3}}}), "overlaps input 'x'");
}

TEST_CASE("wrong arguments are refused by name") {
  const opencl::Memory x = floats(Numbers(6, 1));
  const opencl::Memory y = floats(Numbers(6, 1));
  CHECK_REFUSED(cache().launch(scaled(), {{x.get(), {2, 3}}}, {}), "takes 1 input and 1 output");
  CHECK_REFUSED(cache().launch(scaled(), {{x.get(), {2, 3}}}, {{y.get(), {3, 2}}}), "out0");
  CHECK_REFUSED(cache().launch(scaled(), {{x.get(), {2, 3}, 1}}, {{y.get(), {2, 3}}}), "its buffer holds 6");
  CHECK_REFUSED(cache().launch(scaled(), {{nullptr, {2, 3}}}, {{y.get(), {2, 3}}}), "input 'x' has no buffer");
  CHECK_REFUSED(cache().launch(scaled(), {{x.get(), {2, 3}}}, {{y.get(), {2, 3}}}, {{1, 2}}), "takes 1 scalar");
}

TEST_CASE("a first launch refuses a buffer of another context, or one that its flags keep from kernels") {
  const auto flagged = [](cl_mem_flags flags) {
    return opencl::Memory::make("making a buffer", clCreateBuffer, queue().context(), flags, std::size_t{24}, nullptr);
  };
  const opencl::Memory foreign = opencl::Queue(queue().device()).allocate(24);
  const opencl::Memory x = flagged(CL_MEM_READ_ONLY);
  const opencl::Memory y = flagged(CL_MEM_WRITE_ONLY);
  queue().write(x.get(), 0, bytes_of(DType::F32, Numbers(6, 3)));
  Cache fresh(queue().get(), {.path = ""});
  const auto launch = [&](const opencl::Memory& from, const opencl::Memory& to) {
    fresh.launch(scaled(), {{from.get(), {2, 3}}}, {{to.get(), {2, 3}}});
  };
  CHECK_REFUSED(launch(foreign, y), "input 'x' belongs to another context");
  CHECK_REFUSED(launch(y, y), "input 'x' is CL_MEM_WRITE_ONLY");
  CHECK_REFUSED(launch(x, x), "output 'out0' is CL_MEM_READ_ONLY");
  launch(x, y);
  CHECK(contents(y, 6) == Numbers(6, 6));
}

TEST_CASE("a launch waits for events and not for the device, also out of order") {
  for (const cl_command_queue_properties order :
       std::array<cl_bitfield, 2>{0, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE}) {
    const auto own = opencl::QueueHandle::make("making a queue", clCreateCommandQueue, queue().context(),
                                               queue().device().id, order);
    Cache on_own(own.get(), {.path = ""});
    const Fusion two_kernels = fusion_of("def f(x: f32[2, 3]): return sum(sum(x, axis=0, keepdims=True) * x, axis=1)");
    const opencl::Memory x = floats(Numbers(6, 0));
    const opencl::Memory y = floats({-1, -1});
    const auto gate = opencl::Event::make("making an event", clCreateUserEvent, queue().context());
    opencl::Event done;
    on_own.launch(two_kernels, {{x.get(), {2, 3}}}, {{y.get(), {2}}}, {.wait_for = {gate.get()}, .done = done.out()});
    queue().write(x.get(), 0, bytes_of(DType::F32, {1, 2, 3, 4, 5, 6}));
    clSetUserEventStatus(gate.get(), CL_COMPLETE);
    cl_event last = done.get();
    REQUIRE(clWaitForEvents(1, &last) == CL_SUCCESS);
    CHECK(contents(y, 2) == Numbers{46, 109});
  }
}

TEST_CASE("threads share one cache through misses and hits") {
  Cache shared(queue().get(), {.path = ""});
  std::array<int, 4> right{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(right.size());
    for (std::size_t thread = 0; thread < right.size(); ++thread) {
      threads.emplace_back([&, thread] {
        const std::size_t columns = thread % 2 == 0 ? 8 : 16;
        for (int gain = 0; gain < 50; ++gain) {
          const auto result = compute(scaled(), {{{4, static_cast<std::int64_t>(columns)}, {3}}}, shared, {gain});
          right.at(thread) += result.at(0) == Numbers(4 * columns, 3 * gain) ? 1 : 0;
        }
      });
    }
  }
  CHECK(right == std::array{50, 50, 50, 50});
  CHECK(shared.stats().compiles <= 2);
}

TEST_CASE("after a preload, a hit needs nothing from the file") {
  Workspace here;
  const Fusion other = fusion_of("def other(x: f32[4]): return -x");
  {
    Cache ci(queue().get(), {.path = here / "shipped.db"});
    ci.warm(scaled(), {{"M", 4}, {"N", 8}}, {});
    ci.warm(other, {}, {});
  }
  Cache application(queue().get(), {.path = "", .shipped = {here / "shipped.db"}, .on_miss = OnMiss::Fail});
  CHECK(application.find("scaled").id() == scaled().id());
  CHECK_REFUSED(application.find("scale"), "did you mean 'scaled'");
  CHECK(application.preload({scaled()}) == 2);
  CHECK(application.stats().loads == 2);
  std::filesystem::resize_file(here / "shipped.db", 0);
  CHECK(compute(scaled(), {{{3, 7}, {4}}}, application).at(0) == Numbers(21, 8));
  CHECK(application.stats().compiles == 0);
}

TEST_CASE("a miss is recorded, so that warm with no file tunes it") {
  Workspace here;
  {
    Cache strict(queue().get(), {.path = here / "cache.db", .on_miss = OnMiss::Fail});
    CHECK_REFUSED(compute(scaled(), {{{4, 8}, {1}}}, strict), "scaled M=4, N=8 is not in the cache (new fusion");
  }
  CHECK(here.json("warm --budget 3s")["results"].at(0)["sizes"] == nlohmann::json{{"M", 4}, {"N", 8}});
  Cache strict(queue().get(), {.path = here / "cache.db", .on_miss = OnMiss::Fail});
  CHECK(compute(scaled(), {{{4, 8}, {1}}}, strict).at(0) == Numbers(32, 2));
  CHECK_REFUSED(compute(scaled(), {{{40, 8}, {1}}}, strict), "new bucket");
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
