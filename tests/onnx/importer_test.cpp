#include "models.hpp"

namespace fusion_cache::test {
namespace {

TEST_SUITE_BEGIN("ONNX importer");

TEST_CASE_FIXTURE(Models,
                  "a cache that was warmed for a model serves it retrained, at other sizes, in an application") {
  save(two_layers("float_data: [1, 0, 0, 1]"));
  json("warm model.onnx --dim rows=4 --no-tune");
  CHECK(json("inspect --why model.onnx --dim rows=3")["results"][0]["hit"] == true);

  Cache shipped(queue().get(), {.path = "", .shipped = {*this / "cache.db"}, .on_miss = OnMiss::Fail});
  const OnnxModel retrained(shipped, save(two_layers("float_data: [2, 0, 0, 3]")));
  CHECK(retrained.inputs().size() == 1);
  CHECK(retrained.output_shapes({{3, 2}}).at(0) == Sizes{6});
  const opencl::Memory x = queue().upload(bytes_of(DType::F32, {1, 1, -1, 2, 3, 0}));
  const opencl::Memory y = queue().allocate(24);
  retrained.launch(shipped, {{x.get(), {3, 2}}}, {{y.get(), {6}}});
  CHECK(numbers_of(DType::F32, queue().read(y.get(), 0, 24)) == Numbers{4, 9, 0, 18, 12, 0});

  write("x.npy", frontend::print_npy({DType::F32, {3, 2}, bytes_of(DType::F32, Numbers(6, 1))}));
  json("run model.onnx --input x=x.npy --output-dir out --on-miss fail");
  CHECK(written("y_0") == Numbers{4, 9, 4, 9, 4, 9});
}

TEST_CASE_FIXTURE(Models, "external weights are read from the model's folder and nowhere else") {
  const std::string data = bytes_of(DType::F32, {9, 1, 2, 3, 4});
  write("models/data/w.bin", data);
  write("models/short.bin", data.substr(1));
  std::filesystem::create_symlink(write("outside.bin", data), *this / "models/link.bin");
  CHECK(load(two_layers(external("data/w.bin"))).fusion().id() ==
        load(two_layers("float_data: [0, 0, 0, 0]")).fusion().id());
  for (const std::string& location : {std::string("../outside.bin"), *this / "outside.bin", std::string("link.bin")})
    CHECK_REFUSED(load(two_layers(external(location))), "outside the model's folder");
  CHECK_REFUSED(load(two_layers(external("short.bin"))), "does not hold them at offset 4");
}

TEST_CASE_FIXTURE(Models, "axes and sizes that a launch cannot give are asked for by name") {
  const std::string reduce = kRows + input("axes", 7, "dim { dim_value: 1 }") + node("ReduceMean", {"x", "axes"}, "y") +
                             "output { name: 'y' }";
  CHECK_REFUSED(load(reduce), "needs the value of input 'axes'");
  CHECK(load(reduce, {.constant_inputs = {{"axes", {-1}}}}).output_shapes({{5, 2}, {1}}).at(0) == Sizes{5, 1});

  const std::string squeeze = kRows + node("Squeeze", {"x"}, "y") + "output { name: 'y' }";
  CHECK_REFUSED(load(squeeze), "dimension 'rows' has no size");
  CHECK(load(squeeze, {{{"rows", 1}}}).output_shapes({{1, 2}}).at(0) == Sizes{2});
  const std::string slice = kRows + integers("from", "0") + integers("to", "8") +
                            node("Slice", {"x", "from", "to"}, "y") + "output { name: 'y' }";
  CHECK(load(slice, {{{"rows", 20}}}).output_shapes({{30, 2}}).at(0) == Sizes{8, 2});
  CHECK(load(slice, {{{"rows", 5}}}).output_shapes({{5, 2}}).at(0) == Sizes{5, 2});
  save(squeeze);
  CHECK(json("run model.onnx --dim rows=1")["results"].size() == 1);
}

TEST_CASE_FIXTURE(Models, "arithmetic on the shape of a named axis gives ONNX's own values") {
  const std::string numbers = integers("zero", "0") + integers("five", "5") + integers("one", "1") +
                              integers("minus_two", "-2") + node("Shape", {"x"}, "n");
  const std::string cut_short = numbers + node("Slice", {"x", "zero", "five"}, "part");
  CHECK(result(cut_short + node("Shape", {"part"}, "y")) == Numbers{3});
  CHECK(result(cut_short + node("Size", {"part"}, "y")) == Numbers{3});
  const OnnxModel for_any_size(cache(), *this / "model.onnx");
  CHECK(compute(for_any_size.fusion(), {{{3}, {0}}}).at(0) == Numbers{3});
  CHECK(compute(for_any_size.fusion(), {{{9}, {0}}}).at(0) == Numbers{5});
  CHECK(result(numbers + node("Range", {"five", "n", "one"}, "r") + node("Shape", {"r"}, "y")) == Numbers{0});
  CHECK(result(numbers + node("Div", {"n", "minus_two"}, "y")) == Numbers{-1});
  CHECK(result(numbers + node("Mod", {"n", "minus_two"}, "y", "attribute { name: 'fmod' type: INT i: 1 }")) ==
        Numbers{1});
}

TEST_CASE_FIXTURE(Models, "operators keep ONNX's meaning in corners that its suite leaves out") {
  const std::string backwards =
      integers("from", "-10") + integers("to", "-1000") + integers("axis", "0") + integers("step", "-1");
  CHECK(result(backwards + node("Slice", {"x", "from", "to", "axis", "step"}, "y")) == Numbers{1});
  // The bits of -1 in f16, which cannot hold the odd exponent.
  CHECK(result(tensor("a", 10, "1", "int32_data: 48128") + tensor("b", 1, "1", "float_data: 2049") +
               node("Pow", {"a", "b"}, "y")) == Numbers{-1});
  CHECK(result(tensor("a", 1, "1, 1", "float_data: 3") + tensor("c", 1, "1, 1", "float_data: nan") +
               node("Gemm", {"a", "a", "c"}, "y", "attribute { name: 'beta' type: FLOAT f: 0 }")) == Numbers{9});
  const std::string whole = tensor("m", 7, "2, 2", "int64_data: [1, 2, 3, 4]") + integers("v", "1, 10");
  CHECK(result(whole + node("MatMul", {"m", "v"}, "y")) == Numbers{21, 43});
  CHECK(result(whole + node("MatMul", {"v", "m"}, "y")) == Numbers{31, 42});
  CHECK(result(whole + node("MatMul", {"v", "v"}, "y")) == Numbers{101});
  CHECK(result(tensor("one", 1, "1", "float_data: 1") + node("BatchNormalization", {"x", "one", "one", "one", "one"},
                                                             "y", "attribute { name: 'epsilon' type: FLOAT f: 0 }")) ==
        Numbers{1, 2, 3});
  CHECK_REFUSED(load(whole + tensor("i", 7, "", "int64_data: 7") + node("Gather", {"v", "i"}, "y")),
                "index 7 is out of range for an axis of size 2");
}

TEST_CASE_FIXTURE(Models, "an opset, an attribute or an input that would be overlooked is refused by name") {
  const auto with = [&](const std::string& op, const Words& inputs, const std::string& attributes) {
    return load(kRows + node(op, inputs, "y", attributes) + kY);
  };
  const std::string axis = attribute("axis", "type: INT i: 1");
  CHECK_REFUSED(with("Relu", {"x"}, axis), "node 'y' (Relu): its attribute 'axis' is not supported");
  CHECK_REFUSED(with("Relu", {"x", "x"}, ""), "at most 1 input, and 'x' is one more");
  CHECK_REFUSED(with("Softmax", {"x"}, axis + axis), "'axis' is given twice");
  CHECK_REFUSED(with("Softmax", {"x"}, attribute("axis", "type: FLOAT f: 1")), "must be an integer, but is a float");
  CHECK_REFUSED(with("Gelu", {"x"}, attribute("approximate", "type: STRING s: 'fast'")), "none, tanh, but is 'fast'");
  CHECK_REFUSED(with("LpNormalization", {"x"}, attribute("p", "type: INT i: 3")), "'p' must be one of 1, 2");
  CHECK_REFUSED(with("LayerNormalization", {"x", "x"}, attribute("stash_type", "type: INT i: 7")), "'stash_type'");
  CHECK_REFUSED(with("Split", {"x"}, attribute("num_outputs", "type: INT i: 2")), "is 2, but it has 1 output");
  CHECK_REFUSED(with("BitShift", {"x", "x"}, ""), "needs the attribute 'direction'");
  CHECK_REFUSED(with("Clip", {"x", "x"}, attribute("min", "type: FLOAT f: 0")), "both the attribute 'min' and");
  CHECK_REFUSED(with("MeanVarianceNormalization", {"x"}, attribute("epsilon", "type: FLOAT f: 1")),
                "came with opset 29");
  const std::string plain = with("Relu", {"x"}, "").fusion().id();
  opset = 5;
  CHECK(with("Relu", {"x"}, attribute("consumed_inputs", "type: INTS ints: 0")).fusion().id() == plain);
  CHECK_REFUSED(with("Dropout", {"x"}, attribute("is_test", "type: INT i: 0")), "'is_test' is 0");
  opset = 29;
  CHECK(with("Relu", {"x"}, "").fusion().id() == plain);
  opset = 30;
  CHECK_REFUSED(with("Relu", {"x"}, ""), "it uses opset 30");
}

TEST_CASE_FIXTURE(Models, "what the newest opsets added to operators is honoured") {
  opset = 29;
  const std::string x = named("x", "N");
  const std::string all_axes = attribute("axes", "type: INTS") + attribute("epsilon", "type: FLOAT f: 3");
  CHECK(launched(x + node("MeanVarianceNormalization", {"x"}, "y", all_axes), {{{2}, {1, 3}}}) == Numbers{-0.25, 0.25});
  CHECK(launched(x + named("d", "N") + node("Mod", {"x", "d"}, "y"), {{{3}, {-7, 7, -1}}, {{3}, {2, -4, HUGE_VAL}}}) ==
        Numbers{1, -1, HUGE_VAL});
  const std::string bytes = input("x", 3, "dim { dim_value: 3 }") + input("by", 3, "dim { dim_value: 3 }");
  CHECK(launched(bytes + node("BitShift", {"x", "by"}, "y", attribute("direction", "type: STRING s: 'RIGHT'")),
                 {{{3}, {-8, -8, 8}}, {{3}, {1, -1, 8}}}) == Numbers{-4, -1, 0});
  const std::string batch = input("a", 1, "dim { dim_value: 1 } dim { dim_value: 2 } dim { dim_value: 2 }");
  CHECK(launched(batch + input("x", 1, "dim { dim_value: 2 } dim { dim_value: 2 }") +
                     node("Gemm", {"a", "x"}, "y", attribute("transA", "type: INT i: 1")),
                 {{{1, 2, 2}, {1, 2, 3, 4}}, {{2, 2}, {1, 0, 0, 1}}}) == Numbers{1, 3, 2, 4});
}

TEST_CASE_FIXTURE(Models, "no operand is narrowed to the type of another") {
  const auto one = [](const std::string& name, int type) { return input(name, type, "dim { dim_value: 1 }"); };
  const auto single = [](double value) { return Input{{1}, {value}}; };
  const std::string statistics = input("x", 10, "dim { dim_value: 1 } dim { dim_value: 1 }") + one("g", 10) +
                                 one("b", 10) + one("m", 1) + one("v", 1);
  CHECK(launched(statistics + node("BatchNormalization", {"x", "g", "b", "m", "v"}, "y"),
                 {{{1, 1}, {1300}}, single(1), single(0), single(1000.25), single(90000)}) == Numbers{1 - 0x1p-10});
  CHECK(launched(one("x", 1) + one("n", 7) + node("Pow", {"x", "n"}, "y"), {single(-1), single(0x1p24 + 1)}) ==
        Numbers{-1});
  CHECK(launched(one("x", 6) + one("n", 7) + node("Pow", {"x", "n"}, "y"), {single(0), single(0x1p32)}) == Numbers{0});
  CHECK(launched(input("x", 6, "dim { dim_value: 1 } dim { dim_value: 1 }") +
                     node("Gemm", {"x", "x"}, "y", attribute("alpha", "type: FLOAT f: 0.5")),
                 {{{1, 1}, {6}}}) == Numbers{18});
  // The bits of -2048, 4 and 1 in f16.
  const Numbers counted_up =
      result(tensor("from", 10, "", "int32_data: 59392") + tensor("to", 10, "", "int32_data: 17408") +
             tensor("by", 10, "", "int32_data: 15360") + node("Range", {"from", "to", "by"}, "y"));
  CHECK(part_of(counted_up, 2048, counted_up.size()) == Numbers{0, 1, 2, 3});
}

TEST_CASE_FIXTURE(Models, "a model that was imported without sizes is right where one is 0 or cuts a slice short") {
  const std::string inputs = named("x", "N") + named("past", "P") + integers("zero", "0") + integers("five", "5");
  const Input x{{3}, {1, 2, 3}};
  const Input none{{0}, {0}};
  const std::string choice = inputs + node("Size", {"past"}, "n") + node("Greater", {"n", "zero"}, "some") +
                             node("Neg", {"x"}, "minus") + node("Where", {"some", "x", "minus"}, "y");
  CHECK(launched(choice, {x, none}) == Numbers{-1, -2, -3});
  CHECK(launched(choice, {x, x}) == Numbers{1, 2, 3});
  const Fusion without_model = Fusion::deserialize(load(choice + kY).fusion().serialize());
  CHECK(compute(without_model, {x, x}).at(0) == Numbers{1, 2, 3});
  CHECK_REFUSED(compute(without_model, {x, none}), "does not hold for N=3, P=0; load the model");
  CHECK(launched(inputs + node("ReduceMax", {"past"}, "y"), {x, none}) == Numbers{-HUGE_VAL});
  CHECK(launched(inputs + node("Slice", {"x", "zero", "five"}, "y"), {x, none}) == Numbers{1, 2, 3});
  CHECK_REFUSED(launched(inputs + node("ArgMax", {"past"}, "y"), {x, none}),
                "m cannot run with N=3, P=0: node 'y' (ArgMax)");

  // Without elements, no condition on their count can tell that these shapes are wrong.
  const std::string grid =
      input("x", 1, "dim { dim_param: 'N' } dim { dim_param: 'P' }") + integers("zero", "0") + integers("five", "5");
  CHECK(load(grid + node("Slice", {"x", "zero", "five"}, "y") + kY).output_shapes({{3, 0}}).at(0) == Sizes{3, 0});
  CHECK(load(grid + integers("rest", "-1") + node("Shape", {"x"}, "p", attribute("start", "type: INT i: 1")) +
             node("Concat", {"p", "rest"}, "to", attribute("axis", "type: INT i: 0")) +
             node("Reshape", {"x", "to"}, "y") + kY)
            .output_shapes({{3, 0}})
            .at(0) == Sizes{3, 0});
}

TEST_CASE_FIXTURE(Models, "a stand-in takes the model's weights, is warmed with it, and leaves it its name") {
  save(named("x", "N") + integers("zero", "0") + integers("five", "5") +
       tensor("w", 1, "5000", "raw_data: '" + std::string(20000, '@') + "'") + node("ReduceMax", {"w"}, "top") +
       node("Slice", {"x", "zero", "five"}, "part") + node("Min", {"part", "top"}, "y") + kY);
  json("warm model.onnx --dim N=8 --no-tune");
  json("warm model.onnx --dim N=2 --no-tune");
  CHECK(cli("prune --superseded").status == 0);
  for (const char* size : {"2", "8"})
    CHECK(json(fmt::format("run model.onnx --dim N={} --on-miss fail", size))["results"][0]["name"] == "model");

  Cache shipped(queue().get(), {.path = "", .shipped = {*this / "cache.db"}, .on_miss = OnMiss::Fail});
  const OnnxModel model(shipped, *this / "model.onnx");
  CHECK(shipped.find("model").id() == model.fusion().id());
  const opencl::Memory x = queue().upload(bytes_of(DType::F32, {1, 9}));
  const opencl::Memory y = queue().allocate(8);
  model.launch(shipped, {{x.get(), {2}}}, {{y.get(), {2}}});
  CHECK(queue().read(y.get(), 0, 8) == bytes_of(DType::F32, {1}) + "@@@@");

  Cache fresh(queue().get(), {.path = "", .on_miss = OnMiss::Fail});
  fresh.warm(model.fusion(), {{"N", 1}}, std::chrono::seconds(0));
  CHECK_NOTHROW(model.launch(fresh, {{x.get(), {1}}}, {{y.get(), {1}}}));
}

TEST_CASE_FIXTURE(Models, "an ordinary model keeps its own ID at a size of 0, and is warmed under it") {
  save(named("x", "N") + named("past", "P") + node("Concat", {"past", "x"}, "y", attribute("axis", "type: INT i: 0")) +
       kY);
  const auto warmed = json("warm model.onnx --dim N=3 --dim P=0 --no-tune")["results"];
  Cache shipped(queue().get(), {.path = "", .shipped = {*this / "cache.db"}, .on_miss = OnMiss::Fail});
  const OnnxModel model(shipped, *this / "model.onnx");
  CHECK(warmed.back()["id"] == model.fusion().id());
  CHECK(compute(model.fusion(), {{{3}, {1, 2, 3}}, {{0}, {0}}}, shipped).at(0) == Numbers{1, 2, 3});
}

TEST_CASE_FIXTURE(Models, "outputs whose file names would be the same are all written") {
  CHECK(result(node("Neg", {"x"}, "a/b") + node("Add", {"x", "x"}, "a_b") + node("Abs", {"x"}, "y") +
               "output { name: 'a/b' } output { name: 'a_b' }") == Numbers{1, 2, 3});
  CHECK(written("a_b") == Numbers{2, 4, 6});
  CHECK(written("a_b_2") == Numbers{-1, -2, -3});
}

TEST_CASE_FIXTURE(Models, "one message lists every missing operator, and a malformed model names its fault") {
  CHECK_REFUSED(load(kRows + node("LSTM", {"x"}, "a", "name: 'first'") + node("LSTM", {"a"}, "b") +
                     node("Fancy", {"b"}, "c", "domain: 'com.example'")),
                "2 operators that the importer lacks: LSTM (node 'first'), com.example.Fancy (node 'c')");
  CHECK_REFUSED(load(kRows + node("Add", {"x", "ghost"}, "y")), "node 'y' (Add): 'ghost' is used before it is defined");
  CHECK_REFUSED(load(kRows + node("Add", {"x"}, "y")), "its input 1 is missing");
  CHECK_REFUSED(load(kRows + node("Relu", {"x"}, "x")), "'x' is defined twice");
  CHECK_REFUSED(load(two_layers("float_data: [1]")), "tensor 'w': f32[2, 2] takes 16 bytes, and it has 4");
  write("text.onnx", "This is not a model.");
  const Ended ended = cli("id text.onnx");
  CHECK(ended.status == 2);
  CHECK(ended.says("text.onnx is not an ONNX model"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
