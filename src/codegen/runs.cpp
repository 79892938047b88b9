#include "codegen/runs.hpp"

#include <set>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "codegen/generator.hpp"
#include "codegen/tile/tickets.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using ArgumentKind = Argument::Kind;

/// Every OpenCL device takes 1024 bytes of arguments. Two are for the dry run and the counters.
constexpr std::size_t kMostRunArguments = 1024 / 8 - 2;

/// One of the distinct kernels of a run.
struct Routine {
  const KernelSpec* spec;
  KernelText text;
};

/// A launch that the run replaces.
struct Call {
  std::size_t routine;
  const Launch* launch;
};

/// The steps' kernels, with one set of helper functions.
struct Routines {
  explicit Routines(std::span<const RunStep> steps) : functions(steps.front().spec->target) {
    std::map<std::pair<const KernelSpec*, std::string>, std::size_t> firsts;
    for (const RunStep& step : steps) {
      const auto [first, is_new] = firsts.try_emplace({step.spec, step.config.text()}, all.size());
      for (KernelText& text : is_new ? write_kernels(*step.spec, step.config, functions) : std::vector<KernelText>()) {
        text.launch.entry += fmt::format("_{}", all.size());
        all.push_back({step.spec, std::move(text)});
      }
      for (std::size_t i = 0; i < step.schedule.launches.size(); ++i)
        calls.push_back({first->second + i, &step.schedule.launches[i]});
      // Unlike a sum, this stays the same for any number of equal steps.
      if (const Size more = step.schedule.scratch_bytes - scratch_bytes; is_new)
        scratch_bytes = scratch_bytes + Size::apply(Size::Kind::NotNegative, more);
      uses_f64 = uses_f64 || step.spec->uses_f64();
    }
  }

  Functions functions;
  std::vector<Routine> all;
  std::vector<Call> calls;
  Size scratch_bytes;
  bool uses_f64 = false;
};

Argument groups_of(const Launch& launch) {
  return {ArgumentKind::Size, DType::I64, 0, launch.global.at(0).divided_exactly(launch.local.at(0)).value()};
}

/// The persistent kernel's arguments. Each is passed once, however many steps take it.
class RunArguments {
 public:
  explicit RunArguments(const RunTensors& tensors) : tensors_(tensors) {}

  [[nodiscard]] const std::vector<Argument>& all() const { return all_; }

  /// A number as a constant, or as the symbol of its position.
  Size number(const Argument& argument) {
    const bool is_temporary = argument.kind == ArgumentKind::Offset && argument.index >= tensors_.first_temporary;
    if (argument.kind == ArgumentKind::DryRun || is_temporary) return 0;
    if (argument.kind == ArgumentKind::Size && argument.size.is_constant()) return argument.size;
    Argument key = argument;
    // A temporary holds other types in other steps.
    if (key.kind == ArgumentKind::Tensor) key.type = DType::U8;
    return Size::symbol(intern(all_, key));
  }

  static std::string spelt(const Size& number) {
    return number.format([](const Size::Factor& factor) { return fmt::format("arg{}", factor.symbol); });
  }

  [[nodiscard]] std::string declaration(std::size_t position) const {
    const Argument& argument = all_[position];
    const bool is_buffer = argument.kind == ArgumentKind::Tensor || argument.kind == ArgumentKind::Scratch;
    return fmt::format("{} arg{}", is_buffer ? "global uchar*" : Vector{argument.type}.name(), position);
  }

 private:
  const RunTensors& tensors_;
  std::vector<Argument> all_;
};

class PersistentWriter {
 public:
  PersistentWriter(std::span<const RunStep> steps, const RunTensors& tensors)
      : routines_(steps),
        tensors_(tensors),
        arguments_(tensors),
        group_size_(routines_.calls.front().launch->local.at(0).constant()),
        tickets_(routines_.functions, group_size_) {
    std::set<std::uint32_t> read;
    std::set<std::uint32_t> written;
    for (const Call& call : routines_.calls) {
      if (call.launch->local.at(0) != group_size_) refuse("internal error: the steps of a run differ in their groups");
      if (phase_ends_.empty() || note_accesses(call, read, written)) {
        read.clear();
        written.clear();
        note_accesses(call, read, written);
        phase_ends_.emplace_back();
      }
      phases_.push_back(phase_ends_.size() - 1);
      starts_.push_back(phase_ends_.back() = starts_.back() + arguments_.number(groups_of(*call.launch)));
      total_ = total_ + call.launch->global.at(0);
    }
  }

