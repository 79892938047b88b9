#include "frontend/fuse/file.hpp"

#include <utility>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/fuse/composition.hpp"
#include "frontend/fuse/sizes.hpp"

namespace fusion_cache::frontend {
namespace {

using Kind = Expression::Kind;

void read_warm_line(const SourceText& source, Interpreter& constants, const Expression& call,
                    std::vector<FuseDefinition>& definitions) {
  if (call.kind != Kind::Call || call.parts.empty() || call.parts[0].kind != Kind::Name) {
    source.refuse_at(call.span, "expected a fusion and its sizes, as in warm(f, T=[1, 128])");
  }
  const Expression& name = call.parts[0];
  const auto found =
      std::ranges::find_if(definitions, [&](const FuseDefinition& d) { return d.fusion.names.fusion == name.text; });
  if (found == definitions.end()) {
    const auto names = mapped(definitions, [](const FuseDefinition& d) { return d.fusion.names.fusion; });
    source.refuse_at(name.span, fmt::format("there is no fusion '{}'{}", name.text, suggestion(name.text, names)));
  }
  const std::vector<std::string>& dimensions = found->fusion.names.dimensions;
  WarmLine line(dimensions.size());
  for (const Expression& argument : std::span(call.parts).subspan(1)) {
    source.locating(argument.span, [&] {
      if (argument.kind != Kind::Keyword) refuse("name the dimension, as in T=128");
      const std::size_t which = position_of(dimensions, argument.text);
      if (which == dimensions.size()) {
        refuse("{} has no dimension '{}'; it has {}", name.text, argument.text,
               dimensions.empty() ? "none" : join(dimensions));
      }
      if (!line[which].is_omitted()) refuse("'{}' is given twice", argument.text);
      line[which] = read_sizes(constants, argument.parts[0], dimensions);
    });
  }
  found->warm_lines.push_back(std::move(line));
}

FuseDefinition composed(FuseProgram& program, const Function& function) {
  FuseDefinition result;
  const std::size_t steps_before = program.steps;
  result.fusion = compose(program, function, ir::Composer::Views::Plain, &result.assumed);
  if (result.assumed.empty()) return result;
  // The second pass repeats the steps of the first, so they count once.
  const std::size_t steps_after = std::exchange(program.steps, steps_before);
  try {
    result.exact = compose(program, function, ir::Composer::Views::Exact);
    if (result.exact->names.dimensions != result.fusion.names.dimensions) result.exact.reset();
  } catch (const Error&) {
    // Exact sizes can pass a limit that plain ones keep. The function then serves only the sizes that it accepts.
    result.exact.reset();
  }
  program.steps = steps_after;
  return result;
}

}  // namespace

std::vector<FuseDefinition> parse_fuse(std::string_view text, const std::string& file_name) {
  const SourceText source(file_name, text);
  FuseProgram program(source, parse_module(source));

  std::vector<FuseDefinition> definitions;
  for (const Function& function : program.module.functions) {
    if (!function.is_helper) definitions.push_back(composed(program, function));
  }
  Interpreter constants(program, "");
  for (const Expression& call : program.module.warm_calls) read_warm_line(source, constants, call, definitions);
  return definitions;
}

}  // namespace fusion_cache::frontend
