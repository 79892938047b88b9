// What a hand-written kernel's tensors hold when it is tested, or run without given inputs.

#pragma once

#include "build/problem.hpp"

namespace fusion_cache::build {

/// The tensors and scalars, with the answers that the description itself gives. Any data callback must be at hand.
verify::TestCase own_data(const definition::Definition& definition, const Recipe& recipe);

/// Gives the outputs the answers of the definition's callback.
void call_reference(const definition::Definition& definition, verify::TestCase& test);

}  // namespace fusion_cache::build
