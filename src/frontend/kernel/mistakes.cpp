#include "frontend/kernel/mistakes.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/python/value.hpp"

namespace fusion_cache::frontend {
namespace {

using Role = OwnKernel::Argument::Role;
using Words = std::vector<std::string>;

void check_names(const OwnKernel& kernel) {
  Words known = dimensions_of(kernel);
  append(known, mapped(kernel.parameters, std::mem_fn(&OwnKernel::Parameter::name)));
  const auto check = [&](std::string_view what, const Words& expressions) {
    for (const std::string& text : expressions) {
      for (const std::string& name : Formula(fmt::format("{} of {}", what, kernel.entry.name), text).names()) {
        if (contains(known, name)) continue;
        refuse("{} of {}, '{}': '{}' is no parameter or dimension{}", what, kernel.entry.name, text, name,
               suggestion(name, known));
      }
    }
  };
  check("a constraint", kernel.constraints);
  check("the global size", kernel.entry.global);
  check("the local size", kernel.entry.local);
  if (kernel.reference) check("the reference's global size", kernel.reference->global);
  for (const OwnKernel::Argument& argument : kernel.arguments) check("an argument", argument.sizes);
}

/// The text of each of the entry's parameters. None where that takes a preprocessor to tell.
Words declared_parameters(const OwnKernel::Entry& entry) {
  const std::string& text = entry.source.text;
  const std::string head = "void " + entry.name;
  const std::size_t start = text.find(head);
  if (start == std::string::npos || text.rfind(head) != start) return {};
  const std::size_t line = text.rfind('\n', start) + 1;
  if (text.find_first_of("/*", line) < start) return {};
  const std::string_view rest = trimmed(std::string_view(text).substr(start + head.size()));
  const std::size_t end = rest.find_first_of("()#/", 1);
  if (!rest.starts_with('(') || end == std::string_view::npos || rest[end] != ')') return {};
  return split(rest.substr(1, end - 1), ',');
}

/// A driver checks only a scalar's width.
void check_scalar_types(const OwnKernel& kernel) {
  const Words declared = declared_parameters(kernel.entry);
  if (declared.size() != kernel.arguments.size()) return;
  for (std::size_t i = 0; i < declared.size(); ++i) {
    const OwnKernel::Argument& argument = kernel.arguments[i];
    if ((argument.role != Role::Scalar && argument.role != Role::Size) || declared[i].find('*') != std::string::npos)
      continue;
    const Words others = ir::is_float(argument.type) ? Words{"int", "uint", "long", "ulong"} : Words{"float", "double"};
    for (const std::string& word : split(declared[i], ' ')) {
      if (!contains(others, trimmed(word))) continue;
      refuse("{}: argument '{}' is described as {}, but the kernel declares '{}'", kernel.entry.name, argument.name,
             name_of(argument.type), trimmed(declared[i]));
    }
  }
}

}  // namespace

void refuse_mistakes(const OwnKernel& kernel) {
  check_names(kernel);
  check_scalar_types(kernel);
}

}  // namespace fusion_cache::frontend
