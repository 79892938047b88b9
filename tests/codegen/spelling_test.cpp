#include "codegen/emit/spelling.hpp"

#include <fmt/core.h>

#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

TEST_CASE("every elementwise operation is spelt for the types that it takes, with each of its operands") {
  for (const ir::Operation& row : ir::operations()) {
    if (row.category != ir::Category::Elementwise || row.op == ir::Op::Cast || row.op == ir::Op::Where) continue;
    for (const DType type : all_types()) {
      if (!row.takes(type)) continue;
      INFO(fmt::format("'{}' on {}", row.name, name_of(type)));
      const std::string_view code = codegen::spelling_of(row, type);
      for (int operand = 0; operand < 3; ++operand) {
        const bool is_used = code.find(fmt::format("${}", operand)) != std::string_view::npos;
        CHECK(is_used == (operand < row.arity));
      }
    }
  }
}

}  // namespace
}  // namespace fusion_cache::test
