#include "run_setup.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {

std::vector<runtime::Case> cases_to_run(const Arguments& arguments, GivenArrays& arrays) {
  const std::vector<definition::SharedDefinition> definitions = select_definitions(arguments.files, arguments);
  std::vector<std::string> scalars;
  for (const definition::SharedDefinition& definition : definitions)
    append(scalars, mapped(definition->signature().scalars, [](const auto& scalar) { return scalar.name; }));
  for (const auto& [name, value] : assignments("--scalar", arguments.scalars)) {
    if (!contains(scalars, name)) refuse("--scalar: there is no scalar '{}'{}", name, suggestion(name, scalars));
  }
  if (arguments.inputs.empty()) return select_cases(definitions, arguments);
  if (definitions.size() > 1)
    refuse("--input is for one fusion, and there are {}; choose one with --only", definitions.size());
  return {read_inputs(definitions[0], arguments, arrays)};
}

CacheOptions cache_options(const Arguments& arguments) {
  const std::map<std::string, OnMiss> policies{{"compile", OnMiss::Compile},
                                               {"tune", OnMiss::Tune},
                                               {"background", OnMiss::TuneInBackground},
                                               {"fail", OnMiss::Fail}};
  return {.path = cache_path(arguments),
          .shipped = {arguments.shipped.begin(), arguments.shipped.end()},
          .on_miss = policies.at(arguments.on_miss),
          .use_clblast = arguments.clblast,
          .remote = arguments.remote,
          .trust = arguments.trust};
}

}  // namespace fusion_cache::cli
