// Keeping sizes named. The calls themselves are in trace.cpp.

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "frontend/trace/run.hpp"

namespace fusion_cache::frontend {
namespace {

/// The value of arithmetic on constants, which the composer folds only for literals.
std::optional<ir::Number> folded_value(const ir::Graph& graph, ir::NodeId id) {
  const ir::Node& node = graph[id];
  if (node.op == ir::Op::Constant) return node.constant();
  if (!node.is_host_scalar || !is_elementwise(node.op) || ir::is_narrow_float(node.type)) return std::nullopt;
  std::array<ir::Number, 3> values{};
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    if (graph[node.operands[i]].op != ir::Op::Constant) return std::nullopt;
    values.at(i) = graph[node.operands[i]].constant();
  }
  const DType from = graph[node.operands[0]].type;
  if (node.op == ir::Op::Where) return values[values[0].bits != 0 ? 1 : 2];
  if (node.op == ir::Op::Cast) return convert(values[0], from, node.type);
  return compute(ir::operation(node.op), from, values[0], values[1], values[2]);
}

/// What some values' shapes are made of, and the values themselves where they are numbers.
struct Sources {
  void add(const ir::Graph& graph, ir::NodeId value) {
    for (std::vector<ir::NodeId> left{value}; !left.empty();) {
      const ir::NodeId id = left.back();
      left.pop_back();
      if (!nodes.insert(id).second) continue;
      const ir::Node& node = graph[id];
      for (const ir::Size& size : node.op == ir::Op::SizeValue ? node.sizes : node.shape) {
        for (const std::uint32_t symbol : size.symbols()) symbols.insert(symbol);
      }
      if (node.is_host_scalar) append(left, node.operands);
    }
  }

  std::set<std::uint32_t> symbols;
  std::set<ir::NodeId> nodes;
};

}  // namespace

void Trace::name_sizes(std::span<const TraceInput> example) {
  std::size_t axes = 0;
  for (const TraceInput& input : example) axes += input.shape.size();
  for (std::size_t i = 0; i < example.size(); ++i) {
    Input& input = inputs_.emplace_back(Input{example[i], {}});
    input.example.shape = {};
    for (const std::int64_t size : example[i].shape) {
      // Where there are too few names, equal sizes share one.
      const std::size_t symbol = axes > ir::kMaxSymbols ? position_of(example_sizes_, size) : example_sizes_.size();
      if (symbol == example_sizes_.size() && symbol < ir::kMaxSymbols) {
        std::string name = fmt::format("{}_{}", input_names_[i], input.shape.size());
        while (contains(input_names_, name) || contains(symbol_names_, name)) name += '_';
        symbol_names_.push_back(name);
        example_sizes_.push_back(size);
      }
      input.shape.push_back(symbol < ir::kMaxSymbols ? ir::Size::symbol(symbol) : size);
    }
  }
}

void Trace::fix(std::uint32_t symbol, ir::Ties& ties) const {
  if (!ties.contains(symbol)) ir::tie(symbol, example_sizes_[symbol], ties);
}

bool Trace::try_tying(const ir::Size& difference, ir::Ties& ties) const {
  ir::Ties more = ties;
  if (difference.evaluate(example_sizes_) == 0) {
    ir::tie(difference, more);
  } else {
    // Only an axis of constant size 1 is broadcast.
    for (const std::uint32_t symbol : difference.symbols()) {
      if (example_sizes_[symbol] == 1) fix(symbol, more);
    }
  }
  const auto holds = [&](const auto& tie) { return tie.second.evaluate(example_sizes_) == example_sizes_[tie.first]; };
  if (more.size() == ties.size() || !std::ranges::all_of(more, holds)) return false;
  ties = std::move(more);
  return true;
}

std::unique_ptr<Trace::Run> Trace::start(const Choices& choices) const {
  auto run = std::make_unique<Run>(choices, program_, name_);
  Context& context = run->interpreter.context();
  context.library = Library::NumPy;
  context.decide = [this, &run = *run](const ir::Size& difference, const ir::Operation& comparison) {
    const std::int64_t example = difference.evaluate(example_sizes_);
    // The calls after `assert x.shape == y.shape` need one name for both.
    if (ir::Ties ties = run.choices.ties;
        example == 0 && (comparison.name == "==" || comparison.name == "!=") && try_tying(difference, ties)) {
      run.interpreter.context().composer.graph().mismatch = difference;
      refuse("two sizes are equal only in this example");
    }
    return run.guards.emplace_back(Guard{difference, &comparison, compute(comparison, DType::I64, {example}).bits != 0})
        .outcome;
  };
  ir::Composer& composer = context.composer;
  ir::Shape sizes = mapped(symbol_names_, [&](const std::string& name) { return composer.dimension(name); });
  for (const auto& [symbol, size] : choices.ties) sizes[symbol] = size;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const TraceInput& example = inputs_[i].example;
    if (example.is_tensor) {
      run->slots.push_back(composer.tensor(input_names_[i], example.type, substitute(inputs_[i].shape, sizes)));
    } else if (choices.constants.contains(i)) {
      const ir::Operand value = composer.literal(example.value);
      run->slots.push_back(example.is_weak ? value : composer.cast(value, example.type));
    } else {
      const bool narrows = example.is_weak && example.type == DType::F64 && !choices.has_wide_floats;
      const ir::Operand scalar = composer.scalar(input_names_[i], narrows ? DType::F32 : example.type, example.value);
      run->slots.push_back({.id = scalar.id, .is_weak = example.is_weak});
    }
  }
  return run;
}

