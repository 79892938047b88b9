#include "api/c_interface.hpp"

#include <deque>

#include "base/text.hpp"
#include "fusion_cache/onnx.hpp"

using namespace fusion_cache;
using detail::guarded;
using detail::items;
using detail::required;
using detail::views_of;

namespace {

OnnxOptions model_options(const fc_model_options& given) {
  if (given.size < offsetof(fc_model_options, dimension_count) + sizeof given.dimension_count)
    refuse("the options' size must be sizeof(fc_model_options)");
  OnnxOptions options;
  for (const fc_dimension& dimension : items(given.dimensions, given.dimension_count, "dimensions")) {
    if (!options.dimensions.emplace(required(dimension.name, "name"), dimension.size).second)
      refuse("dimension '{}' is given twice", dimension.name);
  }
  return options;
}

}  // namespace

struct fc_model {
  /// A port, with the memory that its C form points to.
  class OwnedPort {
   public:
    explicit OwnedPort(const Fusion::Port& port)
        : name_(port.name),
          type_(name_of(port.type)),
          shape_(mapped(port.shape,
                        [](const std::string& size) { return parse_number<std::int64_t>(size).value_or(-1); })),
          port_{name_.c_str(), type_.c_str(), size_of(port.type), shape_.size(), shape_.data()} {}
    OwnedPort(const OwnedPort&) = delete;
    OwnedPort& operator=(const OwnedPort&) = delete;

    [[nodiscard]] const fc_port* get() const { return &port_; }

   private:
    std::string name_;
    std::string type_;
    std::vector<std::int64_t> shape_;
    fc_port port_;
  };

  static std::deque<OwnedPort> owned(const std::vector<Fusion::Port>& ports) { return {ports.begin(), ports.end()}; }

  OnnxModel model;
  fc_fusion fusion{model.fusion()};
  std::deque<OwnedPort> inputs = owned(model.inputs());
  std::deque<OwnedPort> outputs = owned(model.fusion().outputs());
};

fc_status fc_model_load(const fc_cache* cache, const char* path, const fc_model_options* options, fc_model** model) {
  return guarded([&] {
    fc_model*& result = *required(model, "model");
    result = new fc_model{OnnxModel(required(cache, "cache")->cache, required(path, "path"),
                                    options != nullptr ? model_options(*options) : OnnxOptions{})};
  });
}

void fc_model_free(fc_model* model) { delete model; }
const fc_fusion* fc_model_fusion(const fc_model* model) { return model != nullptr ? &model->fusion : nullptr; }

const fc_port* fc_model_input(const fc_model* model, size_t which) {
  return model != nullptr && which < model->inputs.size() ? model->inputs[which].get() : nullptr;
}

const fc_port* fc_model_output(const fc_model* model, size_t which) {
  return model != nullptr && which < model->outputs.size() ? model->outputs[which].get() : nullptr;
}

fc_status fc_model_output_shape(const fc_model* model, const fc_tensor* inputs, size_t input_count, size_t which,
                                int64_t* shape) {
  return guarded([&] {
    const auto given = mapped(views_of(inputs, input_count, "inputs"), [](const TensorView& input) {
      return std::vector(input.shape.values().begin(), input.shape.values().end());
    });
    const auto shapes = required(model, "model")->model.output_shapes(given);
    if (which >= shapes.size()) refuse("there is no output {}; the model has {}", which, shapes.size());
    std::ranges::copy(shapes[which], items(shape, shapes[which].size(), "shape").begin());
  });
}

fc_status fc_model_launch(fc_cache* cache, const fc_model* model, const fc_tensor* inputs, size_t input_count,
                          const fc_tensor* outputs, size_t output_count, const cl_event* wait_for, size_t wait_count,
                          cl_event* done) {
  return guarded([&] {
    required(model, "model")
        ->model.launch(required(cache, "cache")->cache, views_of(inputs, input_count, "inputs"),
                       views_of(outputs, output_count, "outputs"), detail::ordered_by(wait_for, wait_count, done));
  });
}
