#include "harness.hpp"

void fusion_cache::fuzz::consume(std::string_view bytes) {
  // Alone, a descriptor has no length in front of it that a mutation would have to keep right.
  if (!bytes.starts_with("\1FCD1")) return exercise(formats::Definition::decoded(bytes));
  const ir::Descriptor descriptor = ir::Descriptor::decoded(bytes);
  exercise(formats::Definition({descriptor, ir::Names::generic(descriptor)}));
}
