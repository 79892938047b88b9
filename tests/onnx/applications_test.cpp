// Models in applications: prepared weights, shipped caches and the C interface.

#include <fmt/format.h>

#include "fusion_cache/fusion_cache.h"
#include "models.hpp"

namespace fusion_cache::test {
namespace {

std::string filled(const std::string& name, const std::string& dimensions, std::size_t count, const std::string& item) {
  return tensor(name, 1, dimensions, "float_data: [" + join(Words(count, item)) + "]");
}

/// Its three classes are the brightest colour, where `sign` is 1, and the darkest where it is -1.
std::string classifier(int sign) {
  const std::string image = "dim { dim_param: 'batch' } dim { dim_value: 3 } dim { dim_value: 8 } dim { dim_value: 8 }";
  return input("x", 1, image) +
         tensor("w", 1, "3, 3, 1, 1", fmt::format("float_data: [{0}, 0, 0, 0, {0}, 0, 0, 0, {0}]", sign)) +
         filled("gain", "3", 3, "4") + filled("shift", "3", 3, "1") + filled("mean", "3", 3, "0.5") +
         filled("variance", "3", 3, "3") + node("Conv", {"x", "w"}, "a") +
         node("BatchNormalization", {"a", "gain", "shift", "mean", "variance"}, "b",
              attribute("epsilon", "f: 1 type: FLOAT")) +
         node("GlobalAveragePool", {"b"}, "c") + node("Flatten", {"c"}, "y") + kY;
}

TEST_SUITE_BEGIN("ONNX applications");

TEST_CASE_FIXTURE(Models, "the example classifies a picture from a shipped cache, whatever the weights") {
  save(classifier(1));
  json("warm model.onnx --dim batch=1 --no-tune --cache ci.db");
  json("export shipped.db --cache ci.db");
  write("green.ppm", "P6 2 1 255\n\x60\xF0\x10\x60\xF0\x10");
  const Words command{"example-classify", "model.onnx", "shipped.db", "green.ppm"};
  const Ended ended = run(command, on_a_new_machine());
  CHECK(ended.out == "class 1, after 0 compiles\n");
  CHECK(!ended.compiled());
  save(classifier(-1));
  CHECK(run(command).out == "class 2, after 0 compiles\n");
}

TEST_CASE_FIXTURE(Models,
                  "the example generates ONNX Runtime's tokens from a shipped cache, with its key cache in place") {
  const Ended made =
      run({build_folder() / "venv/bin/python", "-B", PROJECT_FOLDER "/tests/onnx/tiny_decoder.py", "model.onnx"});
  const nlohmann::json texts = made.json();
  const std::string choice = PROJECT_FOLDER "/examples/generate/next_token.fuse";
  const Ended warmed = run({"fusion-cache", "warm", "model.onnx", choice, "--no-tune", "--dim", "seq=range(1, 13)",
                            "--dim", "past=range(0, 64)", "--dim", "total=past + seq", "--dim", "vocabulary=96"});
  REQUIRE(warmed.status == 0);
  json("export shipped.db");
  REQUIRE(texts.size() == 2);
  for (const nlohmann::json& text : texts) {
    const auto lines = [](const Sizes& tokens) { return fmt::format("{}\n", fmt::join(tokens, "\n")); };
    write("prompt", lines(text["prompt"]));
    const Ended ended = run({"sh", "-c", "example-generate model.onnx shipped.db 40 <prompt"}, on_a_new_machine());
    CHECK(ended.out == lines(text["tokens"]));
    CHECK(!ended.compiled());
  }
}

TEST_CASE_FIXTURE(Models, "a range of a model's sizes includes the few that need a stand-in") {
  save(named("x", "N") + node("ReduceMax", {"x"}, "y") + kY);
  json("warm model.onnx --dim N=range(0,40) --no-tune");
  for (const char* size : {"0", "1", "39"})
    CHECK(cli(fmt::format("run model.onnx --dim N={} --on-miss fail", size)).status == 0);
}

TEST_CASE_FIXTURE(Models, "C callers load a model, learn its ports and launch it") {
  fc_options options{};
  options.size = sizeof options;
  options.path = "";
  fc_cache* opened = nullptr;
  REQUIRE(fc_open(queue().get(), &options, &opened) == FC_OK);
  fc_model* model = nullptr;
  CHECK(fc_model_load(opened, "absent.onnx", nullptr, &model) == FC_BAD_INPUT);
  CHECK(fc_last_message() == doctest::Contains("absent.onnx"));
  const std::string file = save(classifier(1));
  const std::array<fc_dimension, 2> twice{{{"batch", 1}, {"batch", 2}}};
  const fc_model_options sizes{sizeof(fc_model_options), twice.data(), twice.size()};
  CHECK(fc_model_load(opened, file.c_str(), &sizes, &model) == FC_BAD_INPUT);
  CHECK(fc_last_message() == doctest::Contains("'batch' is given twice"));
  REQUIRE(fc_model_load(opened, file.c_str(), nullptr, &model) == FC_OK);
  CHECK(fc_fusion_id(fc_model_fusion(model)) == load(classifier(-1)).fusion().id());

  const fc_port& port = *fc_model_input(model, 0);
  CHECK(fmt::format("{} {} {}", port.name, port.type, port.element_bytes) == "x f32 4");
  CHECK(Sizes(port.shape, port.shape + port.rank) == Sizes{-1, 3, 8, 8});
  CHECK(fc_model_input(model, 1) == nullptr);
  CHECK(fc_model_output(model, 0)->rank == 2);

  const opencl::Memory x = queue().upload(bytes_of(DType::F32, Numbers(384, 2)));
  const opencl::Memory y = queue().allocate(24);
  const Sizes shape{2, 3, 8, 8};
  Sizes found(2);
  const fc_tensor given{x.get(), 4, shape.data(), 0, nullptr};
  const fc_tensor output{y.get(), 2, found.data(), 0, nullptr};
  CHECK(fc_model_output_shape(model, &given, 1, 1, found.data()) == FC_BAD_INPUT);
  CHECK(fc_model_output_shape(model, &given, 1, 0, found.data()) == FC_OK);
  CHECK(fc_model_launch(opened, model, &given, 1, &output, 1, nullptr, 0, nullptr) == FC_OK);
  for (const double score : numbers_of(DType::F32, queue().read(y.get(), 0, 24))) CHECK(score == doctest::Approx(4));
  fc_model_free(model);
  fc_close(opened);
}

/// A loaded product whose weights are all 2, and large enough to be released once they are prepared.
struct Layer : Models {
  static std::string layer(const std::string& weight) {
    return input("x", 1, "dim { dim_param: 'rows' } dim { dim_value: 128 }") + filled("w", "64, 128", 8192, weight) +
           node("Relu", {"w"}, "positive") +
           node("Gemm", {"x", "positive"}, "y", attribute("transB", "i: 1 type: INT")) + kY;
  }

