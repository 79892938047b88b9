#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "fusion_cache/onnx.hpp"
#include "onnx/importer.hpp"
#include "runtime/weights.hpp"

namespace fusion_cache {

struct OnnxModel::State {
  State(const Cache& cache, const definition::SharedDefinition& model)
      : fusion(detail::Access::fusion(model)),
        input_count(model->signature().inputs.size() - model->weight_count),
        weights(opencl::Queue(cache.queue()), *model) {}

  void expect_inputs(std::size_t count) const {
    if (count != input_count) refuse("{} takes {}, but got {}", fusion.name(), counted(input_count, "input"), count);
  }

  Fusion fusion;
  std::size_t input_count;
  mutable runtime::DeviceWeights weights;
};

OnnxModel::OnnxModel(const Cache& cache, const std::filesystem::path& file, const OnnxOptions& options) {
  onnx::Given given{options.dimensions};
  for (const auto& [name, values] : options.constant_inputs)
    given.inputs[name] = {DType::I64,
                          {std::ssize(values)},
                          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof values[0]}};
  state_ = std::make_shared<const State>(cache, onnx::import_file(file, given));
}

const Fusion& OnnxModel::fusion() const { return state_->fusion; }
std::vector<Fusion::Port> OnnxModel::inputs() const { return part_of(fusion().inputs(), 0, state_->input_count); }

std::vector<std::vector<std::int64_t>> OnnxModel::output_shapes(
    std::vector<std::vector<std::int64_t>> input_shapes) const {
  state_->expect_inputs(input_shapes.size());
  for (const TensorView& weight : state_->weights.views())
    input_shapes.emplace_back(weight.shape.values().begin(), weight.shape.values().end());
  return fusion().output_shapes(input_shapes);
}

void OnnxModel::launch(Cache& cache, std::vector<TensorView> inputs, const std::vector<TensorView>& outputs,
                       const LaunchOptions& options) const {
  state_->expect_inputs(inputs.size());
  detail::Access::launch(cache, fusion(), std::move(inputs), outputs, options, state_->weights);
}

}  // namespace fusion_cache
