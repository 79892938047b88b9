// Files as real tools write them.

#include "models.hpp"

namespace fusion_cache::test {
namespace {

TEST_SUITE_BEGIN("ONNX files");

TEST_CASE_FIXTURE(Models, "nodes may come in any order, but not in a cycle") {
  CHECK(result(node("Relu", {"h"}, "y") + node("Sub", {"x", "two"}, "h") + tensor("two", 1, "", "float_data: 2")) ==
        Numbers{0, 0, 1});
  CHECK_REFUSED(load(kRows + node("Add", {"x", "y"}, "h") + node("Relu", {"h"}, "y") + kY), "'y'");
}

TEST_CASE_FIXTURE(Models, "a model and its weights may both be links into a hub's folder of blobs") {
  save(two_layers(external("m.data")), "blobs/aa");
  write("blobs/bb", bytes_of(DType::F32, {9, 2, 0, 0, 3}));
  std::filesystem::create_directories(*this / "snapshots/v1");
  std::filesystem::create_symlink("../../blobs/aa", *this / "snapshots/v1/m.onnx");
  std::filesystem::create_symlink("../../blobs/bb", *this / "snapshots/v1/m.data");
  write_input("x", {1, 2}, {1, 1});
  json("run snapshots/v1/m.onnx --input x=x.npy --output-dir out");
  CHECK(written("y_0") == Numbers{4, 9});
}

TEST_CASE_FIXTURE(Models, "an initializer is the default of the input with its name") {
  CHECK(result(input("gain", 1, "") + tensor("gain", 1, "", "float_data: 2") + node("Mul", {"x", "gain"}, "y")) ==
        Numbers{2, 4, 6});
  write_input("gain", {}, {5});
  json("run model.onnx --input x=x.npy --input gain=gain.npy --output-dir out --on-miss fail");
  CHECK(written("y") == Numbers{5, 10, 15});
}

TEST_CASE_FIXTURE(Models, "an application replaces a scalar default") {
  const std::string graph =
      kRows + input("axis", 7, "") + tensor("axis", 7, "", "int64_data: 0") + node("CumSum", {"x", "axis"}, "y") + kY;
  const Input x{{2, 2}, {1, 2, 3, 4}};
  CHECK(launched(load(graph), x) == Numbers{1, 2, 4, 6});
  CHECK(launched(load(graph, {.constant_inputs = {{"axis", {1}}}}), x) == Numbers{1, 3, 3, 7});
}

TEST_CASE_FIXTURE(Models, "a mask of one key is for all keys before opset 24, and then hides the others") {
  const std::string graph =
      input("x", 1, "dim { dim_value: 1 } dim { dim_value: 1 } dim { dim_value: 2 } dim { dim_value: 1 }") +
      tensor("q", 1, "1, 1, 2, 1", "float_data: [0, 0]") + tensor("mask", 1, "2, 1", "float_data: [0, 0]") +
      node("Attention", {"q", "x", "x", "mask"}, "y") + kY;
  const Input x{{1, 1, 2, 1}, {2, 4}};
  opset = 23;
  CHECK(launched(load(graph), x) == Numbers{3, 3});
  opset = 24;
  CHECK(launched(load(graph), x) == Numbers{2, 2});
}

TEST_CASE_FIXTURE(Models, "several scales do not widen an axis of 1") {
  CHECK_REFUSED(
      load(input("x", 3, "dim { dim_value: 2 } dim { dim_value: 1 }") +
           tensor("scales", 1, "3", "float_data: [1, 2, 3]") + node("DequantizeLinear", {"x", "scales"}, "y") + kY),
      "3 scales do not fit an axis of 1");
}

TEST_CASE_FIXTURE(Models, "one warm serves a bucket where each input names the batch differently") {
  save(named("a", "unk__1") + named("b", "unk__2") + node("Add", {"a", "b"}, "y") + kY);
  json("warm model.onnx --dim unk__1=4 --dim unk__2=4 --no-tune");
  write_input("a", {3}, {1, 2, 3});
  json("run model.onnx --input a=a.npy --input b=a.npy --output-dir out --on-miss fail");
  CHECK(written("y") == Numbers{2, 4, 6});
}

TEST_CASE_FIXTURE(Models, "a question mark names no size") {
  CHECK(launched(input("x", 1, "dim { dim_param: '?' } dim { dim_param: '?' }") + node("Neg", {"x"}, "y"),
                 {{{1, 2}, {1, 2}}}) == Numbers{-1, -2});
}

TEST_CASE_FIXTURE(Models, "an integer Gemm scales by a fraction") {
  CHECK(launched(input("x", 7, "dim { dim_value: 2 } dim { dim_value: 2 }") +
                     node("Gemm", {"x", "x"}, "y", attribute("alpha", "f: 0.5 type: FLOAT")),
                 {{{2, 2}, {2, 4, 6, 8}}}) == Numbers{14, 20, 30, 44});
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
