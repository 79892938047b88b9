// Breaks a kernel's source in the ways that kernels really go wrong.

#pragma once

#include <string>
#include <vector>

#include "base/random.hpp"

namespace fusion_cache::test {

struct Mutant {
  std::string_view fault;  ///< such as "a term dropped"
  std::string change;      ///< the line before and after
  std::string source;
};

enum class Risk : std::uint8_t {
  Any,
  StaysInBounds,  ///< with dense tensors, it can neither fault nor hang, so it may run on a GPU
};

/// Every mutant that differs from the source in one place.
std::vector<Mutant> mutants_of(const std::string& source, Risk risk);

/// At most `count` for each kind of fault.
std::vector<Mutant> sample_of(std::vector<Mutant> mutants, std::size_t count, Random& random);

}  // namespace fusion_cache::test
