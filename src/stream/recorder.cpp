#include "stream/recorder.hpp"

#include "base/collections.hpp"
#include "stream/tape.hpp"

namespace fusion_cache::stream {
namespace {

using Kind = Source::Kind;

/// Past this, steps and plans are forgotten, so that ever new sizes cannot fill the memory. Machine code is kept.
constexpr std::size_t kMostRemembered = 100'000;

}  // namespace

Recorder::Recorder(std::shared_ptr<runtime::Engine> engine, std::size_t queue_length)
    : engine_(std::move(engine)), pool_(std::make_shared<Pool>(queue())), queue_length_(queue_length) {
  if (!queue().is_in_order()) refuse("a stream needs a queue that runs in order");
}

const Step& Recorder::step_for(ir::Op op, std::span<const std::int64_t> attributes, std::span<const Operand> operands,
                               const Compose& compose) {
  key_.assign({static_cast<std::int64_t>(op), std::ssize(attributes)});
  key_.insert(key_.end(), attributes.begin(), attributes.end());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Cell* cell = operands[i].cell;
    if (cell == nullptr) {
      key_.push_back(-1 - static_cast<std::int64_t>(operands[i].number.number().index()) -
                     (Step::is_constant(op, i, operands[i]) ? 8 : 0));
      key_.push_back(static_cast<std::int64_t>(operands[i].type));
      continue;
    }
    if (cell->stream.get() != this) refuse("tensors of different streams cannot meet; move one with to(stream)");
    key_.push_back(16 * static_cast<std::int64_t>(cell->type) + std::ssize(cell->shape.values()));
    key_.insert(key_.end(), cell->shape.values().begin(), cell->shape.values().end());
  }
  auto found = steps_.find(key_);
  if (found == steps_.end()) {
    found = steps_.emplace(key_, std::make_shared<const Step>(operands, compose, std::ssize(steps_))).first;
    remembered_ += 4;
  }
  return *found->second;
}

Source Recorder::source_of(const Operand& operand, const ir::Node& expected) {
  if (expected.op == ir::Op::Constant) return {Kind::Constant};
  if (operand.cell == nullptr) {
    const std::optional<ir::Number> number = ir::number_from(operand.number, expected.type);
    if (!number) refuse("a number does not fit in {}; convert the tensor with cast", name_of(expected.type));
    scalars_.push_back(*number);
    return {Kind::Scalar, scalars_.size() - 1};
  }
  const std::shared_ptr<Storage>& storage = operand.cell->storage;
  if (!storage) return {Kind::Result, operand.cell->position};
  if (storage->input >= inputs_.size() || inputs_[storage->input] != storage) {
    storage->input = inputs_.size();
    inputs_.push_back(storage);
  }
  return {Kind::Input, storage->input};
}

SharedCell Recorder::record(ir::Op op, std::span<const std::int64_t> attributes, std::span<const Operand> operands,
                            const Compose& compose) {
  const std::lock_guard lock(mutex_);
  const Step& step = step_for(op, attributes, operands, compose);
  if (step.node.op == ir::Op::Tensor) return operands[0].cell->shared_from_this();
  const std::size_t first_source = sequence_.sources.size();
  for (std::size_t i = 0; i < step.operands.size(); ++i)
    sequence_.sources.push_back(source_of(operands[i], step.operands[i]));

  auto cell = std::make_shared<Cell>(shared_from_this(), step.node.type, step.shape);
  cell->position = results_.size();
  results_.push_back(cell);
  sequence_.items.push_back({&step, first_source});
  if (Tape::is_recording()) Tape::add(step, operands, cell);
  if (results_.size() >= queue_length_) drain_locked();
  return cell;
}

SharedCell Recorder::record(const ir::Node& node, std::span<const Operand> operands) {
  // Marked apart from the same operation as a user spells it.
  Key attributes{INT64_MIN, static_cast<std::int64_t>(node.type), std::ssize(node.integers)};
  append(attributes, node.integers);
  append(attributes, evaluate(node.sizes, {}));
  return record(node.op, attributes, operands, [&](ir::Composer& composer, const std::vector<ir::Operand>& values) {
    return composer.add(node, values);
  });
}

const Recorder::Plan& Recorder::plan_for(const std::vector<SharedCell>& held) {
  key_.assign({std::ssize(held)});
  for (const SharedCell& cell : held) key_.push_back(static_cast<std::int64_t>(cell->position));
  for (const Sequence::Item& item : sequence_.items) {
    key_.push_back(item.step->serial);
    for (const auto [kind, index] : sequence_.sources_of(item))
      key_.push_back(static_cast<std::int64_t>(4 * index) + static_cast<std::int64_t>(kind));
  }
  if (const auto found = plans_.find(key_); found != plans_.end()) return found->second;

  Plan plan{fuse(sequence_, mapped(held, [](const SharedCell& cell) { return cell->position; })), nullptr, {}, {}};
  const runtime::Case& wanted = plan.fused.launch;
  const ir::Signature& signature = wanted.definition->signature();
  plan.ready = engine_->prepare(wanted);
  plan.symbols = verify::TestCase::shaped(signature, wanted.sizes).symbols();
  for (std::size_t output = 0; output < held.size(); ++output) {
    std::vector<std::size_t>& reusable = plan.reusable.emplace_back();
    for (const std::uint32_t input : plan.ready->in_place.at(output)) {
      if (size_of(signature.inputs[input].type) == size_of(held[output]->type) &&
          std::ranges::equal(evaluate(signature.inputs[input].shape, wanted.sizes), held[output]->shape.values()))
        reusable.push_back(plan.fused.inputs[input]);
    }
  }
  remembered_ += sequence_.items.size() + 20;
  return plans_.emplace(key_, std::move(plan)).first->second;
}

