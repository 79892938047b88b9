// A descriptor's ID never changes, and some descriptors exclude sizes at which their source has a meaning, or are wrong
// there. Another definition, with the same inputs and outputs, stands in at those sizes.

#pragma once

#include <functional>
#include <string_view>

#include "definition/definition.hpp"
#include "fusion_cache/cache.hpp"

namespace fusion_cache::definition {

struct StandIn {
  /// What a front end took for granted of the sizes, besides the descriptor's conditions.
  std::vector<ir::Condition> assumptions;
  /// One for all sizes, with the fusion's dimensions.
  SharedDefinition general = {};
  /// Or one with these sizes compiled in. It refuses those that the source cannot take, and is thread-safe. It
  /// is not stored.
  std::function<SharedDefinition(std::span<const std::int64_t>)> fixed = {};
};

inline constexpr std::string_view kGeneralDetail = "exact";

/// A stand-in for the fusion of the same name. It is stored as "name:detail", so that neither supersedes the other.
std::shared_ptr<Definition> named_apart(ir::NamedDescriptor fusion, std::string_view detail);

/// Whether the definition itself accepts the sizes, and is right there.
bool serves(const Definition& definition, std::span<const std::int64_t> sizes);

/// `Signature::bind`, for the definition or for its stand-in.
Sized resolve(const SharedDefinition& definition, ir::Signature::Shapes shapes, std::vector<std::int64_t> sizes);

/// Null where the definition is the one to launch, or to refuse these inputs. It must have a stand-in.
SharedDefinition stand_in_for(const Definition& definition, std::span<const TensorView> inputs);

inline SharedDefinition for_launch(SharedDefinition definition, std::span<const TensorView> inputs) {
  if (!definition->stand_in) return definition;
  SharedDefinition other = stand_in_for(*definition, inputs);
  return other ? std::move(other) : std::move(definition);
}

}  // namespace fusion_cache::definition
