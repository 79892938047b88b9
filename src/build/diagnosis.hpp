#pragma once

#include "build/problem.hpp"

namespace fusion_cache::build {

/// For a failure that all of a hand-written kernel's candidates share: a line that says what is likely to be wrong with
/// its description, to put after the message. Empty where nothing is known.
std::string likely_cause(const Problem& problem, store::Outcome outcome, std::string_view detail);

}  // namespace fusion_cache::build
