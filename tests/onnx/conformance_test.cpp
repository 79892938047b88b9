// ONNX's own suite: the node tests of PyPI's package, which scripts/test writes out, and the earlier ones of Debian's
// libonnx-testdata. Every case is imported and planned, and a seeded sample is run. scripts/onnx-node-tests runs all.

#include <cmath>
#include <fstream>

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "onnx/importer.hpp"
#include "plan/partition.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

namespace fs = std::filesystem;

/// The suite's own, which a case may override.
struct Tolerances {
  double relative = 1e-3;
  double absolute = 1e-7;
};

constexpr std::string_view kInexactCase = "node/test_attention_4d_causal_fp16_expanded";
constexpr const char* kInexactReason =
    "test_attention_4d_causal_fp16_expanded expects 0.46948 where the exact value is 0.46919, and so refuses 0.46899";

std::vector<fs::path> cases_in(const fs::path& folder) {
  std::vector<fs::path> cases;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().filename() == "model.onnx") cases.push_back(entry.path().parent_path());
  }
  std::ranges::sort(cases);
  return cases;
}

void compare(const std::string& actual, const definition::Array& expected, Tolerances allowed) {
  if (!ir::is_float(expected.type)) {
    CHECK(actual == expected.bytes);
    return;
  }
  // As in the suite's own runner.
  if (expected.type == DType::BF16) allowed.relative = std::max(allowed.relative, 0x1p-6);
  const auto is_close = [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           (std::isfinite(b) && std::abs(a - b) <= allowed.absolute + allowed.relative * std::abs(b));
  };
  const Numbers found = numbers_of(expected.type, actual);
  const Numbers wanted = numbers_of(expected.type, expected.bytes);
  const auto first = static_cast<std::size_t>(std::ranges::mismatch(found, wanted, is_close).in1 - found.begin());
  if (first < found.size()) FAIL_CHECK(fmt::format("element {} is {}, not {}", first, found[first], wanted[first]));
}

/// Throws `Unsupported` where the importer does.
void check_case(const fs::path& folder, bool runs) {
  const onnx::Model model = onnx::read_model(folder / "model.onnx");
  if (model.functions.empty()) onnx::check_support(model);
  const auto data = [&](const char* kind, std::size_t number) {
    return onnx::read_tensor(folder / fmt::format("test_data_set_0/{}_{}.pb", kind, number));
  };
  onnx::Given given;
  for (const onnx::Input& input : model.inputs) given.inputs.emplace(input.name, data("input", given.inputs.size()));
  const auto definition = onnx::import_model(model, "model", given);
  const Fusion fusion = detail::Access::fusion(definition);
  CHECK(Fusion::deserialize(fusion.serialize()).id() == fusion.id());
  if (!runs && !fusion.dimensions().empty()) return;
  if (!runs) {
    CHECK_NOTHROW(plan::partition(definition->fusion()->descriptor, {}));
    return;
  }

  Tolerances allowed;
  std::ifstream(folder / "tolerances.txt") >> allowed.relative >> allowed.absolute;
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
    compare(queue().read(outputs[i].buffer, 0, std::ssize(expected[i].bytes)), expected[i], allowed);
  }
}

/// Runs one case in `sparseness`, and gives how many were accepted.
std::size_t check_cases(const std::vector<fs::path>& cases, std::size_t sparseness) {
  Random random(test_seeds(1)[0]);
  std::size_t accepted = 0;
  for (const fs::path& folder : cases) {
    const std::string name = (folder.parent_path().filename() / folder.filename()).string();
    const bool runs = random.below(sparseness) == 0 && !skips(name == kInexactCase, kInexactReason);
    INFO(name);
    try {
      check_case(folder, runs);
      ++accepted;
      if (runs) fmt::print("ran {}\n", name);
    } catch (const onnx::Unsupported& reason) {
      fmt::print("unsupported {}: {}\n", name, reason.what());
    } catch (const Error& error) {
      FAIL_CHECK(std::string(error.what()));
    }
    CHECK(std::fflush(stdout) == 0);
  }
  return accepted;
}

TEST_SUITE_BEGIN("ONNX conformance");

fs::path written_cases() {
  const std::string given = environment("ONNX_TESTDATA");
  return given.empty() ? ONNX_CASES : given;
}

TEST_CASE("ONNX Runtime's own operators, functions and branches give its values") {
  if (skips(!fs::exists(written_cases() / "runtime"), "scripts/test has not written the cases")) return;
  const std::vector<fs::path> cases = cases_in(written_cases() / "runtime");
  CHECK(check_cases(cases, 1) == cases.size());
}

TEST_CASE("the node tests of today's ONNX are accepted, and those that run are right") {
  const fs::path folder = written_cases() / "node";
  if (skips(!fs::exists(folder), "scripts/test has not written the cases")) return;
  std::vector<fs::path> cases = cases_in(folder);
  const auto part = mapped(split(environment("FUSION_CACHE_TEST_PART"), '/'), parse_number<std::size_t>);
  if (part.size() != 2) {
    CHECK(check_cases(cases, 16) >= 1600);
    return;
  }
  std::erase_if(cases,
                [&, next = std::size_t{0}](const fs::path&) mutable { return next++ % part[1].value() != part[0]; });
  CHECK(check_cases(cases, 1) > 0);
}

TEST_CASE("the cases of earlier opsets are accepted, and those that run are right") {
  std::vector<fs::path> cases = cases_in("/usr/share/libonnx-testdata/data");
  // Their data expects a cast to truncate, where the standard and this library round.
  std::erase_if(cases, [](const fs::path& folder) { return folder.string().find("BFLOAT16") != std::string::npos; });
  CHECK(check_cases(cases, environment("FUSION_CACHE_TEST_PART").empty() ? 16 : 1) >= 800);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