  std::size_t launches_for(std::int64_t rows) {
    const std::size_t before = cache().stats().launches;
    model.launch(cache(), {{x.get(), {rows, 128}}}, {{y.get(), {rows, 64}}});
    CHECK(numbers_of(DType::F32, queue().read(y.get(), 0, rows * 256)) ==
          Numbers(static_cast<std::size_t>(rows * 64), 256));
    return cache().stats().launches - before;
  }

  OnnxModel model = load(layer("2"));
  opencl::Memory x = queue().upload(bytes_of(DType::F32, Numbers(2560, 1)));
  opencl::Memory y = queue().allocate(5120);
};

TEST_CASE_FIXTURE(Layer, "weights are prepared once, and serve launches of every size") {
  launches_for(20);
  // The model holds what it needs, so the file may change under it.
  save(layer("3"), "models/m.onnx");
  // A GPU may split the depth, and merge the parts in a second kernel.
  CHECK(launches_for(20) <= (queue().device().target.is_cpu ? 1 : 2));
  launches_for(1);
  launches_for(7);
}

TEST_CASE_FIXTURE(Layer, "a released weight is read again, but never from a file that has changed") {
  // With no rows, nothing reads the weight.
  launches_for(0);
  save(layer("3"), "models/m.onnx");
  CHECK_REFUSED(launches_for(20), "needs the weight 'w' again, and the model's file has changed");
  save(layer("2"), "models/m.onnx");
  launches_for(20);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
