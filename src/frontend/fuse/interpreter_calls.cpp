// Which function a name means, and the attributes of tensors and modules.

#include <cmath>
#include <numbers>
#include <ranges>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/fuse/functions.hpp"
#include "frontend/fuse/interpreter.hpp"
#include "frontend/fuse/primitives.hpp"
#include "frontend/fuse/promotion.hpp"

namespace fusion_cache::frontend {
namespace {

Section section_of(Library library) { return library == Library::Torch ? Section::Torch : Section::NumPy; }

/// The library whose keywords these are.
Library speaker_of(const Arguments& arguments) {
  if (arguments.has_keyword("dim") || arguments.has_keyword("dims") || arguments.has_keyword("keepdim"))
    return Library::Torch;
  return arguments.has_keyword("axis") || arguments.has_keyword("keepdims") ? Library::NumPy : Library::Unnamed;
}

bool are_same(const FuseValue& a, const FuseValue& b) {
  if (a.is_list() && b.is_list()) return std::ranges::equal(a.items(), b.items(), are_same);
  return a.as<ir::Operand>() != nullptr && b.as<ir::Operand>() != nullptr &&
         a.as<ir::Operand>()->id == b.as<ir::Operand>()->id;
}

/// Whether `sum`, `min` and the like are Python's own here: of one list, or of several numbers.
bool wants_pythons(const ir::Composer& composer, const std::string& name, const Arguments& arguments) {
  const std::vector<FuseValue>& given = arguments.positional;
  const bool compares = name == "min" || name == "max";
  if (!arguments.keywords.empty() || given.empty() || !(compares || name == "sum" || name == "any" || name == "all"))
    return false;
  const auto is_number = [&](const FuseValue& value) {
    return value.as<ir::Operand>() != nullptr && composer.node(*value.as<ir::Operand>()).shape.empty();
  };
  return given.size() == 1 ? given[0].is_list() : compares && std::ranges::all_of(given, is_number);
}

/// "; did you mean ...", however far the nearest name is.
std::string nearest(const std::string& name, std::vector<std::string> known) {
  append(known, builtin_names());
  return suggestion(name, known, Likeness::Any);
}

}  // namespace

Arguments Interpreter::arguments_of(std::span<const Expression> parts, const Frame& frame) {
  Arguments arguments;
  for (const Expression& part : parts) {
    if (part.kind == Expression::Kind::Keyword) {
      arguments.keywords.emplace_back(part.text, value_of(part.parts[0], frame));
      continue;
    }
    if (!arguments.keywords.empty())
      program_.source.refuse_at(part.span, "an argument without a name cannot follow a named one");
    append(arguments.positional, values_of({&part, 1}, frame));
  }
  return arguments;
}

FuseValue Interpreter::inlined(const Function& function, std::optional<Section> section, const Arguments& arguments) {
  const auto names = mapped(function.parameters, [](const Parameter& parameter) { return parameter.name; });
  const std::string title = replace_all(function.name, section ? "_method" : " ", "");
  const auto given = (section ? arguments.respelt(names) : arguments).match(title, names);
  Frame frame{{}, &function, section};
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Parameter& parameter = function.parameters[i];
    if (!given[i] && !parameter.default_value) refuse("argument '{}' of {} is missing", parameter.name, title);
    FuseValue value = given[i] ? *given[i] : value_of(*parameter.default_value, Frame{{}, &function, section});
    // The library's `x` and `y` are tensors, which callers may write as lists.
    if (section && (parameter.name == "x" || parameter.name == "y") && value.is_list())
      value = {context_.tensor(value, fmt::format("argument '{}' of {}", parameter.name, title))};
    frame.scope[parameter.name.substr(parameter.name.starts_with('*') ? 1 : 0)] = std::move(value);
  }
  if (section) return execute(function.body, frame).value().value;
  const Override origin(context_.composer.graph().origin, context_.composer.graph().origin);
  return run(function, std::move(frame.scope)).value;
}

std::optional<FuseValue> Interpreter::call_in(Section section, const std::string& name, const Arguments& arguments) {
  if (const auto found = find_in_library(section, name)) return inlined(*found->function, found->section, arguments);
  if (builtin_parameters(name)) return call_builtin(context_, name, arguments);
  return std::nullopt;
}

std::optional<FuseValue> Interpreter::call_imported(const std::string& name, const Arguments& arguments) {
  if (const auto found = program_.module.imports.find(name); found != program_.module.imports.end()) {
    const std::string& path = found->second.path;
    const std::size_t dot = path.rfind('.');
    if (dot == std::string::npos) refuse("'{}' is a module; call one of its functions", name);
    return call(ModuleName{path.substr(0, dot)}, path.substr(dot + 1), arguments);
  }
  for (const Import& all : program_.module.star_imports | std::views::reverse) {
    const KnownModule* module = find_module(all.path);
    if (module != nullptr && contains(library_names(module->section, module->prefix), name))
      return call(ModuleName{all.path}, name, arguments);
  }
  return std::nullopt;
}

