#include "stream/tape.hpp"

#include <set>

#include "base/collections.hpp"
#include "stream/recorder.hpp"

namespace fusion_cache::stream {
namespace {

using ir::Op;

/// Each of them records, so that an outer tape sees an inner one's backward pass.
thread_local std::vector<Tape*> tapes;

/// An elementwise operation on numbers alone.
Operand folded(const ir::Node& node, const std::vector<Operand>& operands) {
  const DType type = ir::arithmetic_type(operands.back().type);
  auto values = mapped(operands, [](const Operand& operand) {
    return ir::number_from(operand.number, ir::arithmetic_type(operand.type)).value();
  });
  values.resize(3);
  const ir::Number value = node.op == Op::Cast ? convert(values[0], type, node.type)
                           : node.op == Op::Where
                               ? values[values[0].bits != 0 ? 1 : 2]
                               : compute(ir::operation(node.op), type, values[0], values[1], values[2]);
  return {nullptr, ir::scalar_from(value, ir::arithmetic_type(node.type)), node.type};
}

SharedCell zeros_like(const SharedCell& cell) { return filled(*cell->stream, cell->type, cell->shape, 0); }

}  // namespace

SharedCell replay(Recorder& stream, const ir::Descriptor& descriptor, std::vector<Operand> values) {
  std::vector<SharedCell> alive;
  for (std::size_t i = 0; i < values.size(); ++i) values[i].type = descriptor.nodes[i].type;
  for (const ir::Node& node : std::span(descriptor.nodes).subspan(values.size())) {
    const auto operands = mapped(node.operands, [&](ir::NodeId id) { return values[id]; });
    if (node.op == Op::Constant) {
      values.push_back({nullptr, ir::scalar_from(node.constant(), ir::arithmetic_type(node.type)), node.type});
    } else if (ir::is_elementwise(node.op) && std::ranges::none_of(operands, &Operand::cell)) {
      values.push_back(folded(node, operands));
    } else {
      values.push_back({alive.emplace_back(stream.record(node, operands)).get()});
    }
  }
  const Operand& result = values[descriptor.outputs[0]];
  return result.cell != nullptr ? result.cell->shared_from_this() : filled(stream, result.type, {}, result.number);
}

SharedCell filled(Recorder& stream, DType type, const Extents& shape, const Scalar& value) {
  const std::array operands{Operand{nullptr, value, type}};
  return stream.record({Op::BroadcastTo, type, {}, {}, {shape.values().begin(), shape.values().end()}}, operands);
}

Tape::Tape() { tapes.push_back(this); }

void Tape::stop() {
  std::erase(tapes, this);
  has_stopped_ = true;
}

bool Tape::is_recording() { return !tapes.empty(); }

void Tape::add(const Step& step, std::span<const Operand> operands, const SharedCell& result) {
  if (!ir::is_float(result->type)) return;
  const auto inputs = mapped(operands, [](const Operand& operand) {
    return operand.cell != nullptr ? operand.cell->shared_from_this() : nullptr;
  });
  for (Tape* tape : tapes)
    tape->entries_.push_back({inputs, {result}, step.shared_from_this(), {operands.begin(), operands.end()}});
}

void Tape::add(const std::vector<SharedCell>& inputs, const std::vector<SharedCell>& outputs,
               const Backward& backward) {
  for (Tape* tape : tapes) tape->entries_.push_back({inputs, outputs, nullptr, {}, backward});
}

SharedCell Tape::Entry::pull_back(std::size_t which, const SharedCell& dy) const {
  const ir::Descriptor* descriptor = step->pull_back(which);
  if (descriptor == nullptr) return nullptr;
  std::vector<Operand> arguments = operands;
  append(arguments, {{outputs[0].get()}, {dy.get()}});
  return replay(*dy->stream, *descriptor, arguments);
}

std::vector<SharedCell> Tape::gradients(const SharedCell& y, const SharedCell& dy, const std::vector<SharedCell>& xs) {
  if (has_stopped_) refuse("a tape gives gradients once; make a new one for each pass");
  stop();
  std::vector<Entry> entries = std::move(entries_);
  std::set<SharedCell> depends(xs.begin(), xs.end());
  const auto is_wanted = [&](const SharedCell& cell) { return depends.contains(cell); };
  for (const Entry& entry : entries) {
    if (std::ranges::any_of(entry.inputs, is_wanted)) depends.insert(entry.outputs.begin(), entry.outputs.end());
  }

  std::map<SharedCell, SharedCell> found{{y, dy}};
  const auto gradient_at = [&](const SharedCell& cell) {
    return found.contains(cell) ? found.at(cell) : zeros_like(cell);
  };
  for (; !entries.empty(); entries.pop_back()) {
    const Entry& entry = entries.back();
    const bool is_reached =
        std::ranges::any_of(entry.outputs, [&](const SharedCell& cell) { return found.contains(cell); });
    if (is_reached && std::ranges::any_of(entry.inputs, is_wanted)) {
      const std::vector<SharedCell> incoming = mapped(entry.outputs, gradient_at);
      const std::vector<SharedCell> own = entry.step ? std::vector<SharedCell>() : entry.backward(incoming);
      for (std::size_t i = 0; i < entry.inputs.size(); ++i) {
        const SharedCell flow = !is_wanted(entry.inputs[i]) ? nullptr
                                : entry.step                ? entry.pull_back(i, incoming[0])
                                                            : own[i];
        if (!flow) continue;
        const auto [total, is_first] = found.emplace(entry.inputs[i], flow);
        const std::array terms{Operand{total->second.get()}, Operand{flow.get()}};
        if (!is_first) total->second = flow->stream->record({Op::Add, flow->type}, terms);
      }
    }
    // What is let go need not be written, should the stream drain.
    for (const SharedCell& cell : entry.outputs) {
      depends.erase(cell);
      if (!contains(xs, cell)) found.erase(cell);
    }
  }
  return mapped(xs, gradient_at);
}

}  // namespace fusion_cache::stream
