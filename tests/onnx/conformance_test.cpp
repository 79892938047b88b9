// ONNX's own suite, from Debian's libonnx-testdata or from the folder in ONNX_TESTDATA.

#include <cmath>

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/system.hpp"
#include "onnx/importer.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {
namespace {

namespace fs = std::filesystem;

// The suite's own.
constexpr double kRelative = 1e-3;
constexpr double kAbsolute = 1e-7;

std::vector<fs::path> all_cases() {
  const std::string given = environment("ONNX_TESTDATA");
  std::vector<fs::path> cases;
  for (const auto& entry :
       fs::recursive_directory_iterator(given.empty() ? "/usr/share/libonnx-testdata/data" : given)) {
    if (entry.path().filename() == "model.onnx") cases.push_back(entry.path().parent_path());
  }
  std::ranges::sort(cases);
  return cases;
}

void compare(const std::string& actual, const definition::Array& expected) {
  if (!ir::is_float(expected.type)) {
    CHECK(actual == expected.bytes);
    return;
  }
  const auto is_close = [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           (std::isfinite(b) && std::abs(a - b) <= kAbsolute + kRelative * std::abs(b));
  };
  const Numbers found = numbers_of(expected.type, actual);
  const Numbers wanted = numbers_of(expected.type, expected.bytes);
  const auto first = static_cast<std::size_t>(std::ranges::mismatch(found, wanted, is_close).in1 - found.begin());
  if (first < found.size()) FAIL_CHECK(fmt::format("element {} is {}, not {}", first, found[first], wanted[first]));
}

/// Throws `Unsupported` where the importer does.
void run_case(const fs::path& folder) {
  // Their data expects a cast to truncate, where the standard and this library round.
  if (folder.string().find("BFLOAT16") != std::string::npos) throw onnx::Unsupported("bfloat16 by truncation");
  const onnx::Model model = onnx::read_model(folder / "model.onnx");
  onnx::check_support(model);
  const auto data = [&](const char* kind, std::size_t number) {
    return onnx::read_tensor(folder / fmt::format("test_data_set_0/{}_{}.pb", kind, number));
  };
  onnx::Given given;
  for (const onnx::Input& input : model.inputs) given.inputs.emplace(input.name, data("input", given.inputs.size()));
  const auto definition = onnx::import_model(model, "model", given);
  const Fusion fusion = detail::Access::fusion(definition);
  CHECK(Fusion::deserialize(fusion.serialize()).id() == fusion.id());

  std::vector<opencl::Memory> buffers;
  const auto view_of = [&](const definition::Array& array) {
    return TensorView{buffers.emplace_back(queue().upload(array.bytes)).get(), array.shape};
  };
  given.inputs.merge(definition->weights);
  const auto inputs =
      mapped(fusion.inputs(), [&](const Fusion::Port& port) { return view_of(given.inputs.at(port.name)); });
  std::vector<definition::Array> expected;
  while (expected.size() < model.outputs.size()) expected.push_back(data("output", expected.size()));
  const auto outputs = mapped(expected, [&](const definition::Array& array) {
    return view_of({array.type, array.shape, std::string(array.bytes.size(), '\xFF')});
  });
  cache().launch(fusion, inputs, outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    CHECK(name_of(fusion.outputs()[i].type) == name_of(expected[i].type));
    compare(queue().read(outputs[i].buffer, 0, std::ssize(expected[i].bytes)), expected[i]);
  }
}

void run_part(std::size_t part) {
  constexpr std::size_t kParts = 4;
  const std::vector<fs::path> cases = all_cases();
  std::size_t supported = 0;
  for (std::size_t i = cases.size() * part / kParts; i < cases.size() * (part + 1) / kParts; ++i) {
    const std::string name = (cases[i].parent_path().filename() / cases[i].filename()).string();
    INFO(name);
    try {
      run_case(cases[i]);
      ++supported;
      fmt::print("ran {}\n", name);
    } catch (const onnx::Unsupported& reason) {
      fmt::print("unsupported {}: {}\n", name, reason.what());
    } catch (const Error& error) {
      FAIL_CHECK(std::string(error.what()));
    }
  }
  CHECK(supported > 100);
}

TEST_SUITE_BEGIN("ONNX conformance");

TEST_CASE("the supported cases of ONNX's suite pass: first quarter") { run_part(0); }
TEST_CASE("the supported cases of ONNX's suite pass: second quarter") { run_part(1); }
TEST_CASE("the supported cases of ONNX's suite pass: third quarter") { run_part(2); }
TEST_CASE("the supported cases of ONNX's suite pass: last quarter") { run_part(3); }

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
