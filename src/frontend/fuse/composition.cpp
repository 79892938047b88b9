#include "frontend/fuse/composition.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::frontend {
namespace {

/// How the parameters that are Python's own numbers are passed.
struct Numbers {
  DType real = DType::F32;
  /// Whether an `int` or a `bool` with a default is a constant, as a size or a branch needs.
  bool are_constants = false;
};

bool may_be_constant(const Parameter& parameter) {
  return parameter.default_value && parameter.type && (parameter.type->text == "int" || parameter.type->text == "bool");
}

class Composition {
 public:
  Composition(FuseProgram& program, const Function& function, ir::Composer::Views views, Numbers numbers)
      : program_(program), function_(function), numbers_(numbers), interpreter_(program, function.name, views) {}

  /// Nothing where its floats have to be wider.
  std::optional<ir::NamedDescriptor> run(std::vector<ir::Condition>* assumed) {
    Interpreter::Scope scope;
    for (const Parameter& parameter : function_.parameters)
      scope[parameter.name] = program_.source.locating(parameter.span, [&] { return declare(parameter); });
    const Interpreter::Returned returned = interpreter_.run(function_, std::move(scope));
    if (interpreter_.context().needs_wide_floats && numbers_.real == DType::F32) return std::nullopt;
    const std::vector<FuseValue> values = returned.value.items();
    const Expression& result = *returned.expression;
    const auto outputs = program_.source.locating(result.span, [&] { return named(values, result); });
    if (function_.result_type) check_annotation(*function_.result_type, outputs);
    program_.steps = interpreter_.context().steps;
    return program_.source.locating(result.span, [&] { return composer().finish(outputs, assumed); });
  }

 private:
  using Outputs = std::vector<std::pair<std::string, ir::Operand>>;

  ir::Composer& composer() { return interpreter_.context().composer; }

  DType element_type(const Expression& element) {
    const bool is_name = element.kind == Expression::Kind::Name;
    if (const std::optional<DType> type = ir::parse_dtype(element.text); type && is_name) return *type;
    // `float[N]` would be `f64` in Python, and `f32` in C.
    if (element.kind == Expression::Kind::Attribute ||
        (is_name && element.text != "float" && element.text != "int" && type_called(element.text))) {
      if (const FuseValue value = interpreter_.evaluate(element); value.as<DType>() != nullptr)
        return *value.as<DType>();
    }
    program_.source.refuse_at(
        element.span,
        "expected a type: bool, i8 to i64, u8 to u64, f16, bf16, f32 or f64, with sizes in brackets for a tensor");
  }

  ir::Shape shape_in(const Expression& type) {
    ir::Shape shape;
    for (const Expression& size : std::span(type.parts).subspan(1)) {
      for (const FuseValue& item : interpreter_.evaluate(size).items())
        shape.push_back(item.size(composer(), "a size"));
    }
    return shape;
  }

  FuseValue declare(const Parameter& parameter) {
    if (parameter.name.starts_with('*')) refuse("only a helper can take any number of arguments");
    if (parameter.type && parameter.type->kind == Expression::Kind::Subscript) {
      const DType type = element_type(parameter.type->parts[0]);
      if (parameter.default_value) refuse("a tensor cannot have a default");
      for (const Expression& size : std::span(parameter.type->parts).subspan(1)) interpreter_.declare_dimensions(size);
      return {composer().tensor(parameter.name, type, shape_in(*parameter.type))};
    }
    std::optional<Scalar> default_value;
    if (parameter.default_value) {
      FuseValue value = interpreter_.evaluate(*parameter.default_value);
      if (value.as<ir::Operand>() != nullptr) default_value = composer().as_constant(*value.as<ir::Operand>());
      const bool is_real = default_value && std::holds_alternative<double>(default_value->number());
      if (parameter.type ? numbers_.are_constants && may_be_constant(parameter) : !is_real) return value;
      if (!default_value) refuse("a default must be a number");
    }
    const std::string name = parameter.type ? parameter.type->text : "float";
    const bool is_pythons =
        (!parameter.type || parameter.type->kind == Expression::Kind::Name) && (name == "float" || name == "int");
    const DType type = !is_pythons ? element_type(*parameter.type) : name == "int" ? DType::I64 : numbers_.real;
    return {ir::Operand{.id = composer().scalar(parameter.name, type, default_value).id, .is_weak = is_pythons}};
  }

  static Outputs named(const std::vector<FuseValue>& values, const Expression& result) {
    const std::span<const Expression> written =
        result.kind == Expression::Kind::List ? std::span(result.parts) : std::span(&result, 1);
    Outputs outputs;
    std::set<std::string> taken;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const bool is_named = written.size() == values.size() && written[i].kind == Expression::Kind::Name &&
                            taken.insert(written[i].text).second;
      outputs.emplace_back(is_named ? written[i].text : fmt::format("out{}", i), values[i].operand("an output"));
    }
    return outputs;
  }

  void check_annotation(const Expression& annotation, const Outputs& outputs) {
    std::span<const Expression> types(&annotation, 1);
    if (annotation.kind == Expression::Kind::List) types = annotation.parts;
    if (annotation.kind == Expression::Kind::Subscript && lowercase(annotation.parts[0].text) == "tuple")
      types = std::span(annotation.parts).subspan(1);
    if (types.size() != outputs.size() && lowercase(annotation.text) != "tuple") {
      program_.source.refuse_at(annotation.span,
                                fmt::format("this names {}, but {} returns {}", counted(types.size(), "result"),
                                            function_.name, outputs.size()));
    }
    for (std::size_t i = 0; i < types.size(); ++i)
      program_.source.locating(types[i].span, [&] { check_result(types[i], outputs[i].second); });
  }

  /// A name that has no size yet stands for any.
  void check_result(const Expression& annotation, ir::Operand result) {
    const bool has_shape = annotation.kind == Expression::Kind::Subscript;
    if (!has_shape && !ir::parse_dtype(annotation.text)) return;
    const ir::Shape actual = unclamped(composer().node(result).shape);
    const std::size_t declared = composer().graph().symbol_names.size();
    for (const Expression& size : std::span(annotation.parts).subspan(has_shape ? 1 : 0))
      interpreter_.declare_dimensions(size);
    const auto fits = [&](const ir::Size& wanted, const ir::Size& size) {
      return wanted == size || (!wanted.is_constant() && wanted.symbols().back() >= declared);
    };
    if (element_type(has_shape ? annotation.parts[0] : annotation) == composer().type_of(result) &&
        (!has_shape || std::ranges::equal(shape_in(annotation), actual, fits)))
      return;
    refuse("the result is {}{}, which is not this", name_of(composer().type_of(result)),
           actual.empty() ? "[()]" : to_string(actual, composer().graph().symbol_names));
  }

  FuseProgram& program_;
  const Function& function_;
  Numbers numbers_;
  Interpreter interpreter_;
};

}  // namespace

ir::NamedDescriptor compose(FuseProgram& program, const Function& function, ir::Composer::Views views,
                            std::vector<ir::Condition>* assumed) {
  const auto with_constants = [&](bool are_constants) {
    auto fusion = Composition(program, function, views, {DType::F32, are_constants}).run(assumed);
    return fusion ? std::move(*fusion)
                  : Composition(program, function, views, {DType::F64, are_constants}).run(assumed).value();
  };
  try {
    return with_constants(false);
  } catch (const Error&) {
    if (std::ranges::none_of(function.parameters, may_be_constant)) throw;
    return with_constants(true);
  }
}

}  // namespace fusion_cache::frontend
