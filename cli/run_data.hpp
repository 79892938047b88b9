#pragma once

#include "commands.hpp"
#include "definition/array.hpp"
#include "fusion_cache/cache.hpp"
#include "opencl/image.hpp"
#include "runtime/draft.hpp"
#include "runtime/weights.hpp"

namespace fusion_cache::cli {

/// The arrays that `--input` names, by tensor.
using GivenArrays = std::map<std::string, definition::Array>;

/// Reads the inputs of one fusion, and works out its sizes from them.
runtime::Case read_inputs(const definition::SharedDefinition& definition, const Arguments& arguments,
                          GivenArrays& arrays);
/// `--scalar`, else the default. Without inputs, a scalar that has neither is 1.
std::vector<Scalar> scalars_for(const ir::Signature& signature, const Arguments& arguments);

/// One case's tensors on the device: the given arrays, or seeded random data.
class DeviceData {
 public:
  DeviceData(const opencl::Queue& queue, const runtime::Case& wanted, const GivenArrays& arrays);

  void launch(Cache& cache, const Fusion& fusion, const LaunchOptions& options);
  /// Gives each output's path.
  [[nodiscard]] std::map<std::string, std::string> write_outputs(const std::filesystem::path& folder) const;

 private:
  const opencl::Queue& queue_;
  const ir::Signature& signature_;
  std::size_t inputs_;  // without a model's weights
  std::optional<runtime::DeviceWeights> weights_;
  std::vector<std::int64_t> bytes_;
  std::vector<opencl::Memory> buffers_;
  std::map<std::size_t, opencl::Image> images_;  // for these tensors, the buffer only carries the pixels
  std::vector<TensorView> views_;
};

}  // namespace fusion_cache::cli
