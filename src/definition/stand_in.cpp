#include "definition/stand_in.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace fusion_cache::definition {
namespace {

/// Completes `sizes`. Null where the definition has the last word.
SharedDefinition choose(const Definition& definition, ir::Signature::Shapes shapes, std::span<std::int64_t> sizes) {
  const ir::Signature& signature = definition.signature();
  if (!signature.infer(shapes, sizes) || serves(definition, sizes)) return nullptr;
  const StandIn& stand_in = *definition.stand_in;
  if (stand_in.fixed) return stand_in.fixed(sizes);
  if (!stand_in.general) {
    refuse("{} was stored in a form that does not hold for {}; load the model from its file to run such sizes",
           signature.name, signature.describe(sizes));
  }
  // Where both refuse, the definition's conditions are the easier ones to read.
  return stand_in.general->signature().accepts(sizes) || signature.accepts(sizes) ? stand_in.general : nullptr;
}

}  // namespace

std::shared_ptr<Definition> named_apart(ir::NamedDescriptor fusion, std::string_view detail) {
  std::string title = fusion.names.fusion;
  fusion.names.fusion = fmt::format("{}:{}", title, detail);
  auto definition = std::make_shared<Definition>(std::move(fusion));
  definition->stands_in_for = std::move(title);
  return definition;
}

bool serves(const Definition& definition, std::span<const std::int64_t> sizes) {
  return definition.signature().accepts(sizes) &&
         (!definition.stand_in ||
          std::ranges::all_of(definition.stand_in->assumptions,
                              [&](const ir::Condition& assumed) { return assumed.holds(sizes); }));
}

Sized resolve(const SharedDefinition& definition, ir::Signature::Shapes shapes, std::vector<std::int64_t> sizes) {
  SharedDefinition chosen = definition->stand_in ? choose(*definition, shapes, sizes) : nullptr;
  if (!chosen) chosen = definition;
  sizes.resize(chosen->signature().dimensions.size());
  chosen->signature().bind(shapes, sizes);
  return {std::move(chosen), std::move(sizes)};
}

SharedDefinition stand_in_for(const Definition& definition, std::span<const TensorView> inputs) {
  if (inputs.size() != definition.signature().inputs.size()) return nullptr;
  // Kept between calls, so that a hit does not allocate.
  thread_local std::vector<std::optional<std::span<const std::int64_t>>> shapes;
  thread_local std::vector<std::int64_t> sizes;
  shapes.clear();
  for (const TensorView& input : inputs) shapes.emplace_back(input.shape.values());
  sizes.assign(definition.signature().dimensions.size(), -1);
  return choose(definition, shapes, sizes);
}

}  // namespace fusion_cache::definition
