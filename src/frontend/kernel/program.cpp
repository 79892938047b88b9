// The source and the launches of one configuration of a hand-written kernel.

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/kernel/template.hpp"

namespace fusion_cache::frontend {
namespace {

/// Where the source defines a parameter itself, every candidate would be the same kernel.
std::string guard_against_redefinition(const std::string& source, const std::string& name, const std::string& value) {
  if (source.find("define " + name) == std::string::npos || source.find("undef " + name) != std::string::npos ||
      !parse_number<std::int32_t>(value))
    return "";
  return fmt::format(
      "\n#if {0} != {1}\n#error the source redefines the parameter {0}; put its definition inside ifndef\n#endif\n",
      name, value);
}

class LaunchWriter {
 public:
  using Role = OwnKernel::Argument::Role;
  using Kind = program::Argument::Kind;

  LaunchWriter(const OwnKernel& kernel, const PythonScope& scope) : kernel_(kernel), scope_(scope) {
    const std::vector<std::size_t> tensors = kernel.tensors();
    std::size_t scalars = 0;
    std::size_t temporaries = 0;
    for (const OwnKernel::Argument& argument : kernel.arguments) {
      const std::size_t number = argument.is_tensor()               ? position_of(tensors, numbers_.size())
                                 : argument.role == Role::Temporary ? temporaries++
                                                                    : scalars;
      numbers_.push_back(static_cast<std::uint32_t>(number));
      scalars += scalars_of(argument).size();
    }
  }

  [[nodiscard]] program::Launch launch(const OwnKernel::Stage& stage, const std::vector<std::size_t>& passed) const {
    // A parameter may choose among kernels.
    const bool is_chosen = contains(mapped(kernel_.parameters, std::mem_fn(&OwnKernel::Parameter::name)), stage.name);
    program::Launch launch{is_chosen ? scope_.at(stage.name).text() : stage.name,
                           {},
                           sizes_of("the global size of " + stage.name, stage.global, scope_),
                           sizes_of("the local size of " + stage.name, stage.local, scope_),
                           sizes_of("the offset of " + stage.name, stage.offset, scope_)};
    for (const std::size_t position : passed) launch.arguments.push_back(argument(position, launch));
    return launch;
  }

  [[nodiscard]] program::Launch launch(const OwnKernel::Entry& entry) const {
    const bool is_reference = &entry != &kernel_.entry;
    std::vector<std::size_t> passed;
    for (std::size_t i = 0; i < kernel_.arguments.size(); ++i) {
      if (!is_reference || kernel_.arguments[i].role != Role::Temporary) passed.push_back(i);
    }
    OwnKernel::Stage stage{entry.name, {}, entry.global, entry.local};
    if (is_reference || kernel_.exact_global.empty()) return launch(stage, passed);

    // The space has groups that do not divide the global size only where none does.
    const ir::Shape exact = sizes_of("the global size of " + entry.name, kernel_.exact_global, scope_);
    const bool divides = std::ranges::equal(exact, sizes_of("the local size of " + entry.name, entry.local, scope_),
                                            [](const ir::Size& global, const ir::Size& local) {
                                              return local != 0 && floor_divide(global, local) * local == global;
                                            });
    if (divides || !knows_its_groups(entry.source)) stage.global = kernel_.exact_global;
    if (!divides && !knows_its_groups(entry.source)) stage.local.clear();
    return launch(stage, passed);
  }

 private:
  [[nodiscard]] program::Argument argument(std::size_t position, program::Launch& launch) const {
    const OwnKernel::Argument& declared = kernel_.arguments[position];
    const std::uint32_t number = numbers_[position];
    const auto size = [&] { return element_count(sizes_of("an argument of " + launch.entry, declared.sizes, scope_)); };
    switch (declared.role) {
      case Role::Scalar: return {Kind::Scalar, declared.type, number};
      case Role::Size: return {Kind::Size, declared.type, 0, size()};
      case Role::Local: return {Kind::Local, declared.type, 0, size()};
      case Role::Temporary: return {Kind::Temporary, declared.type, number, size() * ir::bytes_of(declared.type)};
      case Role::Sampler:
        return {Kind::Sampler, declared.type,
                static_cast<std::uint32_t>(intern(launch.samplers, declared.details.sampler))};
      case Role::Value: {
        program::Value& value = launch.values.emplace_back(program::Value{declared.sample});
        for (std::uint32_t next = number; const auto& [scalar, offset] : scalars_of(declared))
          value.slots.push_back({next++, scalar.type, offset});
        return {Kind::Value, declared.type, static_cast<std::uint32_t>(launch.values.size() - 1)};
      }
      default: return {Kind::Tensor, declared.type, number};
    }
  }

  const OwnKernel& kernel_;
  const PythonScope& scope_;
  std::vector<std::uint32_t> numbers_;  // of each argument among the tensors, the temporaries or the scalars
};

}  // namespace

bool knows_its_groups(const program::Source& source) {
  return std::ranges::any_of(std::array{"local", "group", "barrier"}, [&](const char* word) {
    return source.text.find(word) != std::string::npos || source.options.find(word) != std::string::npos;
  });
}

program::Program ParsedKernel::program(const OwnKernel::Entry& which, const std::string& config) const {
  const bool is_entry = &which == &description.entry;
  PythonScope scope = symbolic_scope(description);
  std::string defines;
  std::string guards;
  for (const auto& [name, value] : search::settings_of(config)) {
    scope[name] = PythonValue::from_text(value);
    defines += fmt::format("#define {} {}\n", name, value);
    if (is_entry) guards += guard_against_redefinition(which.source.text, name, value);
  }
  for (const auto& [name, expression] : description.macros)
    defines += fmt::format("#define {} {}\n", name, Formula(name, expression).size(scope).to_string());

  const LaunchWriter writer(description, scope);
  const auto launch_of = [&](const OwnKernel::Stage& stage) {
    return writer.launch(stage, arguments_of(description, stage));
  };
  return {{fmt::format("{}#line 1 \"{}\"\n{}{}", defines, which.name, which.source.text, guards), which.source.options},
          {is_entry && !description.stages.empty() ? mapped(description.stages, launch_of)
                                                   : std::vector{writer.launch(which)}}};
}

}  // namespace fusion_cache::frontend
