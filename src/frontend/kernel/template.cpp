// What a hand-written kernel's caller sees, and whether its description fits together.

#include "frontend/kernel/template.hpp"

#include <set>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::frontend {
namespace {

using Role = OwnKernel::Argument::Role;

/// More than any device takes for all of a kernel's arguments.
constexpr std::size_t kMostValueBytes = 65536;

bool is_identifier(std::string_view text) {
  return !text.empty() && text[0] > '9' && std::ranges::all_of(lowercase(text), [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';
  });
}

/// It must not be able to reach past the end of its `#define`. A trigraph can spell a backslash.
bool stays_on_its_line(const std::string& value) {
  const auto has = [&](const char* text) { return value.find(text) != std::string::npos; };
  return !value.empty() && std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; }) &&
         std::ranges::none_of(std::array{"\\", "??", "/*", "//", "#"}, has);
}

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
      if (!stays_on_its_line(value))
        refuse("{}: the value '{}' of parameter {} must be one line of ASCII, with no comment, # or backslash",
               kernel.entry.name, value, name);
    }
  }
  for (const OwnKernel::Macro& macro : kernel.macros) {
    if (!is_identifier(macro.name))
      refuse("{}: the macro name '{}' is not an identifier", kernel.entry.name, macro.name);
  }
}

void check_launch(const OwnKernel::Stage& stage) {
  if (!is_identifier(stage.name)) refuse("the kernel name '{}' is not an identifier", stage.name);
  const auto is_per_axis = [&](const auto& sizes) { return sizes.empty() || sizes.size() == stage.global.size(); };
  if (stage.global.empty() || stage.global.size() > 3 || !is_per_axis(stage.local) || !is_per_axis(stage.offset))
    refuse("{} needs a global size for 1 to 3 axes, and a local size for all of them or none", stage.name);
}

void check_launches(const OwnKernel& kernel) {
  const OwnKernel::Entry& entry = kernel.entry;
  for (const OwnKernel::Entry* which : {&entry, kernel.reference ? &*kernel.reference : &entry}) {
    if (!is_identifier(which->name)) refuse("the kernel name '{}' is not an identifier", which->name);
  }
  if (kernel.stages.empty()) check_launch({entry.name, {}, entry.global, entry.local});
  if (!kernel.stages.empty() && !entry.global.empty())
    refuse("{} has both a geometry and stages; each stage has its own geometry", entry.name);
  if (!kernel.exact_global.empty() && kernel.exact_global.size() != entry.local.size())
    refuse("{} needs a local size for each axis", entry.name);
  for (const OwnKernel::Stage& stage : kernel.stages) {
    check_launch(stage);
    arguments_of(kernel, stage);
  }
}

/// `bytes` is the size of the struct.
void check_members(const OwnKernel::Argument& argument, const std::string& title, std::int64_t bytes) {
  for (const definition::Member& member : argument.details.members) {
    if (!ir::is_known(member.type) || member.count == 0 ||
        member.offset + member.count * ir::bytes_of(member.type) > bytes)
      refuse("{}: member '{}' does not lie within the {} bytes of '{}'", title, member.name, bytes, argument.name);
  }
}

/// `shape` is a tensor's.
void check_details(const OwnKernel::Argument& argument, const std::string& title, const ir::Shape& shape) {
  const OwnKernel::Argument::Details& details = argument.details;
  const auto require = [&](bool holds, std::string_view fault) {
    if (!holds) refuse("{}: argument '{}' {}", title, argument.name, fault);
  };
  require(details.is_compared || argument.is_written(), "is no output, so it cannot be unchecked");
  require(details.generator.empty() || argument.role == Role::Input || argument.role == Role::InOut,
          "is not read from a buffer or an image, so it cannot have a generator");
  require(details.generator.empty() || argument.sample.empty(), "has both a sample and a generator");
  const bool has_fixed_rows = !shape.empty() && shape.back().is_constant();
  if (argument.role == Role::Value) {
    require(!argument.sample.empty() && argument.sample.size() <= kMostValueBytes, "must have 1 to 65536 bytes");
    check_members(argument, title, std::ssize(argument.sample));
  } else if (!details.members.empty()) {
    require(has_fixed_rows && !details.image, "has members, so it must be a value, or a buffer with a fixed last axis");
    check_members(argument, title, shape.back().constant() * ir::bytes_of(argument.type));
  }
  if (const std::optional<program::ImageFormat>& image = details.image) {
    require(image->is_known() && has_fixed_rows && shape.size() == image->axes() + 1 &&
                argument.type == image->element() && shape.back() == image->channels(),
            "does not have the shape of its image");
  }
  require(contains(program::Constants::addressing_modes().values, details.sampler.addressing) &&
              contains(program::Constants::filter_modes().values, details.sampler.filter),
          "has an unknown addressing or filter mode");
}