  Program write() {
    std::string text;
    for (const Routine& routine : routines_.all) text += function_of(routine);
    const std::string search = find_call(0, routines_.calls.size(), 1);
    Launch launch{"steps", {}, {total_}, {group_size_}};
    std::vector<std::string> parameters;
    if (routines_.functions.target().needs_dry_run) {
      launch.arguments.push_back({ArgumentKind::DryRun, DType::I32});
      parameters.emplace_back("int dry_run");
    }
    launch.arguments.push_back({ArgumentKind::Counters, DType::U32, 0, Tickets::counter_bytes(phase_ends_.size())});
    parameters.emplace_back("global uint* counters");
    append(launch.arguments, arguments_.all());
    for (std::size_t i = 0; i < arguments_.all().size(); ++i) parameters.push_back(arguments_.declaration(i));

    text += fmt::format("kernel __attribute__((reqd_work_group_size({}, 1, 1)))\nvoid steps(\n    {}) {{\n{}",
                        group_size_, join(parameters, ",\n    "), local_memory());
    if (routines_.functions.target().needs_dry_run) text += "  if (dry_run) return;\n";
    text += tickets_.take("ticket") + "  uint routine, first, end, phase, awaited;\n";
    for (const auto& [name, type] : variables_) text += fmt::format("  {} {};\n", type, name);
    text += search + dispatch();
    text += tickets_.count("phase", phase_ends_.size(), RunArguments::spelt(groups_in(phase_ends_.size() - 1))) + "}\n";
    return {source_of(fmt::format("family=persistent group={}", group_size_), routines_.functions, text,
                      routines_.uses_f64),
            {{std::move(launch)}, routines_.scratch_bytes}};
  }

 private:
  /// Steps that need nothing of each other are one phase. Gives whether this call has to start another.
  bool note_accesses(const Call& call, std::set<std::uint32_t>& read, std::set<std::uint32_t>& written) const {
    constexpr std::uint32_t kScratch = UINT32_MAX;
    bool conflicts = false;
    std::vector<std::pair<std::uint32_t, bool>> accesses;
    for (std::size_t i = 0; i < call.launch->arguments.size(); ++i) {
      const Argument& argument = call.launch->arguments[i];
      if (argument.kind != ArgumentKind::Tensor && argument.kind != ArgumentKind::Scratch) continue;
      const bool writes = !routines_.all[call.routine].text.parameters[i].type.starts_with("const");
      accesses.emplace_back(argument.kind == ArgumentKind::Scratch ? kScratch : argument.index, writes);
      for (const auto& [one, other] : tensors_.aliases) {
        if (argument.kind == ArgumentKind::Tensor && argument.index == one) accesses.emplace_back(other, writes);
      }
    }
    for (const auto& [tensor, writes] : accesses)
      conflicts = conflicts || written.contains(tensor) || (writes && read.contains(tensor));
    for (const auto& [tensor, writes] : accesses) (writes ? written : read).insert(tensor);
    return conflicts;
  }

  [[nodiscard]] Size groups_in(std::size_t phase) const {
    return phase_ends_[phase] - (phase > 0 ? phase_ends_[phase - 1] : 0);
  }

  /// While a group waits, it fetches its share of each input that the step reads whole, such as weights.
  std::string prefetches(const Routine& routine) {
    const KernelSpec& spec = *routine.spec;
    std::string text;
    for (std::size_t input = 0; const ir::Node& node : spec.descriptor.nodes) {
      if (node.op != ir::Op::Tensor) continue;
      const Size count = element_count(node.shape);
      if (count.is_constant() && spec.variant.layout_of(input) == plan::Layout::Dense &&
          count.constant() <= spec.most(spec.domain().rows * spec.domain().columns))
        text += tickets_.fetch_share(fmt::format("in{}", input), count.constant() * ir::bytes_of(node.type),
                                     "run_group", "run_groups");
      ++input;
    }
    return text;
  }

  /// A kernel as a function. Only a kernel can declare local memory, so its arrays become the fields of a struct.
  std::string function_of(const Routine& routine) {
    const KernelText& kernel = routine.text;
    const std::string& name = kernel.launch.entry;
    std::vector<std::string> parameters{"uint run_group", "uint run_groups", "global uint* run_before",
                                        "uint run_awaited"};
    std::string before;
    std::string after;
    if (!kernel.locals.empty()) {
      before = fmt::format("typedef struct {{ {}; }} {}_locals;\n", join(kernel.locals, "; "), name);
      parameters.push_back(fmt::format("local {}_locals* run_locals", name));
    }
    for (const std::string& declaration : kernel.locals) {
      const std::string array = split(split(declaration, ' ').at(1), '[').at(0);
      before += fmt::format("#define {0} (run_locals->{0})\n", array);
      after += fmt::format("#undef {}\n", array);
    }
    for (const KernelText::Parameter& parameter : kernel.parameters) parameters.push_back(parameter.declaration());
    const std::string waiting = prefetches(routine) + kernel.hints + tickets_.await("run_before", "run_awaited");
    return fmt::format("{}HELPER void {}(\n    {}) {{\n{}{}}}\n{}\n", before, name, join(parameters, ",\n    "),
                       kernel.prologue, replace_all(waiting + kernel.body, "get_group_id(0)", "run_group"), after);
  }

