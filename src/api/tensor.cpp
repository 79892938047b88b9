#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "definition/stand_in.hpp"
#include "stream/recorder.hpp"
#include "stream/tape.hpp"

namespace fusion_cache {
namespace {

using detail::Access;
using stream::SharedCell;

SharedCell cell_of(const Tensor& tensor) { return Access::cell(tensor)->shared_from_this(); }
stream::Recorder& recorder_of(const Stream& stream) { return *Access::recorder(stream); }

std::string describe(const stream::Cell& cell) {
  return fmt::format("{}{}", name_of(cell.type), ir::to_string(cell.shape.values()));
}

SharedCell moved(const SharedCell& cell, stream::Recorder& target) {
  if (cell->stream.get() == &target) return cell;
  const std::string bytes = cell->stream->queue().read(cell->stream->buffer_of(*cell), 0, cell->bytes());
  SharedCell copy = target.upload(cell->type, cell->shape, bytes);
  stream::Tape::add({cell}, {copy}, [home = cell->stream](const std::vector<SharedCell>& gradients) {
    return std::vector{moved(gradients[0], *home)};
  });
  return copy;
}

/// What a kernel that adds to its outputs finds in them.
void fill_in_outs(const definition::OwnKernel& kernel, const std::vector<SharedCell>& outputs) {
  auto output = outputs.begin();
  for (const definition::OwnKernel::Argument& argument : kernel.arguments) {
    if (!argument.is_written()) continue;
    const stream::Cell& cell = **output++;
    if (argument.role == definition::OwnKernel::Argument::Role::InOut)
      cell.stream->queue().repeat(cell.stream->buffer_of(cell), cell.bytes(),
                                  argument.sample.empty() ? std::string(4096, 0) : argument.sample);
  }
}

stream::Tape::Backward backward_of(const Fusion& fusion, const std::vector<Tensor>& inputs,
                                   const std::vector<Tensor>& outputs, const CallOptions& options) {
  return [=](const std::vector<SharedCell>& gradients) {
    if (!options.backward) refuse("{} was called without a backward, so no gradient flows through it", fusion.name());
    const std::vector<Tensor> given = options.backward(inputs, outputs, mapped(gradients, Access::tensor));
    if (given.size() != inputs.size())
      refuse("the backward of {} must give {}, not {}", fusion.name(), counted(inputs.size(), "gradient"),
             given.size());
    std::vector<SharedCell> flows;
    for (const Tensor& flow : given) {
      const std::string expected = describe(*cell_of(inputs[flows.size()]));
      if (flows.emplace_back(Access::is_empty(flow) ? nullptr : cell_of(flow)) && describe(*flows.back()) != expected)
        refuse("the backward of {} gives {} for an input of {}", fusion.name(), describe(*flows.back()), expected);
    }
    return flows;
  };
}

}  // namespace

Tensor::Tensor() : Value(Access::tensor_value(nullptr)) {}

Tensor::Tensor(Value value) : Value(std::move(value)) {
  if (!Access::is_tensor(*this)) refuse("this value is not a tensor of a stream");
}

std::vector<std::int64_t> Tensor::shape() const {
  const auto extents = Access::cell(*this)->shape.values();
  return {extents.begin(), extents.end()};
}

std::size_t Tensor::count_as(DType type) const {
  const stream::Cell& cell = *Access::cell(*this);
  const DType bits = cell.type == DType::Bool ? DType::U8 : ir::is_narrow_float(cell.type) ? DType::U16 : cell.type;
  if (type != bits)
    refuse("a tensor of {} cannot be read as {}; convert it with cast", name_of(cell.type), name_of(type));
  return static_cast<std::size_t>(cell.bytes()) / size_of(type);
}

void Tensor::read_bytes(void* target) const {
  const stream::Cell& cell = *Access::cell(*this);
  cell.stream->queue().read(buffer(), 0, {static_cast<char*>(target), static_cast<std::size_t>(cell.bytes())});
}

cl_mem Tensor::buffer() const { return Access::cell(*this)->stream->buffer_of(*Access::cell(*this)); }
Tensor Tensor::to(const Stream& stream) const { return Access::tensor(moved(cell_of(*this), recorder_of(stream))); }

Stream::Stream(const Cache& cache, const StreamOptions& options) {
  constexpr std::size_t kLongestQueue = 3000;
  if (options.queue_length < 1 || options.queue_length > kLongestQueue)
    refuse("a stream's queue length must be from 1 to {}, not {}", kLongestQueue, options.queue_length);
  const bool fuses = options.fusion.value_or(environment("FUSION_CACHE_FUSION") != "0");
  recorder_ = std::make_shared<stream::Recorder>(Access::engine(cache), fuses ? options.queue_length : 1);
}

Tensor Stream::tensor(DType type, const Extents& shape, std::span<const std::byte> data) const {
  return Access::tensor(
      recorder_of(*this).upload(type, shape, {reinterpret_cast<const char*>(data.data()), data.size()}));
}

Tensor Stream::wrap(DType type, const Extents& shape, cl_mem buffer) const {
  return Access::tensor(recorder_of(*this).wrap(buffer, type, shape));
}

Tensor Stream::full(DType type, const Extents& shape, const Scalar& value) const {
  return Access::tensor(filled(recorder_of(*this), type, shape, value));
}

Tensor Stream::arange(std::int64_t count) const {
  return Access::tensor(recorder_of(*this).record({ir::Op::Arange, DType::I64, {}, {}, {count}}, {}));
}

void Stream::flush() const { recorder_of(*this).drain(); }

void Stream::sync() const {
  flush();
  recorder_of(*this).queue().finish();
}

std::int64_t Stream::pooled_bytes() const { return recorder_of(*this).pool().bytes(); }

std::vector<Tensor> call(const Fusion& fusion, const std::vector<Tensor>& inputs, const CallOptions& options) {
  if (inputs.empty()) refuse("{} needs an input, to know its stream", fusion.name());
  const std::vector<SharedCell> sources = mapped(inputs, cell_of);
  const auto shapes = fusion.output_shapes(mapped(inputs, std::mem_fn(&Tensor::shape)));
  const definition::SharedDefinition& definition = Access::shared(fusion);
  const ir::Signature& signature = definition->signature();
  stream::Recorder& stream = *sources[0]->stream;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (sources[i]->stream.get() != &stream)
      refuse("tensors of different streams cannot meet; move one with to(stream)");
    if (sources[i]->type != signature.inputs[i].type)
      refuse("{}: input '{}' must be {}, not {}", fusion.name(), signature.inputs[i].name,
             name_of(signature.inputs[i].type), name_of(sources[i]->type));
  }
  std::vector<SharedCell> targets = tabulated(
      signature.outputs.size(), [&](std::size_t i) { return stream.allocate(signature.outputs[i].type, shapes[i]); });
  if (definition->own_kernel() != nullptr) fill_in_outs(definition->own_kernel()->description, targets);
  const auto view_of = [&](const SharedCell& cell) { return TensorView{stream.buffer_of(*cell), cell->shape}; };
  const std::vector<TensorView> views = mapped(sources, view_of);
  stream.engine().launch(for_launch(definition, views), views, mapped(targets, view_of), {options.scalars});