/// `namesake` is the file's fusion of that name. It yields only to the functions that the first release had.
std::optional<FuseValue> Interpreter::call_plain(const std::string& name, const Arguments& arguments,
                                                 const Function* namesake) {
  const auto parameters = builtin_parameters(name);
  if (wants_pythons(context_.composer, name, arguments)) return call_in(Section::Python, "python_" + name, arguments);
  const auto is_taken = [&](const auto& keyword) { return contains(*parameters, keyword.first); };
  if (parameters && std::ranges::all_of(arguments.keywords, is_taken)) return call_builtin(context_, name, arguments);
  if (namesake != nullptr && !parameters) return inlined(*namesake, std::nullopt, arguments);
  if (name.starts_with('_')) return std::nullopt;
  if (auto result = call_primitive(context_, name, arguments)) return result;
  if (auto result = parameters ? std::nullopt : call_in(Section::Python, "python_" + name, arguments)) return result;
  if (const auto type = ir::parse_dtype(name) ? ir::parse_dtype(name) : type_called(name))
    return call_builtin(context_, "cast", {{arguments.match(name, {"x"})[0].value_or(FuseValue{}), {*type}}});
  const bool is_torchs = speaker_of(arguments) == Library::Torch;
  if (auto result = call_in(is_torchs ? Section::Torch : Section::NumPy, name, arguments)) return result;
  return call_in(is_torchs ? Section::NumPy : Section::Torch, name, arguments);
}

void Interpreter::refuse_unknown(const std::string& name) const {
  std::vector<std::string> known = mapped(program_.functions, [](const auto& entry) { return entry.first; });
  append(known, library_names(Section::NumPy));
  append(known, library_names(Section::Torch));
  append(known, {"len", "range", "zip", "enumerate", "reversed"});
  refuse("there is no function '{}'{}", name, nearest(name, known));
}

FuseValue Interpreter::call(const std::string& name, const Arguments& arguments) {
  if (auto result = call_primitive(context_, name, arguments)) return *result;
  if (auto result = call_plain(name, arguments, nullptr)) return *result;
  refuse_unknown(name);
}

FuseValue Interpreter::call_in_file(const Expression& expression, const Frame& frame) {
  const std::string& name = expression.text;
  const Arguments arguments = arguments_of(expression.parts, frame);
  if (frame.section) {
    if (auto result = call_primitive(context_, name, arguments)) return *result;
    if (auto result = call_in(*frame.section, name, arguments)) return *result;
    return call_in(Section::Python, "python_" + name, arguments).value();
  }
  const auto defined = program_.functions.find(name);
  const Function* own = defined != program_.functions.end() ? defined->second : nullptr;
  if (own != nullptr && own->is_helper) return inlined(*own, std::nullopt, arguments);
  if (auto result = call_imported(name, arguments)) return *result;
  // A fusion may bear the name of the function that it wraps.
  if (auto result = call_plain(name, arguments, own != frame.function ? own : nullptr)) return *result;
  if (own != nullptr) refuse("a function cannot call itself");
  return locating(frame, {expression.span.begin, expression.span.begin + name.size()},
                  [&]() -> FuseValue { refuse_unknown(name); });
}

FuseValue Interpreter::call(const ModuleName& module, const std::string& name, const Arguments& arguments) {
  const KnownModule* known = find_module(module.path);
  if (known == nullptr)
    refuse("there are no functions of {}; there are those of numpy, torch, scipy.special and math", module.path);
  const Override library(context_.library, known->library != Library::Unnamed ? known->library : context_.library);
  const std::vector<std::string> names = library_names(known->section, known->prefix);
  const bool is_listed = contains(names, name);
  if (is_listed || (builtin_parameters(name) && known->section != Section::Python)) {
    const FuseValue result = is_listed ? call_in(known->section, std::string(known->prefix) + name, arguments).value()
                                       : call_builtin(context_, name, arguments);
    return result.with_operands([&](ir::Operand value) { return context_.as_array(value); });
  }
  if (const auto type = type_called(name); type && arguments.positional.size() == 1)
    return call_builtin(context_, "cast", {{arguments.positional[0], {*type}}});
  refuse("{}.{} is not supported{}", module.path, name, nearest(name, names));
}

std::optional<FuseValue> Interpreter::call_method_of(Library library, const std::string& name,
                                                     const Arguments& arguments) {
  if (name.starts_with('_') || (library == Library::NumPy && !contains(numpy_methods(), name))) return std::nullopt;
  if (auto result = call_in(section_of(library), name + "_method", arguments)) return result;
  return call_in(section_of(library), name, arguments);
}

