#pragma once

#include "base/fail.hpp"
#include "definition/definition.hpp"
#include "fusion_cache/tensor.hpp"
#include "stream/step.hpp"

namespace fusion_cache::runtime {
class DeviceWeights;
class Engine;
}  // namespace fusion_cache::runtime

namespace fusion_cache::detail {

/// The way between the public classes and what they hide.
struct Access {
  using SharedComposer = std::shared_ptr<ir::Composer>;
  using Kind = Value::Kind;

  static Fusion fusion(definition::SharedDefinition definition) { return Fusion(std::move(definition)); }
  static const definition::Definition& definition(const Fusion& fusion) {
    if (!fusion.definition_) refuse("this fusion was moved from");
    return *static_cast<const definition::Definition*>(fusion.definition_.get());
  }
  static definition::SharedDefinition shared(const Fusion& fusion) { return {fusion.definition_, &definition(fusion)}; }
  static std::shared_ptr<runtime::Engine> engine(const Cache& cache);
  /// `Cache::launch`, with a model's weights after the inputs. It is exported for the importer's library.
  FUSION_CACHE_API static void launch(Cache& cache, const Fusion& model, std::vector<TensorView> inputs,
                                      std::span<const TensorView> outputs, const LaunchOptions& options,
                                      runtime::DeviceWeights& weights);
  static stream::Recorder* recorder(const Stream& stream) {
    if (!stream.recorder_) refuse("this stream was moved from");
    return static_cast<stream::Recorder*>(stream.recorder_.get());
  }

  static Value value(SharedComposer composer, ir::Operand operand) {
    return {operand.is_literal ? Kind::Literal : Kind::Node, std::move(composer), operand.id};
  }
  /// Null for a plain number or a tensor.
  static SharedComposer composer(const Value& value) {
    return is_tensor(value) ? nullptr : std::static_pointer_cast<ir::Composer>(value.owner_);
  }
  static ir::Operand operand(ir::Composer& composer, const Value& value) {
    if (value.kind_ == Kind::Number) return composer.literal(value.number_);
    if (value.owner_.get() != &composer) refuse("values of different builders cannot meet");
    return {value.node_, value.kind_ == Kind::Literal};
  }
  static ir::Shape shape(ir::Composer& composer, const std::vector<Value>& sizes) {
    ir::Shape shape;
    for (const Value& value : sizes) {
      const std::optional<ir::Size> size = composer.as_size(operand(composer, value));
      if (!size) refuse("a size must be an integer made of numbers and dimensions");
      shape.push_back(*size);
    }
    return shape;
  }
  static const Scalar& number(const Value& value) {
    if (value.kind_ != Kind::Number)
      refuse("on tensors, this must be a tensor or a plain number, and a size a plain integer");
    return value.number_;
  }

  /// For an operation that the composer writes as several nodes. A stream records each of them.
  static Value compose(const std::vector<const Value*>& values, const stream::Compose& compose);

  static Value tensor_value(stream::SharedCell cell) { return {Kind::Tensor, std::move(cell), 0}; }
  static Tensor tensor(const stream::SharedCell& cell) { return Tensor(tensor_value(cell)); }
  static bool is_tensor(const Value& value) { return value.kind_ == Kind::Tensor; }
  static bool is_empty(const Tensor& tensor) { return !tensor.owner_; }
  static stream::Cell* cell(const Value& tensor) {
    if (!tensor.owner_) refuse("this tensor is empty");
    return static_cast<stream::Cell*>(tensor.owner_.get());
  }
};

}  // namespace fusion_cache::detail
