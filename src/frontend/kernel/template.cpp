#include "frontend/kernel/template.hpp"

#include <set>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/python/value.hpp"

namespace fusion_cache::frontend {
namespace {

using Role = OwnKernel::Argument::Role;

bool is_made_of_words(std::string_view text, std::string_view also) {
  return !text.empty() && std::ranges::all_of(lowercase(text), [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_' || also.find(c) != std::string_view::npos;
  });
}

bool is_identifier(std::string_view text) { return is_made_of_words(text, "") && text[0] > '9'; }

/// Where the source defines a parameter itself, every candidate would be the same kernel.
std::string guard_against_redefinition(const std::string& source, const std::string& name, const std::string& value) {
  if (source.find("define " + name) == std::string::npos || source.find("undef " + name) != std::string::npos ||
      !parse_number<std::int32_t>(value))
    return "";
  return fmt::format(
      "\n#if {0} != {1}\n#error the source redefines the parameter {0}; put its definition inside ifndef\n#endif\n",
      name, value);
}

/// Names and values become `#define` lines, and must not be able to become anything else.
void check_parameters(const OwnKernel& kernel) {
  if (kernel.parameters.size() > OwnKernel::kMaxParameters)
    refuse("{} has more than {} parameters", kernel.entry.name, OwnKernel::kMaxParameters);
  std::set<std::string> names;
  for (const auto& [name, values] : kernel.parameters) {
    if (!is_identifier(name)) refuse("{}: the parameter name '{}' is not an identifier", kernel.entry.name, name);
    if (!names.insert(name).second) refuse("{} has two parameters named {}", kernel.entry.name, name);
    if (values.empty() || values.size() > UINT16_MAX)
      refuse("{}: parameter {} needs 1 to {} values", kernel.entry.name, name, UINT16_MAX);
    if (std::set(values.begin(), values.end()).size() != values.size())
      refuse("{}: parameter {} has a value twice", kernel.entry.name, name);
    for (const std::string& value : values) {
      if (!is_made_of_words(value, ".+-"))
        refuse("{}: the value '{}' of parameter {} is not one word or number", kernel.entry.name, value, name);
    }
  }
}

PythonScope symbolic_scope(const OwnKernel& kernel) {
  PythonScope scope;
  for (const std::string& name : dimensions_of(kernel))
    scope.emplace(name, PythonValue{ir::Size::symbol(scope.size())});
  return scope;
}

ir::Shape sizes_of(const std::string& place, const std::vector<std::string>& texts, const PythonScope& scope) {
  return mapped(texts, [&](const std::string& text) { return Formula(place, text).size(scope); });
}

}  // namespace

std::vector<std::string> dimensions_of(const OwnKernel& kernel) {
  std::vector<std::string> names;
  for (const OwnKernel::Argument& argument : kernel.arguments) {
    if (argument.role > Role::InOut) continue;
    for (const std::string& size : argument.sizes) {
      for (const std::string& name : Formula("the shape of " + argument.name, size).names()) intern(names, name);
    }
  }
  if (names.size() > ir::kMaxSymbols)
    refuse("{} has more than {} named dimensions", kernel.entry.name, ir::kMaxSymbols);
  return names;
}

ir::Signature ParsedKernel::signature() const {
  for (const OwnKernel::Entry* which :
       {&description.entry, description.reference ? &*description.reference : &description.entry}) {
    if (!is_identifier(which->name)) refuse("the kernel name '{}' is not an identifier", which->name);
  }
  check_parameters(description);
  if (description.entry.global.empty() || description.entry.global.size() > 3 ||
      (!description.entry.local.empty() && description.entry.local.size() != description.entry.global.size())) {
    refuse("{} needs a global size for 1 to 3 axes, and a local size for all of them or none", description.entry.name);
  }
  ir::Signature result{description.entry.name, dimensions_of(description), {}, {}, {}, {}};
  const PythonScope scope = symbolic_scope(description);
  for (const OwnKernel::Parameter& parameter : description.parameters) {
    if (scope.contains(parameter.name))
      refuse("{}: a buffer's shape cannot depend on the parameter {}", description.entry.name, parameter.name);
  }
  for (const OwnKernel::Argument& argument : description.arguments) {
    const bool is_computed = argument.role == Role::Size || argument.role == Role::Local;
    if (!ir::is_known(argument.type) || argument.sample.size() % size_of(argument.type) != 0 ||
        argument.expected.size() % size_of(argument.type) != 0 || argument.sizes.size() > kMaxRank ||
        (is_computed && (argument.sizes.size() != 1 || !ir::is_integer(argument.type))) ||
        (argument.role == Role::Scalar && argument.sample.empty())) {
      refuse("{}: the type, sizes and sample of argument '{}' do not fit together", description.entry.name,
             argument.name);
    }
    if (argument.role == Role::Scalar)
      result.scalars.push_back({argument.name, argument.type, ir::load_element(argument.sample.data(), argument.type)});
    if (argument.role > Role::InOut) continue;
    const ir::Shape shape = sizes_of("the shape of " + argument.name, argument.sizes, scope);
    for (const ir::Size& size : shape)
      result.conditions.push_back({ir::Condition::Kind::AtMost, 0, size, ir::Op::Tensor});
    (argument.is_written() ? result.outputs : result.inputs).push_back({argument.name, argument.type, shape});
  }
  if (result.outputs.empty()) refuse("{} has no output, so its results cannot be checked", description.entry.name);
  return result;
}

std::vector<bool> ParsedKernel::constrained_dimensions() const {
  std::vector<std::string> mentioned;
  for (const std::string& text : description.constraints)
    append(mentioned, Formula("a constraint of " + description.entry.name, text).names());
  return mapped(dimensions_of(description), [&](const std::string& name) { return contains(mentioned, name); });
}

program::Program ParsedKernel::program(const OwnKernel::Entry& which, const std::string& config) const {
  using Kind = program::Argument::Kind;
  PythonScope scope = symbolic_scope(description);
  std::string defines;
  std::string guards;
  for (const auto& [name, value] : search::settings_of(config)) {
    scope[name] = PythonValue::from_text(value);
    defines += fmt::format("#define {} {}\n", name, value);
    if (&which == &description.entry) guards += guard_against_redefinition(which.source.text, name, value);
  }
  program::Launch launch{which.name,
                         {},
                         sizes_of("the global size of " + which.name, which.global, scope),
                         sizes_of("the local size of " + which.name, which.local, scope)};
  std::uint32_t inputs = 0;
  std::uint32_t scalars = 0;
  auto outputs =
      static_cast<std::uint32_t>(std::ranges::count(description.arguments, Role::Input, &OwnKernel::Argument::role));
  for (const OwnKernel::Argument& argument : description.arguments) {
    program::Argument& passed = launch.arguments.emplace_back(program::Argument{Kind::Tensor, argument.type});
    if (argument.role <= Role::InOut) {
      passed.index = argument.is_written() ? outputs++ : inputs++;
    } else if (argument.role == Role::Scalar) {
      passed = {Kind::Scalar, argument.type, scalars++};
    } else {
      passed = {argument.role == Role::Size ? Kind::Size : Kind::Local, argument.type, 0,
                sizes_of("an argument of " + which.name, argument.sizes, scope)[0]};
    }
  }
  return {{fmt::format("{}#line 1 \"{}\"\n{}{}", defines, which.name, which.source.text, guards), which.source.options},
          {{launch}}};
}

}  // namespace fusion_cache::frontend
