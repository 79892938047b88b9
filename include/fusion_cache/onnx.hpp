#pragma once

// The optional importer: link `fusion_cache::onnx`.

#include "fusion_cache/cache.hpp"

namespace fusion_cache {

struct OnnxOptions {
  /// Needed only for a model whose shape arithmetic cannot be followed with names. They are then compiled in.
  std::map<std::string, std::int64_t> dimensions = {};
  /// The values of the `i64` inputs that operators take as axes or shapes. They are compiled in, and what a launch
  /// passes for those inputs is not read.
  std::map<std::string, std::vector<std::int64_t>> constant_inputs = {};
};

/// A model as one fusion, with its weights on a device. It is immutable, cheap to copy, and may be shared between
/// threads.
class FUSION_CACHE_API OnnxModel {
 public:
  /// Copies the weights to the cache's context. Refuses a malformed model, or one with unsupported operators.
  OnnxModel(const Cache& cache, const std::filesystem::path& file, const OnnxOptions& options = {});

  /// For `preload` and `warm`. Its inputs are the model's, then the weights, whose values are no part of its ID.
  [[nodiscard]] const Fusion& fusion() const;
  /// Without the weights.
  [[nodiscard]] std::vector<Fusion::Port> inputs() const;
  [[nodiscard]] std::vector<std::vector<std::int64_t>> output_shapes(
      std::vector<std::vector<std::int64_t>> input_shapes) const;

  /// As `Cache::launch`, on any cache in the same context.
  void launch(Cache& cache, std::vector<TensorView> inputs, const std::vector<TensorView>& outputs,
              const LaunchOptions& options = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace fusion_cache
