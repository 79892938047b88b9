#include "frontend/fuse/sizes.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::frontend {
namespace {

std::int64_t checked_size(std::int64_t size) {
  if (size < 0 || size > kLargestSize) refuse("{} is not a size from 0 to 2**48", size);
  return size;
}

definition::SizeRun read_range(Interpreter& constants, const Expression& call) {
  auto bounds = mapped(call.parts, [&](const Expression& part) {
    return checked_size(constants.evaluate(part).integer(constants.context().composer, "an argument of range"));
  });
  if (bounds.empty() || bounds.size() > 3) refuse("range takes 1 to 3 arguments");
  if (bounds.size() == 1) bounds.insert(bounds.begin(), 0);
  bounds.resize(3, 1);
  if (bounds[0] >= bounds[1] || bounds[2] == 0) refuse("this range holds no size");
  return {bounds[0], bounds[1] - 1 - (bounds[1] - 1 - bounds[0]) % bounds[2], bounds[2]};
}

}  // namespace

definition::DimensionSizes read_sizes(Interpreter& constants, const Expression& sizes,
                                      const std::vector<std::string>& dimensions) {
  if (sizes.kind == Expression::Kind::Call && sizes.text == "range") return {{read_range(constants, sizes)}};
  ir::Composer& composer = constants.context().composer;
  Interpreter::Scope names;
  for (std::size_t i = 0; i < dimensions.size(); ++i) names[dimensions[i]] = {composer.literal(ir::Size::symbol(i))};
  const ir::Shape values = mapped(constants.evaluate(sizes, std::move(names)).items(),
                                  [&](const FuseValue& item) { return item.size(composer, "a size to warm"); });
  if (values.empty()) refuse("this list of sizes is empty");
  if (values.size() == 1 && !values[0].is_constant()) return {{}, values[0]};
  return {mapped(values, [](const ir::Size& size) {
    if (!size.is_constant()) refuse("a list of sizes cannot depend on other dimensions; give one formula");
    return definition::SizeRun{checked_size(size.constant()), size.constant()};
  })};
}

definition::DimensionSizes parse_sizes(std::string_view text, const std::string& origin,
                                       const std::vector<std::string>& dimensions) {
  const SourceText source(origin, trimmed(text));
  const Expression sizes = parse_expression(source, ExpressionParser::Syntax::Program);
  FuseProgram program(source, {});
  Interpreter constants(program, "");
  return source.locating(sizes.span, [&] { return read_sizes(constants, sizes, dimensions); });
}

}  // namespace fusion_cache::frontend
