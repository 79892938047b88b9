#include "support/t1_kernel.hpp"

#include "frontend/npy.hpp"

namespace fusion_cache::test {

using Json = nlohmann::json;

std::string T1Kernel::slow_unless(std::string_view condition) {
  return fmt::format("for (volatile int wait = 0; wait < ({} ? 0 : 3000); ++wait) {{}}\n", condition);
}

void T1Kernel::describe(const std::string& body, const std::vector<int>& values) {
  write(
      "k.cl",
      fmt::format("kernel void k(global float* x, global float* y) {{\nconst int i = get_global_id(0);\n{}\n}}", body));
  const auto buffer = [](const char* name, const char* access, const Json& fill) {
    Json argument{
        {"Name", name}, {"Type", "float"}, {"MemoryType", "Vector"}, {"AccessType", access}, {"Size", kCount}};
    argument.update(fill);
    return argument;
  };
  Json kernel{{"Language", "OpenCL"},
              {"KernelName", "k"},
              {"KernelFile", "k.cl"},
              {"GlobalSize", {{"X", kCount}}},
              {"LocalSize", {{"X", 8}}},
              {"Arguments", {buffer("x", "ReadOnly", input_fill), buffer("y", "WriteOnly", {{"FillValue", 0}})}}};
  kernel.update(more);
  const Json space{{"TuningParameters", Json::array({{{"Name", "P"}, {"Values", values}}})}};
  write("k.json", Json{{"ConfigurationSpace", space}, {"KernelSpecification", kernel}}.dump());
}

int T1Kernel::winner(const std::string& flags, const Variables& variables) {
  last = cli("warm k.json --json --budget 60s" + (flags.empty() ? "" : " " + flags), variables);
  return last.json()["results"][0]["configs"][0]["P"];
}

double T1Kernel::result(double x, const std::string& flags, const Variables& variables) {
  write("x.npy", frontend::print_npy({DType::F32, {kCount}, bytes_of(DType::F32, Numbers(kCount, x))}));
  last = cli("run k.json --input x=x.npy --output-dir out" + (flags.empty() ? "" : " " + flags), variables);
  REQUIRE_MESSAGE(last.status == 0, last.err);
  return numbers_of(DType::F32, frontend::parse_npy(read("out/y.npy"), "y").bytes).at(0);
}

}  // namespace fusion_cache::test