void Recorder::launch(const std::vector<SharedCell>& held) {
  const Plan& plan = plan_for(held);
  bindings_.symbols = plan.symbols;
  bindings_.buffers.clear();
  bindings_.scalars.clear();
  for (const std::size_t input : plan.fused.inputs) bindings_.buffers.push_back(inputs_[input]->memory.get());
  for (const std::size_t scalar : plan.fused.scalars) bindings_.scalars.push_back(scalars_[scalar]);
  std::vector<std::shared_ptr<Storage>> outputs;
  outputs.reserve(held.size());
  for (const SharedCell& cell : held) {
    const std::vector<std::size_t>& reusable = plan.reusable[outputs.size()];
    const auto dead = std::ranges::find_if(
        reusable, [&](std::size_t input) { return inputs_[input].use_count() == 1 && inputs_[input]->pool; });
    outputs.push_back(dead != reusable.end() ? inputs_[*dead] : pool_->take(cell->bytes()));
    bindings_.buffers.push_back(outputs.back()->memory.get());
  }
  bindings_.offsets.assign(bindings_.buffers.size(), 0);
  engine_->launch(plan.fused.launch, *plan.ready, bindings_);
  for (std::size_t i = 0; i < held.size(); ++i) held[i]->storage = std::move(outputs[i]);
}

/// A failure leaves the operations pending.
void Recorder::drain_locked() {
  std::vector<SharedCell> held;
  for (const std::weak_ptr<Cell>& result : results_) {
    if (SharedCell cell = result.lock()) held.push_back(std::move(cell));
  }
  if (!held.empty()) launch(held);
  sequence_.items.clear();
  sequence_.sources.clear();
  results_.clear();
  inputs_.clear();
  scalars_.clear();
  if (remembered_ < kMostRemembered) return;
  steps_.clear();
  plans_.clear();
  remembered_ = 0;
}

void Recorder::drain() {
  const std::lock_guard lock(mutex_);
  drain_locked();
}

cl_mem Recorder::buffer_of(const Cell& cell) {
  const std::lock_guard lock(mutex_);
  if (!cell.storage) drain_locked();
  return cell.storage->memory.get();
}

SharedCell Recorder::checked_cell(DType type, const Extents& shape) {
  if (!ir::is_known(type)) refuse("{} is not an element type", static_cast<int>(type));
  ir::Graph().tensor(type, {shape.values().begin(), shape.values().end()});
  return std::make_shared<Cell>(shared_from_this(), type, shape);
}

SharedCell Recorder::allocate(DType type, const Extents& shape) {
  SharedCell cell = checked_cell(type, shape);
  cell->storage = pool_->take(cell->bytes());
  return cell;
}

SharedCell Recorder::upload(DType type, const Extents& shape, std::string_view bytes) {
  if (const std::int64_t needed = checked_cell(type, shape)->bytes(); needed != std::ssize(bytes))
    refuse("{}{} takes {} bytes, but the data has {}", name_of(type), ir::to_string(shape.values()), needed,
           bytes.size());
  SharedCell cell = allocate(type, shape);
  queue().write(cell->storage->memory.get(), 0, bytes);
  return cell;
}

SharedCell Recorder::wrap(cl_mem buffer, DType type, const Extents& shape) {
  SharedCell cell = checked_cell(type, shape);
  const auto size =
      static_cast<std::int64_t>(opencl::info<std::size_t>(clGetMemObjectInfo, buffer, cl_mem_info{CL_MEM_SIZE}));
  if (size < cell->bytes())
    refuse("{}{} takes {} bytes, but the buffer has {}", name_of(type), ir::to_string(shape.values()), cell->bytes(),
           size);
  if (opencl::info<cl_context>(clGetMemObjectInfo, buffer, cl_mem_info{CL_MEM_CONTEXT}) != queue().context())
    refuse("the buffer belongs to another context than the stream");
  if ((opencl::info<cl_mem_flags>(clGetMemObjectInfo, buffer, cl_mem_info{CL_MEM_FLAGS}) & CL_MEM_WRITE_ONLY) != 0)
    refuse("the buffer is CL_MEM_WRITE_ONLY, so kernels cannot read it");
  cell->storage = std::make_shared<Storage>(opencl::Memory::share(buffer), size, nullptr);
  return cell;
}

}  // namespace fusion_cache::stream
