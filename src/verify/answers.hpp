// The reference evaluator's side of a generated kernel's test.

#pragma once

#include "verify/random_data.hpp"
#include "verify/test_case.hpp"

namespace fusion_cache::verify {

/// Gives each output the right answers at its edges and at random places. Past `work` evaluated elements, only its
/// first and last element are still computed.
void add_answers(TestCase& test, const ir::Descriptor& kernel, std::int64_t work, std::uint64_t seed);

/// The least evidence that an output's answers give.
double evidence_of(const TestCase& test);

/// Which corners of a tensor hold its highest values.
enum class Spikes : std::uint8_t { None, HighAtEnd, HighAtStart };

/// Puts values far outside the range at the input's corners, high and low in turn. Random data cannot show that a long
/// sum or a maximum skips its first or last element; these do. `height` is relative to the range.
void add_spikes(TestCase::Tensor& input, Spikes where, const ValueRange& range, double height);

}  // namespace fusion_cache::verify
