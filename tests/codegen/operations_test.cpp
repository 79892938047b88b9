// Every row of the operation table, on every type that it takes.

#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

std::vector<std::string> edge_values(DType type) {
  std::vector<std::string> values;
  if (ir::is_float(type)) {
    for (const double magnitude :
         {0.0,  1e-30, 1e-5,  0.3,     0.5,    1.0,    1.5,    2.0,    2.5,        3.0,     13.24,
          88.5, 128.0, 256.0, 65504.0, 0x1p31, 0x1p32, 0x1p63, 0x1p64, 0x1.FEp127, HUGE_VAL}) {
      for (const double value : {magnitude, -magnitude}) intern(values, bytes_of(type, {value}));
    }
    values.push_back(bytes_of(type, {NAN}));
    return values;
  }
  const ir::Wide least = ir::least_value(type);
  const ir::Wide greatest = ir::greatest_value(type);
  const ir::Wide bits = ir::Wide{8} * ir::bytes_of(type);
  for (const ir::Wide value : std::vector<ir::Wide>{0, 1, 2, 3, 7, 100, -1, -2, -7, bits - 1, bits, bits + 1, 257,
                                                    least, least + 1, greatest / 2 + 1, greatest - 1, greatest}) {
    intern(values, ir::element_bytes(type, ir::Number::of_integer(value, type)));
  }
  return values;
}

/// Checks the results, which are expressions of x, y and z, with every pair of edge values as x and y.
void check_at_edges(DType type, const std::vector<std::string>& results, Layout layout = Layout::Dense) {
  const std::vector<std::string> values = edge_values(type);
  // Whole vectors, since code for a ragged end would double the time to compile.
  const std::size_t count = (values.size() * values.size() / 64 + 1) * 64;
  std::vector<std::string> arguments(3);
  for (std::size_t i = 0; i < count; ++i) {
    arguments[0] += values[i % values.size()];
    arguments[1] += values[i / values.size() % values.size()];
    arguments[2] += values[scramble(i) % values.size()];
  }
  const std::string text =
      fmt::format("def f(x: {0}[{1}], y: {0}[{1}], z: {0}[{1}]): return {2}", name_of(type), count, join(results));
  check_against_reference(fusion_of(text), {}, layout, arguments);
}

std::vector<std::string> elementwise_results(DType type) {
  std::vector<std::string> results{"where(x == z, y, z)"};
  for (const ir::Operation& row : ir::operations()) {
    if (!ir::is_elementwise(row.op) || !row.takes(type) || row.op == ir::Op::Where || row.op == ir::Op::Cast) continue;
    const auto operands = part_of<std::string>({"x", "y", "z"}, 0, static_cast<std::size_t>(row.arity));
    results.push_back(row.is_operator() && row.arity == 2 ? fmt::format("x {} y", row.name)
                                                          : fmt::format("{}({})", row.name, join(operands)));
  }
  for (const DType to : all_types()) results.push_back(fmt::format("cast(x, {})", name_of(to)));
  return results;
}

TEST_SUITE_BEGIN("operations");

TEST_CASE("every elementwise operation and cast is right at the edges of every type") {
  for (const DType type : all_types()) check_at_edges(type, elementwise_results(type));
}

TEST_CASE("so it is on strided tensors") {
  for (const DType type : {DType::Bool, DType::I8, DType::F32})
    check_at_edges(type, elementwise_results(type), Layout::Strided);
}

TEST_CASE("every reduction is right at the edges of every class of types") {
  for (const DType type : {DType::Bool, DType::I8, DType::I64, DType::U64, DType::F16, DType::F64}) {
    std::vector<std::string> results;
    for (const ir::Operation& row : ir::operations()) {
      if (ir::is_reduction(row.op) && !row.internal && row.takes(type))
        results.push_back(fmt::format("{}(concat([x[None], y[None]]), axis=0)", row.name));
    }
    check_at_edges(type, results);
  }
}

TEST_CASE("take counts negative indices from the end, and clamps the rest") {
  for (const DType type : {DType::I8, DType::I64, DType::U32, DType::U64})
    check_at_edges(type, {"take(arange(5) * 3, x)", "take(z, y)"});
}

TEST_CASE("a product over no terms is 0, and over one it is an outer product") {
  const std::string text = "def f(a: f32[M, K], w: f32[K, N]): return a @ w + 1";
  CHECK(compute(text, {{{5, 0}, {1}}, {{0, 7}, {1}}})[0] == Numbers(35, 1));
  CHECK(compute(text, {{{3, 1}, {1, 2, 3}}, {{1, 5}, {1, 2, 3, 4, 5}}})[0] ==
        Numbers{2, 3, 4, 5, 6, 3, 5, 7, 9, 11, 4, 7, 10, 13, 16});
  check_against_reference(fusion_of("def f(a: f16[2, M, 1], w: f16[1, N]): return a @ w, a[:, :, :0] @ w[:0]"),
                          {9, 21});
}

TEST_CASE("a narrow float is rounded as an operand of a product, and not between other operations") {
  const auto results =
      compute("def f(x: f16[8, 8]): return x + 1 - x, (x + 1) @ (x / 4096) - x * 8", {{{8, 8}, {4096}}});
  CHECK(results[0] == Numbers(64, 1));
  CHECK(results[1] == Numbers(64, 0));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
