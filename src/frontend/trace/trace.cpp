#include "base/collections.hpp"
#include "base/fail.hpp"
#include "definition/stand_in.hpp"
#include "frontend/fuse/operators.hpp"
#include "frontend/trace/run.hpp"

namespace fusion_cache::frontend {
namespace {

/// With more, a kernel would rather load them.
constexpr std::int64_t kMostSpeltElements = 8;

FuseValue settled(Interpreter& interpreter, const FuseValue& value) {
  return value.with_operands([&](ir::Operand operand) { return interpreter.context().settled(operand); });
}

/// Bit for bit, so that -0.0 is not 0.0 and NaN is NaN.
bool are_identical(const Scalar& a, const Scalar& b) {
  const auto* real = std::get_if<double>(&a.number());
  const auto* other = std::get_if<double>(&b.number());
  return real != nullptr && other != nullptr ? ir::Number::of_real(*real) == ir::Number::of_real(*other)
                                             : a.number() == b.number();
}

}  // namespace

bool Traced::serves(std::span<const TraceInput> inputs, std::vector<std::int64_t>& sizes) const {
  for (const auto& [which, value] : constants) {
    if (!are_identical(inputs[which].value, value)) return false;
  }
  const ir::Signature& signature = definition->signature();
  const auto each_axis = [&](const auto& visit) {
    auto tensor = signature.inputs.begin();
    for (const TraceInput& input : inputs) {
      if (input.is_tensor && !std::ranges::equal((tensor++)->shape, input.shape, visit)) return false;
    }
    return true;
  };
  sizes.resize(signature.dimensions.size());
  each_axis([&](const ir::Size& size, std::int64_t actual) {
    if (const std::optional<std::uint32_t> symbol = size.as_symbol()) sizes[*symbol] = actual;
    return true;
  });
  const auto holds = [&](const Guard& guard) {
    return (compute(*guard.comparison, DType::I64, {guard.difference.evaluate(sizes)}).bits != 0) == guard.outcome;
  };
  return each_axis([&](const ir::Size& size, std::int64_t actual) { return size.evaluate(sizes) == actual; }) &&
         std::ranges::all_of(guards, holds) && definition::serves(*definition, sizes);
}

Trace::Trace(std::string name, std::vector<std::string> input_names, std::span<const TraceInput> example)
    : name_(std::move(name)), input_names_(std::move(input_names)) {
  std::set<std::string> taken;
  for (std::string& input : input_names_) {
    while (!taken.insert(input).second) input += '_';
  }
  name_sizes(example);
  run_ = start({});
}

Trace::~Trace() = default;

FuseValue Trace::number(const Scalar& value) {
  return record([value](Interpreter& interpreter, const Arguments&) { return interpreter.context().number(value); });
}

std::optional<FuseValue> Trace::spelt(const definition::Array& array) {
  const ir::Shape shape(array.shape.begin(), array.shape.end());
  const std::int64_t count = element_count(shape).constant();
  const auto at = [&](std::int64_t i) {
    return i < count ? ir::load_element(array.bytes.data() + i * ir::bytes_of(array.type), array.type) : ir::Number{};
  };
  // A constant fill, or `arange`.
  const ir::Wide step =
      ir::is_integer(array.type) && count > 1 ? at(1).integer(array.type) - at(0).integer(array.type) : 0;
  bool is_regular = step * count < INT32_MAX && step * count > INT32_MIN && (step == 0 || array.type == DType::I64);
  for (std::int64_t i = 1; is_regular && i < count; ++i)
    is_regular = step == 0 ? at(i) == at(0) : at(i).integer(array.type) == at(0).bits + i * step;
  if (!is_regular && count > kMostSpeltElements) return std::nullopt;
  const std::vector<ir::Number> numbers = tabulated(is_regular ? 1 : count, at);
  return record([=, type = array.type](Interpreter& interpreter, const Arguments&) -> FuseValue {
    ir::Composer& composer = interpreter.context().composer;
    const auto constant = [&](ir::Number number) { return ir::Operand{composer.graph().constant(number, type)}; };
    if (is_regular && step == 0) return {composer.broadcast_to(constant(numbers[0]), shape)};
    const auto whole_step = static_cast<std::int64_t>(step);
    const ir::Operand flat =
        is_regular
            ? composer.arange(numbers[0].bits, ir::Size(numbers[0].bits) + count * whole_step, whole_step)
            : composer.concat(mapped(numbers, [&](ir::Number n) { return composer.reshape(constant(n), {1}); }), 0);
    return {composer.reshape(flat, shape)};
  });
}

FuseValue Trace::capture(DType type, const std::vector<std::int64_t>& shape) {
  std::string name = fmt::format("constant{}", captured_++);
  while (contains(input_names_, name)) name += '_';
  return record([=](Interpreter& interpreter, const Arguments&) -> FuseValue {
    return {interpreter.context().composer.tensor(name, type, {shape.begin(), shape.end()})};
  });
}

FuseValue Trace::apply_operator(const std::string& symbol, const std::vector<FuseValue>& operands) {
  return record(
      [symbol](Interpreter& interpreter, const Arguments& given) {
        return frontend::apply_operator(interpreter.context(), symbol, given.positional);
      },
      {operands});
}

FuseValue Trace::call(const std::string& module, const std::string& name, const Arguments& arguments) {
  return record(
      [module, name](Interpreter& interpreter, const Arguments& given) {
        const FuseValue result =
            module.empty() ? interpreter.call(name, given) : interpreter.call(ModuleName{module}, name, given);
        return name == "shape" || name == "size" || name == "ndim" ? result : settled(interpreter, result);
      },
      arguments);
}

FuseValue Trace::call_method(const std::string& name, const Arguments& arguments) {
  return record([name](Interpreter& interpreter,
                       const Arguments& given) { return settled(interpreter, interpreter.call_method(name, given)); },
                arguments);
}

FuseValue Trace::attribute(const FuseValue& value, const std::string& name) {
  return record([name](Interpreter& interpreter,
                       const Arguments& given) { return interpreter.attribute(given.positional[0], name); },
                {{value}});
}

FuseValue Trace::subscript(const FuseValue& whole, const FuseValue& index) {
  return record(
      [](Interpreter& interpreter, const Arguments& given) {
        return frontend::subscript(interpreter.context(), given.positional[0], given.positional[1]);
      },
      {{whole, index}});
}

FuseValue Trace::with_items(const FuseValue& whole, const FuseValue& index, const FuseValue& value) {
  return record(
      [](Interpreter& interpreter, const Arguments& given) -> FuseValue {
        return {frontend::with_items(interpreter.context(), given.positional[0].operand("what is assigned to"),
                                     given.positional[1], given.positional[2])};
      },
      {{whole, index, value}});
}

bool Trace::truth(const FuseValue& value) {
  const FuseValue answer = record(
      [](Interpreter& interpreter, const Arguments& given) {
        return interpreter.context().number(interpreter.context().truth(given.positional[0]));
      },
      {{value}});
  return std::get<bool>(python_number(answer.operand("")).value().number());
}

Scalar Trace::constant(const FuseValue& value) {
  const FuseValue known = record(
      [](Interpreter& interpreter, const Arguments& given) {
        const std::optional<Scalar> number =
            interpreter.context().composer.as_constant(given.positional[0].operand("this"));
        if (!number) refuse("this needs the value of a tensor, which is known only at launch; keep it as a tensor");
        return interpreter.context().number(*number);
      },
      {{value}});
  return python_number(known.operand("")).value();
}

bool Trace::is_python_number(ir::Operand slot) const {
  const ir::Operand value = run_->slots.at(slot.id);
  return value.is_literal || value.is_weak;
}

std::optional<Scalar> Trace::python_number(ir::Operand slot) const {
  const ir::Operand value = run_->slots.at(slot.id);
  return value.is_literal ? run_->interpreter.context().composer.as_constant(value) : std::nullopt;
}

Traced Trace::finish(const std::vector<FuseValue>& outputs) {
  const FuseValue results =
      record([](Interpreter& interpreter,
                const Arguments& given) { return settled(interpreter, FuseValue::list(given.positional)); },
             {outputs});
  for (bool is_last_try = false;; is_last_try = true) {
    std::vector<std::pair<std::string, ir::Operand>> named;
    for (const FuseValue& result : results.items())
      named.emplace_back(fmt::format("out{}", named.size()), run_->slots.at(result.operand("an output").id));
    std::vector<ir::Condition> assumed;
    auto definition =
        std::make_shared<definition::Definition>(run_->interpreter.context().composer.finish(named, &assumed));
    if (!assumed.empty())
      definition->stand_in = std::make_shared<const definition::StandIn>(definition::StandIn{assumed});

    const std::vector<std::string>& dimensions = definition->signature().dimensions;
    const auto sizes =
        mapped(dimensions, [&](const std::string& name) { return example_sizes_[position_of(symbol_names_, name)]; });
    if (is_last_try || serves(*definition, sizes)) {
      const ir::Shape renamed = mapped(
          symbol_names_, [&](const std::string& name) { return ir::Size::symbol(position_of(dimensions, name)); });
      Traced traced{definition, sizes, {}, run_->guards};
      for (Guard& guard : traced.guards) guard.difference = guard.difference.substitute(renamed);
      for (const std::size_t which : run_->choices.constants) traced.constants[which] = inputs_[which].example.value;
      return traced;
    }
    // With constant sizes, the call that cannot be made says why.
    Choices choices = run_->choices;
    for (std::uint32_t symbol = 0; symbol < symbol_names_.size(); ++symbol) fix(symbol, choices.ties);
    run_ = replayed(std::move(choices));
  }
}

}  // namespace fusion_cache::frontend