void check_argument(const OwnKernel::Argument& argument, const std::string& title) {
  const bool is_computed = argument.role == Role::Size || argument.role == Role::Local;
  if (argument.role < Role::Input || argument.role > Role::Sampler || !ir::is_known(argument.type) ||
      argument.sample.size() % size_of(argument.type) != 0 || argument.expected.size() % size_of(argument.type) != 0 ||
      argument.sizes.size() > kMaxRank ||
      (is_computed && (argument.sizes.size() != 1 || !ir::is_integer(argument.type))) ||
      (argument.role == Role::Scalar && argument.sample.empty())) {
    refuse("{}: the type, sizes and sample of argument '{}' do not fit together", title, argument.name);
  }
}

}  // namespace

std::vector<std::string> dimensions_of(const OwnKernel& kernel) {
  std::vector<std::string> names;
  for (const OwnKernel::Argument& argument : kernel.arguments) {
    if (!argument.is_tensor()) continue;
    for (const std::string& size : argument.sizes) {
      for (const std::string& name : Formula("the shape of " + argument.name, size).names()) intern(names, name);
    }
  }
  if (names.size() > ir::kMaxSymbols)
    refuse("{} has more than {} named dimensions", kernel.entry.name, ir::kMaxSymbols);
  return names;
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

std::vector<std::pair<ir::ScalarType, std::uint32_t>> scalars_of(const OwnKernel::Argument& argument) {
  std::vector<std::pair<ir::ScalarType, std::uint32_t>> scalars;
  const auto add = [&](const std::string& name, DType type, std::uint32_t offset) {
    scalars.emplace_back(ir::ScalarType{name, type, ir::load_element(&argument.sample[offset], type)}, offset);
  };
  if (argument.role == Role::Scalar) add(argument.name, argument.type, 0);
  if (argument.role != Role::Value) return scalars;
  for (const auto& [name, type, offset, count] : argument.details.members) {
    const std::string stem = name.empty() ? argument.name : argument.name + "." + name;
    for (std::uint32_t i = 0; i < count; ++i)
      add(count == 1 ? stem : fmt::format("{}[{}]", stem, i), type,
          offset + i * static_cast<std::uint32_t>(size_of(type)));
  }
  return scalars;
}

std::vector<std::size_t> arguments_of(const OwnKernel& kernel, const OwnKernel::Stage& stage) {
  const auto names = mapped(kernel.arguments, std::mem_fn(&OwnKernel::Argument::name));
  return mapped(stage.arguments, [&](const std::string& name) {
    if (!contains(names, name))
      refuse("{}: stage {} passes '{}', which is not declared{}", kernel.entry.name, stage.name, name,
             suggestion(name, names));
    if (std::ranges::count(names, name) > 1) refuse("{} has several arguments named '{}'", kernel.entry.name, name);
    return position_of(names, name);
  });
}

ir::Signature ParsedKernel::signature() const {
  const std::string& title = description.entry.name;
  check_launches(description);
  check_parameters(description);
  ir::Signature result{title, dimensions_of(description), {}, {}, {}, {}};
  const PythonScope scope = symbolic_scope(description);
  for (const OwnKernel::Parameter& parameter : description.parameters) {
    if (scope.contains(parameter.name))
      refuse("{}: a buffer's shape cannot depend on the parameter {}; a temporary's can", title, parameter.name);
  }
  for (const OwnKernel::Argument& argument : description.arguments) {
    check_argument(argument, title);
    const ir::Shape shape =
        argument.is_tensor() ? sizes_of("the shape of " + argument.name, argument.sizes, scope) : ir::Shape();
    check_details(argument, title, shape);
    for (const auto& [scalar, offset] : scalars_of(argument)) result.scalars.push_back(scalar);
    if (!argument.is_tensor()) continue;
    // OpenCL has no empty images.
    for (const ir::Size& size : shape)
      result.conditions.push_back({ir::Condition::Kind::AtMost, argument.details.image ? 1 : 0, size, ir::Op::Tensor});
    (argument.is_written() ? result.outputs : result.inputs).push_back({argument.name, argument.type, shape});
  }
  const auto is_compared = [](const OwnKernel::Argument& one) { return one.is_written() && one.details.is_compared; };
  if (std::ranges::none_of(description.arguments, is_compared))
    refuse("{} has no output, so its results cannot be checked", title);
  return result;
}

std::vector<bool> ParsedKernel::constrained_dimensions() const {
  std::vector<std::string> mentioned;
  for (const std::string& text : description.constraints)
    append(mentioned, Formula("a constraint of " + description.entry.name, text).names());
  return mapped(dimensions_of(description), [&](const std::string& name) { return contains(mentioned, name); });
}

}  // namespace fusion_cache::frontend