  std::vector<Tensor> outputs = mapped(targets, Access::tensor);
  if (stream::Tape::is_recording()) stream::Tape::add(sources, targets, backward_of(fusion, inputs, outputs, options));
  return outputs;
}

struct Tape::State : stream::Tape {};

Tape::Tape() : state_(std::make_unique<State>()) {}
Tape::~Tape() = default;

std::vector<Tensor> Tape::grad(const Tensor& y, const Value& dy, const std::vector<Tensor>& xs) {
  const SharedCell result = cell_of(y);
  const std::vector<SharedCell> chosen = mapped(xs, cell_of);
  for (const std::vector<SharedCell>& cells : {{result}, chosen}) {
    for (const SharedCell& cell : cells) {
      if (!ir::is_float(cell->type)) refuse("'grad' needs floats, not {}", name_of(cell->type));
    }
  }
  const SharedCell seed = Access::is_tensor(dy)
                              ? cell_of(broadcast_to(Tensor(dy), y.Value::shape()))
                              : filled(*result->stream, result->type, result->shape, Access::number(dy));
  if (seed->type != result->type || seed->stream != result->stream)
    refuse("'grad' needs dy of {} on the stream of y, and got {}", name_of(result->type), name_of(seed->type));
  return mapped(state_->gradients(result, seed, chosen), Access::tensor);
}

}  // namespace fusion_cache
