// The ID, the search space and the generated source of every workload, for each kind of device. A change that only
// moves code must leave them alone. After one that means to change them, raise `kGeneratorVersion` and run this test
// with FUSION_CACHE_TEST_REPIN=1.

#include "base/archive.hpp"
#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "codegen/generator.hpp"
#include "definition/coverage.hpp"
#include "frontend/definitions.hpp"
#include "plan/partition.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {
namespace {

constexpr const char* kPinned = PROJECT_FOLDER "/tests/codegen/pinned_source.txt";
constexpr std::size_t kSourcesOfEachKernel = 8;

std::vector<program::Target> pinned_targets() {
  return {{.is_cpu = true, .vector_bytes = 64, .has_exact_division = true, .needs_dry_run = true},
          {},
          {.compute_capability = 90, .compute_units = 132, .max_group = 1024, .local_bytes = 49152}};
}

/// Of the kernel's ID, its configurations in their order, and the programs of a few from all over the space.
std::string digest_of(const plan::Kernel& kernel, const program::Target& target) {
  const codegen::KernelSpec spec(kernel.descriptor, kernel.variant, target);
  const std::vector<codegen::Config> configs = search_space(spec);
  std::string all = kernel.descriptor.id().hex();
  for (const codegen::Config& config : configs) all += config.text();
  for (std::size_t i = 0; i < configs.size(); i += configs.size() / kSourcesOfEachKernel + 1)
    all += encode(generate(spec, configs[i]));
  for (const codegen::Config& rival : rivals(spec)) all += encode(generate(spec, rival));
  return Hash::of(all).hex();
}

/// The fusion's name and ID, then a digest for each target.
std::string line_of(const definition::Definition& definition) {
  std::vector<plan::Kernel> kernels;
  for (const definition::WarmLine& line : definition.warm_lines) {
    for (const Sizes& sizes : sizes_covering(definition, line)) {
      for (const bool dense : {true, false})
        append(kernels, plan::partition(definition.fusion()->descriptor, definition.classify(sizes, dense)).kernels);
    }
  }
  const auto digests = mapped(pinned_targets(), [&](const program::Target& target) {
    return hash_of(mapped(kernels, [&](const plan::Kernel& kernel) { return digest_of(kernel, target); })).short_hex();
  });
  return fmt::format("{} {} {}", definition.signature().name, definition.id().hex(), join(digests, " "));
}

TEST_CASE("the workloads keep their IDs and their generated source") {
  std::vector<std::string> lines;
  for (const char* file : {"pointwise", "reduce", "matmul", "layers", "attention"}) {
    for (const auto& definition : frontend::read_definitions(fmt::format(PROJECT_FOLDER "/workloads/{}.fuse", file)))
      lines.push_back(line_of(*definition));
  }
  if (!environment("FUSION_CACHE_TEST_REPIN").empty()) write_file(kPinned, join(lines, "\n") + "\n");
  const std::vector<std::string> pinned = split(trimmed(read_file(kPinned, 1'000'000)), '\n');
  REQUIRE(lines.size() == pinned.size());
  for (std::size_t i = 0; i < lines.size(); ++i) CHECK(lines[i] == pinned[i]);
}

}  // namespace
}  // namespace fusion_cache::test
