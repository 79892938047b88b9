#include "formats/coverage.hpp"
#include "harness.hpp"

void fusion_cache::fuzz::consume(std::string_view bytes) {
  for (const formats::SharedDefinition& definition : formats::parse_definitions(bytes, "input")) {
    exercise(*definition);
    try {
      require(formats::parse_definitions(definition->text(), "printed").at(0)->id() == definition->id(),
              "printing keeps the ID");
    } catch (const Error& error) {
      require(false, error.what());
    }
    for (const formats::WarmLine& line : definition->warm_lines) static_cast<void>(sizes_covering(*definition, line));
  }
}
