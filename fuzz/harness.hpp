#pragma once

#include "definition/definition.hpp"

namespace fusion_cache::fuzz {

/// Each harness defines this. An `Error` is a proper refusal. Anything else that it throws is a finding.
void consume(std::string_view bytes);

/// Ends the process where a promise is broken.
void require(bool holds, std::string_view promise);

/// What was accepted must keep its ID when it is stored, and must be possible to print and to plan.
void exercise(const definition::Definition& definition);

}  // namespace fusion_cache::fuzz
