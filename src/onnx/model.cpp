#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "fusion_cache/onnx.hpp"
#include "onnx/importer.hpp"
#include "opencl/queue.hpp"

namespace fusion_cache {

struct OnnxModel::State {
  Fusion fusion;
  std::size_t input_count;
  std::vector<opencl::Memory> buffers = {};
  std::vector<TensorView> weights = {};

  void expect_inputs(std::size_t count) const {
    if (count != input_count) refuse("{} takes {}, but got {}", fusion.name(), counted(input_count, "input"), count);
  }
};

OnnxModel::OnnxModel(const Cache& cache, const std::filesystem::path& file, const OnnxOptions& options) {
  onnx::Given given{options.dimensions};
  for (const auto& [name, values] : options.constant_inputs)
    given.inputs[name] = {DType::I64,
                          {std::ssize(values)},
                          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof values[0]}};
  const std::shared_ptr<definition::Definition> model = onnx::import_file(file, given);
  const std::vector<ir::TensorType>& all = model->signature().inputs;
  State state{detail::Access::fusion(model), all.size() - model->weights.size()};
  const opencl::Queue queue = opencl::Queue(cache.queue()).beside();
  for (const ir::TensorType& input : std::span(all).subspan(state.input_count)) {
    // Each leaves the host as it reaches the device.
    const definition::Array weight = std::move(model->weights.extract(input.name).mapped());
    state.weights.push_back({state.buffers.emplace_back(queue.upload(weight.bytes)).get(), weight.shape});
  }
  queue.finish();
  state_ = std::make_shared<const State>(std::move(state));
}

const Fusion& OnnxModel::fusion() const { return state_->fusion; }
std::vector<Fusion::Port> OnnxModel::inputs() const { return part_of(fusion().inputs(), 0, state_->input_count); }

std::vector<std::vector<std::int64_t>> OnnxModel::output_shapes(
    std::vector<std::vector<std::int64_t>> input_shapes) const {
  state_->expect_inputs(input_shapes.size());
  for (const TensorView& weight : state_->weights)
    input_shapes.emplace_back(weight.shape.values().begin(), weight.shape.values().end());
  return fusion().output_shapes(input_shapes);
}

void OnnxModel::launch(Cache& cache, std::vector<TensorView> inputs, const std::vector<TensorView>& outputs,
                       const LaunchOptions& options) const {
  state_->expect_inputs(inputs.size());
  append(inputs, state_->weights);
  cache.launch(fusion(), inputs, outputs, options);
}

}  // namespace fusion_cache
