#pragma once

#include "definition/coverage.hpp"
#include "frontend/definitions.hpp"
#include "runtime/draft.hpp"

namespace fusion_cache::bench {

/// What the file's warm lines cover.
inline std::vector<runtime::Case> cases_of(const std::string& file) {
  std::vector<runtime::Case> cases;
  for (const definition::SharedDefinition& definition : frontend::read_definitions(file)) {
    for (const definition::WarmLine& line : definition->warm_lines) {
      for (const auto& sizes : sizes_covering(*definition, line)) cases.push_back(runtime::Case::of(definition, sizes));
    }
  }
  return cases;
}

}  // namespace fusion_cache::bench
