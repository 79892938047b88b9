// Caches in the field hold these IDs and bytes. If a test here fails, mend the code, not the test.

#include "base/system.hpp"
#include "base/text.hpp"
#include "ir/graph.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

struct Golden {
  std::string id;
  std::string text;
};

std::vector<Golden> golden_ids() {
  std::vector<Golden> all;
  for (const std::string& line : split(read_file(PROJECT_FOLDER "/tests/ir/golden_ids.txt", 1'000'000), '\n')) {
    if (!line.empty() && line[0] != '#') all.push_back({line.substr(0, 32), line.substr(33)});
  }
  return all;
}

TEST_SUITE_BEGIN("golden IDs");

TEST_CASE("IDs never change, and no two are the same") {
  std::set<std::string> seen;
  for (const Golden& golden : golden_ids()) {
    INFO(golden.text);
    CHECK(fusion_of(golden.text).id() == golden.id);
    CHECK(seen.insert(golden.id).second);
  }
}

TEST_CASE("every operation and every type has a golden ID") {
  std::set<ir::Op> operations;
  std::set<DType> types;
  for (const Golden& golden : golden_ids()) {
    const definition::SharedDefinition definition = definition_of(golden.text);
    for (const ir::Node& node : definition->fusion()->descriptor.nodes) {
      operations.insert(node.op);
      types.insert(node.type);
    }
  }
  for (const ir::Operation& row : ir::operations())
    CHECK_MESSAGE(operations.contains(row.op) != row.internal, std::string(row.name));
  CHECK(types.size() == all_types().size());
}

TEST_CASE("the planner's own operations keep their IDs, which key the tunings") {
  std::vector<ir::Op> internal;
  for (const ir::Operation& row : ir::operations()) {
    if (row.internal) internal.push_back(row.op);
  }
  REQUIRE(internal == std::vector{ir::Op::Stored, ir::Op::Peak, ir::Op::ExpRest, ir::Op::BoundedMean, ir::Op::Fold,
                                  ir::Op::Product, ir::Op::Scores, ir::Op::Attend});
  ir::Graph graph;
  const ir::NodeId x = graph.tensor(DType::F32, {4, 4});
  CHECK(graph.finish({graph.add(ir::Op::Peak, {x}, {0, 1})}).descriptor.id().hex() ==
        "4608791cda53ad7eb832c0290c5dfcd7");
  CHECK(graph.finish({graph.add(ir::Op::ExpRest, {x}, {0, 1})}).descriptor.id().hex() ==
        "eeac0617889fe7c3981056962e702fba");
  CHECK(graph.finish({graph.add(ir::Op::BoundedMean, {x}, {0, 1})}).descriptor.id().hex() ==
        "5a2cd3d1f7b7576bede57a040095d271");
  CHECK(graph.finish({graph.add(ir::Op::Product, {x, x})}).descriptor.id().hex() == "c6ddc8e9c3c3e0e16869ae29f4789402");
  CHECK(graph.finish({graph.add(ir::Op::Stored, {x})}).descriptor.id().hex() == "935e5a93cbb9f72249f77ecfb6393eb6");
  const auto step = static_cast<std::int64_t>(ir::Op::Add);
  CHECK(graph.finish({graph.add(ir::Op::Fold, {x}, {step, 4})}).descriptor.id().hex() ==
        "cb64ba081e8b09962c0b23789bbf6078");
  const ir::NodeId scores = graph.add(ir::Op::Scores, {x, x});
  CHECK(graph.finish({graph.add(ir::Op::Attend, {scores, x}, {1, 1})}).descriptor.id().hex() ==
        "55a98bd173790ef9cc5f4666f78b5ecc");
}

TEST_CASE("the encoding is these bytes on every host") {
  const std::vector<std::string> fields{
      "01 46434431 01000000 03000000",                         // little-endian, "FCD1", one symbol, three nodes
      "0100 0c 00000000 01000000 0000000000000000 02000000",   // an f32 tensor at position 0, with two sizes:
      "0000000000000000 01000000 0100000000000000",            //   0 + 1 *
      "01000000 01 00000000 00000000",                         //   symbol 0,
      "0300000000000000 00000000",                             //   and 3
      "0300 0c 00000000 01000000 000000000000f83f 00000000",   // the f32 constant 1.5, as a double
      "6800 0c 02000000 00000000 01000000 00000000 00000000",  // node 0 times node 1
      "01000000 02000000",                                     // one output: node 2
  };
  const definition::SharedDefinition definition = definition_of("def f(x: f32[N, 3]): return x * 1.5");
  CHECK(hex_of(definition->fusion()->descriptor.encoded()) == replace_all(join(fields, ""), " ", ""));
  CHECK(definition->id() == Hash::of(definition->fusion()->descriptor.encoded()));
}

TEST_CASE("every golden fusion keeps its ID when it is printed or stored") {
  for (const Golden& golden : golden_ids()) {
    const Fusion fusion = fusion_of(golden.text);
    INFO(fusion.text());
    CHECK(fusion_of(fusion.text()).id() == golden.id);
    CHECK(Fusion::deserialize(fusion.serialize()).id() == golden.id);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