  [[nodiscard]] std::string local_memory() const {
    std::string members;
    for (const Routine& routine : routines_.all) {
      if (!routine.text.locals.empty()) members += fmt::format(" {0}_locals {0};", routine.text.launch.entry);
    }
    return members.empty() ? "" : fmt::format("  local union {{{} }} locals;\n", members);
  }

  /// The variables that carry a routine's arguments. Routines share them, by type.
  std::vector<std::string> variables_of(const Routine& routine) {
    std::map<std::string, int> counts;
    return mapped(routine.text.parameters, [&](const KernelText::Parameter& parameter) {
      const bool is_pointer = parameter.type.ends_with('*');
      const std::string stem = is_pointer ? "pointer" : parameter.type + "_";
      return variables_
          .try_emplace(stem + std::to_string(counts[stem]++), is_pointer ? "global uchar*" : parameter.type)
          .first->first;
    });
  }

  /// A search by halves for the ticket's call.
  std::string find_call(std::size_t first, std::size_t end, std::size_t depth) {
    const std::string indent(2 * depth, ' ');
    if (const std::size_t middle = (first + end) / 2; middle > first) {
      const std::string below = find_call(first, middle, depth + 1);
      return fmt::format("{0}if (ticket < {1}) {{\n{2}{0}}} else {{\n{3}{0}}}\n", indent,
                         RunArguments::spelt(starts_[middle]), below, find_call(middle, end, depth + 1));
    }
    const Call& call = routines_.calls[first];
    const std::size_t phase = phases_[first];
    std::string text = fmt::format("{}routine = {}, first = {}, end = {}, phase = {}, awaited = {};\n", indent,
                                   call.routine, RunArguments::spelt(starts_[first]), RunArguments::spelt(starts_[end]),
                                   phase, RunArguments::spelt(phase > 0 ? groups_in(phase - 1) : 0));
    std::vector<std::string> settings = variables_of(routines_.all[call.routine]);
    for (std::size_t i = 0; i < settings.size(); ++i)
      settings[i] += " = " + RunArguments::spelt(arguments_.number(call.launch->arguments[i]));
    return text + indent + join(settings) + ";\n";
  }

  std::string dispatch() {
    std::string text = "  switch (routine) {\n";
    for (std::size_t number = 0; const Routine& routine : routines_.all) {
      const std::string& name = routine.text.launch.entry;
      std::vector<std::string> given{"ticket - first", "end - first", Tickets::counter_before("phase"), "awaited"};
      if (!routine.text.locals.empty()) given.push_back("&locals." + name);
      for (std::size_t i = 0; const std::string& variable : variables_of(routine))
        given.push_back(fmt::format("({}){}", routine.text.parameters[i++].type, variable));
      text += fmt::format("    case {}: {}({}); break;\n", number++, name, join(given));
    }
    return text + "  }\n";
  }

  Routines routines_;
  const RunTensors& tensors_;
  RunArguments arguments_;
  std::int64_t group_size_;
  Tickets tickets_;
  std::vector<std::size_t> phases_;  // of each call
  // In tickets, and in terms of the arguments.
  std::vector<Size> starts_{0};
  std::vector<Size> phase_ends_;
  Size total_;                                    // of work-items
  std::map<std::string, std::string> variables_;  // with their types
};

}  // namespace

bool fits_one_kernel(std::span<const RunStep> steps, const RunTensors& tensors) {
  RunArguments arguments(tensors);
  for (const RunStep& step : steps) {
    for (const Launch& launch : step.schedule.launches) {
      arguments.number(groups_of(launch));
      for (const Argument& argument : launch.arguments) arguments.number(argument);
    }
  }
  return arguments.all().size() <= kMostRunArguments;
}

Program generate_persistent(std::span<const RunStep> steps, const RunTensors& tensors) {
  return PersistentWriter(steps, tensors).write();
}

Program generate_separate(std::span<const RunStep> steps) {
  const Routines routines(steps);
  Schedule schedule{{}, routines.scratch_bytes};
  for (const Call& call : routines.calls)
    schedule.launches.emplace_back(*call.launch).entry = routines.all[call.routine].text.launch.entry;
  std::string text;
  for (const Routine& routine : routines.all) text += routine.text.as_kernel();
  return {source_of("separate steps", routines.functions, text, routines.uses_f64), std::move(schedule)};
}

}  // namespace fusion_cache::codegen
