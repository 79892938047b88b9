// Writes the inputs from which the fuzzers start, into a folder for each.

#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "definition/definition.hpp"
#include "frontend/definitions.hpp"
#include "frontend/npy.hpp"

namespace fusion_cache {
namespace {

void write_seeds(const std::filesystem::path& folder) {
  const auto read = [](const std::string& path) { return read_file(PROJECT_FOLDER + path, 1'000'000); };
  const auto write = [&](const char* fuzzer, const std::string& bytes) {
    std::filesystem::create_directories(folder / fuzzer);
    write_file(folder / fuzzer / Hash::of(bytes).hex(), bytes);
  };
  std::vector<std::string> texts{read("/examples/model.fuse")};
  for (const char* name : {"pointwise", "reduce", "matmul"})
    texts.push_back(read(fmt::format("/workloads/{}.fuse", name)));
  for (const std::string& line : split(read("/tests/ir/golden_ids.txt"), '\n')) {
    if (!line.empty() && line[0] != '#') texts.push_back(line.substr(line.find(' ') + 1));
  }
  texts.emplace_back(
      "def g(a, k=2): return a * k\ndef f(x: f32[N, 4], w: f32[4, 4]):\n  dx, dw = grad(g(x @ w), 1, [x, w])\n  return "
      "dx, dw\nwarm(f, N=[1, 9])");
  for (const std::string& text : texts) {
    write("fuse", text);
    for (const definition::SharedDefinition& definition : frontend::parse_definitions(text, "seed")) {
      write("fuse", frontend::text_of(*definition));
      write("descriptor", definition->encoded());
      write("descriptor", definition->fusion()->descriptor.encoded());
    }
  }
  write("t1", replace_all(read("/examples/blur/blur.json"), "blur.cl", "scale.cl"));
  write("t1", read("/tests/compatibility/scale.json"));
  write("descriptor", frontend::read_definitions(PROJECT_FOLDER "/examples/blur/blur.json")[0]->encoded());
  for (const DType type : {DType::Bool, DType::I16, DType::F64})
    write("npy", frontend::print_npy({type, {2, 3}, std::string(6 * size_of(type), 1)}));
  write("onnx", "");
}

}  // namespace
}  // namespace fusion_cache

int main(int count, char** arguments) try {
  fusion_cache::write_seeds(count > 1 ? arguments[1] : ".");
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
