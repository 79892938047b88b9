#include "frontend/definitions.hpp"
#include "harness.hpp"

void fusion_cache::fuzz::consume(std::string_view bytes) {
  // Alone, a descriptor has no length in front of it that a mutation would have to keep right.
  if (!bytes.starts_with("\1FCD1")) return exercise(*frontend::decode_definition(bytes));
  const ir::Descriptor descriptor = ir::Descriptor::decoded(bytes);
  exercise(definition::Definition({descriptor, ir::Names::generic(descriptor)}));
}
