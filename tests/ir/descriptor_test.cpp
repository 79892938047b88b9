#include "base/random.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

std::string id_of(const std::string& text) { return fusion_of(text).id(); }
std::string id_of_result(const std::string& result) { return id_of("def f(x: f32[M, 6]): return " + result); }

std::string encoding_of(std::uint64_t seed) {
  return definition_of(random_graph(seed).fusion.text())->fusion()->descriptor.encoded();
}

const std::string kOriginal = R"(
def f(x: f32[M, N], b: f32[N], gain: f32 = 1):
    u = x + b
    v = exp(x)
    y = u * v * gain
    return y, u
)";

TEST_SUITE_BEGIN("descriptor");

TEST_CASE("an ID survives renaming") {
  CHECK(id_of(kOriginal) == id_of(R"(
def other(b: f32[N, M], x: f32[M], k: f32 = 1):
    first = b + x
    return first * exp(b) * k, first
)"));
}

TEST_CASE("an ID survives statement order, dead code, repeated work, helpers and defaults") {
  CHECK(id_of(kOriginal) == id_of(R"(
def plus(p, q): return p + q
def f(x: f32[M, N], b: f32[N], gain: f32 = 7.5):
    v = exp(x)
    unused = sum(v[1:] * 3)
    return plus(x, b) * v * gain, x + b
)"));
}

TEST_CASE("an ID depends on the order of parameters and outputs, and on unused parameters") {
  const std::set<std::string> ids{
      id_of("def f(d: f32[N], e: f32[N]): return d - e, d * e"),
      id_of("def f(e: f32[N], d: f32[N]): return d - e, d * e"),
      id_of("def f(d: f32[N], e: f32[N]): return d * e, d - e"),
      id_of("def f(d: f32[N], e: f32[N], unused: f32[N]): return d - e, d * e"),
      id_of("def f(d: f32[N], e: f32[N], unused: f32): return d - e, d * e"),
      id_of("def f(d: f32[N], e: f32[N], unused: f32[()]): return d - e, d * e"),
  };
  CHECK(ids.size() == 6);
}

TEST_CASE("spellings of one view, size or constant share an ID") {
  for (const auto& pair : std::vector<std::pair<std::string, std::string>>{
           {"x", "x[:, :]"},
           {"x", "x[0:M, ...]"},
           {"x", "reshape(x, [-1, 6])"},
           {"x", "transpose(x, [0, -1])"},
           {"x", "cast(x, f32)"},
           {"x[:, 4:]", "x[:, -2:100]"},
           {"x[:, None]", "reshape(x, [M, 1, 6])"},
           {"sum(x)", "sum(x, axis=(1, -2))"},
           {"x * 2", "x * 2.0"},
           {"x * 0.25", "x * (1 / 2 ** 2)"},
           {"x + nan", "x + (inf - inf)"},
           {"x * ((M + 1) * (M - 1))", "x * (M * M - 1)"},
       }) {
    CHECK_MESSAGE(id_of_result(pair.first) == id_of_result(pair.second), pair.second);
  }
}

TEST_CASE("decoding gives back the descriptor that was encoded") {
  for (const std::uint64_t seed : test_seeds(100)) {
    const Fusion fusion = random_graph(seed).fusion;
    const Fusion copy = Fusion::deserialize(fusion.serialize());
    CHECK(copy.id() == fusion.id());
    CHECK(copy.text() == fusion.text());
  }
}

TEST_CASE("the decoder refuses bytes that are cut short or that trail") {
  for (const std::uint64_t seed : test_seeds(5)) {
    const std::string bytes = encoding_of(seed);
    for (std::size_t size = 0; size < bytes.size(); ++size)
      CHECK_THROWS_AS(ir::Descriptor::decoded(bytes.substr(0, size)), Error);
    CHECK_THROWS_AS(ir::Descriptor::decoded(bytes + '\0'), Error);
  }
}

TEST_CASE("a flipped bit is refused, or gives another valid descriptor") {
  for (const std::uint64_t seed : test_seeds(40)) {
    const std::string bytes = encoding_of(seed);
    Random random(seed);
    int refused = 0;
    for (int round = 0; round < 200; ++round) {
      std::string damaged = bytes;
      char& byte = damaged[random.below(damaged.size())];
      byte = static_cast<char>(byte ^ (1 << random.below(8)));
      try {
        CHECK(ir::Descriptor::decoded(damaged).encoded() == damaged);
      } catch (const Error& error) {
        refused += error.kind() == ErrorKind::BadInput ? 1 : 0;
      }
    }
    CHECK(refused > 0);
  }
}

TEST_CASE("the decoder refuses what no composer could have made") {
  const ir::Descriptor valid = definition_of("def f(x: f32[4]): return x[1:] + 1")->fusion()->descriptor;
  const auto changed = [&](const auto& change) {
    ir::Descriptor copy = valid;
    change(copy.nodes);
    return ir::Descriptor::decoded(copy.encoded());
  };
  using Nodes = std::vector<ir::Node>;
  CHECK_REFUSED(changed([](Nodes& nodes) { nodes[3].op = ir::Op{99}; }), "operation number 99");
  CHECK_REFUSED(changed([](Nodes& nodes) { nodes[3].operands[0] = 3; }), "malformed");
  CHECK_REFUSED(changed([](Nodes& nodes) { nodes[1].integers[2] = 2; }), "malformed");
  CHECK_REFUSED(changed([](Nodes& nodes) { nodes[2].integers[0] = ir::Number::of_real(0.1).bits; }), "malformed");
  CHECK_REFUSED(changed([](Nodes& nodes) { nodes.push_back(nodes[3]); }), "canonical");
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
