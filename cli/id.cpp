#include "output.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {

int id_command(const Arguments& arguments) {
  Json fusions = Json::array();
  for (const definition::SharedDefinition& definition : select_definitions(arguments.files, arguments)) {
    if (!arguments.json) fmt::print("{}  {}\n", definition->id().hex(), definition->title());
    fusions.push_back({{"name", definition->title()}, {"id", definition->id().hex()}});
  }
  if (arguments.json) print_json({{"fusions", fusions}});
  return 0;
}

}  // namespace fusion_cache::cli
