#include "definition/own_kernel.hpp"

#include <algorithm>

namespace fusion_cache::definition {

bool OwnKernel::has_additions() const {
  return !stages.empty() ||
         std::ranges::any_of(arguments, [](const Argument& one) { return one.details != Argument::Details{}; });
}

bool OwnKernel::has_draws() const {
  return std::ranges::any_of(arguments, [](const Argument& one) { return one.draw != Argument::Draw{}; });
}

std::vector<std::size_t> OwnKernel::tensors() const {
  std::vector<std::size_t> positions;
  for (const bool is_written : {false, true}) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].is_tensor() && arguments[i].is_written() == is_written) positions.push_back(i);
    }
  }
  return positions;
}

}  // namespace fusion_cache::definition