FuseValue Trace::play(Run& run, const Step& step) const {
  Context& context = run.interpreter.context();
  ir::Graph& graph = context.composer.graph();
  graph.mismatch.reset();
  context.steps = 0;
  const auto from_slot = [&](ir::Operand slot) { return run.slots.at(slot.id); };
  Arguments arguments = step.arguments;
  for (FuseValue& value : arguments.positional) value = value.with_operands(from_slot);
  for (auto& [name, value] : arguments.keywords) value = value.with_operands(from_slot);
  const FuseValue result = step.work(run.interpreter, arguments);
  constexpr const char* kCutShort = "a slice is cut short at these sizes";
  if (!context.composer.assumptions_hold(example_sizes_)) refuse(kCutShort);
  return result.with_operands([&](ir::Operand value) {
    const ir::Shape shape = graph[value.id].shape;
    if (evaluate(shape, example_sizes_) != evaluate(unclamped(shape), example_sizes_)) refuse(kCutShort);
    if (const auto number = value.is_literal ? std::nullopt : folded_value(graph, value.id))
      value.id = graph.constant(*number, graph[value.id].type);
    run.slots.push_back(value);
    return ir::Operand{static_cast<ir::NodeId>(run.slots.size() - 1)};
  });
}

std::unique_ptr<Trace::Run> Trace::replayed(Choices choices) const {
  for (;;) {
    std::unique_ptr<Run> run = start(choices);
    try {
      for (const Step& step : steps_) run->last = play(*run, step);
      if (!run->needs_wider_floats()) return run;
      choices.has_wide_floats = true;
    } catch (const Error&) {
      const std::optional<ir::Size>& mismatch = run->interpreter.context().composer.graph().mismatch;
      if (!mismatch || !try_tying(*mismatch, choices.ties)) throw;
    }
  }
}

std::unique_ptr<Trace::Run> Trace::with_constants(const Arguments& arguments) const {
  Sources sources;
  const auto add = [&](ir::Operand slot) {
    sources.add(run_->interpreter.context().composer.graph(), run_->slots.at(slot.id).id);
    return slot;
  };
  static_cast<void>(FuseValue::list(arguments.positional).with_operands(add));
  for (const auto& [name, value] : arguments.keywords) static_cast<void>(value.with_operands(add));
  // In the order in which they are best kept: batches come first, and a number is cheaper to give up than a size.
  std::vector<std::function<void(Choices&)>> sacrifices;
  sacrifices.reserve(sources.symbols.size() + inputs_.size());
  for (const std::uint32_t symbol : sources.symbols)
    sacrifices.emplace_back([this, symbol](Choices& choices) { fix(symbol, choices.ties); });
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].example.is_tensor && sources.nodes.contains(run_->slots[i].id))
      sacrifices.emplace_back([i](Choices& choices) { choices.constants.insert(i); });
  }
  const auto attempt = [&] {
    Choices choices = run_->choices;
    for (const auto& sacrifice : sacrifices) {
      if (sacrifice) sacrifice(choices);
    }
    return replayed(std::move(choices));
  };
  std::unique_ptr<Run> best = attempt();
  for (auto& sacrifice : sacrifices) {
    const auto spared = std::exchange(sacrifice, nullptr);
    try {
      best = attempt();
    } catch (const Error&) {
      sacrifice = spared;
    }
  }
  return best;
}

FuseValue Trace::record(Work work, Arguments arguments) {
  const Step& step = steps_.emplace_back(Step{std::move(work), std::move(arguments)});
  const auto succeeds = [](const auto& attempt) {
    try {
      return attempt();
    } catch (const Error&) {
      return false;
    }
  };
  if (succeeds([&] { return run_->last = play(*run_, step), !run_->needs_wider_floats(); }) ||
      succeeds([&] { return (run_ = replayed(run_->choices)) != nullptr; }))
    return run_->last;
  try {
    run_ = with_constants(step.arguments);
    return run_->last;
  } catch (const Error&) {
    // The function may catch the error, and go on.
    steps_.pop_back();
    run_ = replayed(run_->choices);
    throw;
  }
}

}  // namespace fusion_cache::frontend