FuseValue Interpreter::call_method(const std::string& name, const Arguments& arguments) {
  Library named = context_.library;
  if (named == Library::Unnamed || (!context_.is_trace() && speaker_of(arguments) == Library::Torch))
    named = speaker_of(arguments);
  if (named != Library::Unnamed) {
    if (auto result = call_method_of(named, name, arguments)) return *result;
  }
  std::optional<FuseValue> numpys;
  std::exception_ptr refusal;
  try {
    numpys = call_method_of(Library::NumPy, name, arguments);
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  std::optional<FuseValue> torchs;
  try {
    torchs = call_method_of(Library::Torch, name, arguments);
  } catch (const Error&) {
    if (!numpys && !refusal) throw;
  }
  if (numpys && torchs && !are_same(*numpys, *torchs))
    refuse(
        "'.{0}' is ambiguous here, since NumPy and PyTorch mean different things; import one of them, or call np.{0} "
        "or torch.{0}",
        name);
  if (numpys || torchs) return numpys ? *numpys : *torchs;
  if (refusal) std::rethrow_exception(refusal);
  std::vector<std::string> known = library_names(Section::Torch);
  append(known, library_names(Section::NumPy));
  refuse("a tensor has no method '{}'{}", name, nearest(name, known));
}

FuseValue Interpreter::receiver(const Expression& expression, const Frame& frame) {
  // A dimension may be called `F` too, and has no attributes.
  if (expression.kind == Expression::Kind::Name && !frame.scope.contains(expression.text)) {
    const std::optional<std::string> path = program_.path_of(expression.text);
    if (path && find_module(*path) != nullptr) return {ModuleName{*path}};
  }
  return value_of(expression, frame);
}

FuseValue Interpreter::call_on(const Expression& expression, const Frame& frame) {
  const std::span<const Expression> rest = std::span(expression.parts).subspan(1);
  // The library has no methods. It calls the built-in function that it overrides as `core.sum(x)`.
  if (frame.section) return call_builtin(context_, expression.text, arguments_of(rest, frame));
  const FuseValue subject = receiver(expression.parts[0], frame);
  Arguments arguments = arguments_of(rest, frame);
  if (const auto* module = subject.as<ModuleName>()) return call(*module, expression.text, arguments);
  if (subject.as<ir::Operand>() == nullptr)
    refuse("{} has no methods; write a new list as a comprehension, or with +", subject.kind());
  arguments.positional.insert(arguments.positional.begin(), subject);
  return call_method(expression.text, arguments);
}

FuseValue Interpreter::member(const std::string& path, const std::string& name) {
  const std::map<std::string_view, double> numbers{{"pi", std::numbers::pi},
                                                   {"e", std::numbers::e},
                                                   {"tau", 2 * std::numbers::pi},
                                                   {"inf", HUGE_VAL},
                                                   {"nan", std::nan("")}};
  const std::string whole = path + "." + name;
  if (find_module(whole) != nullptr) return {ModuleName{whole}};
  if (numbers.contains(name)) return context_.number(numbers.at(name));
  if (name == "newaxis") return {};
  if (whole == "torch.float" || whole == "torch.int") return {name == "int" ? DType::I32 : DType::F32};
  if (const auto type = type_called(name)) return {*type};
  const KnownModule* module = find_module(path);
  if (module != nullptr && (builtin_parameters(name) || contains(library_names(module->section, module->prefix), name)))
    refuse("'{}' is a function; call it", name);
  refuse(
      "{} is not supported{}", whole,
      suggestion(name, {"pi", "inf", "nan", "newaxis", "float16", "float32", "float64", "int32", "int64", "linalg"}));
}

FuseValue Interpreter::attribute(const FuseValue& value, const std::string& name) {
  if (const auto* module = value.as<ModuleName>()) return member(module->path, name);
  if (const auto* list = value.as<List>(); list != nullptr && contains(list->names, name))
    return list->items->at(position_of(list->names, name));
  if (value.as<ir::Operand>() == nullptr) refuse("{} has no attribute '{}'", value.kind(), name);
  ir::Composer& composer = context_.composer;
  const ir::Operand x = *value.as<ir::Operand>();
  if (name == "shape")
    return FuseValue::list(
        mapped(composer.measure(x), [&](const ir::Size& size) { return FuseValue{composer.literal(size)}; }));
  if (name == "ndim") return context_.number(composer.node(x).shape.size());
  if (name == "size") return {composer.literal(element_count(composer.measure(x)))};
  if (name == "dtype") return {result_type(context_, {x})};
  if (name == "device") return {std::string("the launch's device")};
  if (name == "T") return {composer.transpose(x, std::nullopt)};
  if (name == "mT") return call_in(Section::Common, "matrix_transpose", {{value}}).value();
  if (builtin_parameters(name) || contains(library_names(Section::Torch), name))
    refuse("'{}' is a method; call it", name);
  refuse("a tensor has no attribute '{}'{}", name,
         suggestion(name, {"shape", "ndim", "size", "dtype", "T", "mT"}, Likeness::Any));
}

}  // namespace fusion_cache::frontend
