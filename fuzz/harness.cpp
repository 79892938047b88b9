#include "harness.hpp"

#include <cstdlib>

#include "base/fail.hpp"
#include "codegen/emit/kernel_spec.hpp"
#include "frontend/definitions.hpp"
#include "plan/partition.hpp"
#include "search/space.hpp"

namespace fusion_cache::fuzz {
namespace {

// Larger inputs are slow by right.
constexpr std::size_t kMostNodesPlanned = 200;
constexpr double kMostPointsListed = 2000;

void exercise_fusion(const definition::Definition& definition, std::span<const std::int64_t> sizes) {
  const ir::Descriptor& descriptor = definition.fusion()->descriptor;
  if (descriptor.nodes.size() > kMostNodesPlanned) return;
  try {
    static_cast<void>(frontend::text_of(definition));
    if (!definition.signature().accepts(sizes)) return;
    for (plan::Kernel& kernel : plan::partition(descriptor, definition.classify(sizes, true)).kernels)
      codegen::KernelSpec(std::move(kernel.descriptor), std::move(kernel.variant), {});
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require(message.find("a size ") != std::string_view::npos, message);
  }
}

void exercise_kernel(const definition::KernelTemplate& kernel, std::span<const std::int64_t> sizes) {
  double points = 1;
  for (const auto& parameter : kernel.description.parameters) points *= static_cast<double>(parameter.values.size());
  if (points <= kMostPointsListed)
    static_cast<void>(kernel.program(kernel.description.entry, kernel.space(sizes).text(0)));
}

}  // namespace

void require(bool holds, std::string_view promise) {
  if (holds) return;
  fmt::print(stderr, "broken: {}\n", promise);
  std::abort();
}

void exercise(const definition::Definition& definition) {
  try {
    require(frontend::decode_definition(definition.encoded())->id() == definition.id(), "storing keeps the ID");
  } catch (const Error& error) {
    require(false, error.what());
  }
  const std::vector<std::int64_t> sizes(definition.signature().dimensions.size(), 12);
  if (definition.fusion() != nullptr) return exercise_fusion(definition, sizes);
  exercise_kernel(*definition.own_kernel(), sizes);
}

}  // namespace fusion_cache::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    fusion_cache::fuzz::consume({reinterpret_cast<const char*>(data), size});
  } catch (const fusion_cache::Error& error) {
    fusion_cache::fuzz::require(error.kind() == fusion_cache::ErrorKind::BadInput, error.what());
  }
  return 0;
}
