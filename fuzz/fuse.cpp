#include "definition/regions.hpp"
#include "definition/stand_in.hpp"
#include "frontend/definitions.hpp"
#include "harness.hpp"

void fusion_cache::fuzz::consume(std::string_view bytes) {
  for (const definition::SharedDefinition& definition : frontend::parse_definitions(bytes, "input")) {
    exercise(*definition);
    if (definition->stand_in) exercise(*definition->stand_in->general);
    try {
      require(frontend::parse_definitions(frontend::text_of(*definition), "printed").at(0)->id() == definition->id(),
              "printing keeps the ID");
    } catch (const Error& error) {
      require(false, error.what());
    }
    for (const definition::WarmLine& line : definition->warm_lines)
      static_cast<void>(regions_covering(definition, line));
  }
}
