#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

std::vector<std::string> ids_of(const std::vector<Fusion>& fusions) {
  return mapped(fusions, [](const Fusion& fusion) { return fusion.id(); });
}

std::vector<std::string> workloads() {
  std::vector<std::string> texts;
  for (const auto& entry : std::filesystem::directory_iterator(PROJECT_FOLDER "/workloads")) {
    if (entry.path().extension() == ".fuse") texts.push_back(read_file(entry.path(), 1'000'000));
  }
  REQUIRE(texts.size() >= 3);
  return texts;
}

void check_round_trip(const Fusion& fusion) {
  INFO(fusion.text());
  CHECK_NOTHROW(CHECK(fusion_of(fusion.text()).id() == fusion.id()));
}

TEST_SUITE_BEGIN("fuse files");

TEST_CASE("a file gives the same IDs however an editor saved it") {
  for (const std::string& clean : workloads()) {
    const std::vector<std::string> ids = ids_of(parse_fusions(clean));
    for (const std::string& saved : {
             replace_all(clean, "\n", "\r\n"),
             replace_all(clean, "\n", "\r"),
             "\xEF\xBB\xBF" + clean,
             replace_all(clean, "    ", "\t"),
             replace_all(replace_all(clean, "):\n", ",):\n"), "])", ",],)"),
             replace_all(clean, "\n", "  \n\n \t\n"),
             "'''A model.'''\n" + replace_all(clean, "):\n", "):\n    \"\"\"Its \"layer\".\n\nMore.\n    \"\"\"\n"),
             replace_all(clean, "\n", "  # größer, 更大 (\n# ещё\n"),
             replace_all(clean, " = ", " = \\\n  "),
             std::string(trimmed(clean)),
         }) {
      CHECK(ids_of(parse_fusions(saved)) == ids);
    }
  }
}

TEST_CASE("a file loads from a folder with spaces in its name") {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "my models" / "a layer.fuse";
  std::filesystem::create_directory(path.parent_path());
  write_file(path, workloads()[0]);
  CHECK(ids_of(load_fusions(path)) == ids_of(parse_fusions(workloads()[0])));
}

TEST_CASE("operators bind, and numbers read, as in Python") {
  const auto id = [](const std::string& result) { return fusion_of("def f(x: i64[N]): return " + result).id(); };
  CHECK(id("-x ** 2 ** x") == id("-(x ** (2 ** x))"));
  CHECK(id("x - x - x * x // x") == id("(x - x) - ((x * x) // x)"));
  CHECK(id("x | x ^ x & x << x + 1 == x") == id("(x | (x ^ (x & (x << (x + 1))))) == x"));
  CHECK(id("x + (0x10 + 0b11 + 0o7 + 1_000)") == id("x + 1026"));
  CHECK(id("x + (-7 // 2 + -7 % 2)") == id("x + -3"));
  CHECK(id("cast(x, f64) + (.5 + 1. + 2E-1 + 2 ** -1)") == id("cast(x, f64) + 2.2"));
}

TEST_CASE("constants, helpers and compound assignments are inlined") {
  CHECK(fusion_of(R"(
WIDTH = 2 * 4
def halves(a, at=WIDTH // 2): return a[:, :at], a[:, at:]
def f(x: f32[N, WIDTH]):
    low, high = halves(x)
    low *= high + 1
    return low
)")
            .id() == fusion_of("def f(x: f32[N, 8]): return x[:, :4] * (x[:, 4:] + 1)").id());
}

TEST_CASE("an output is named after its variable, or by its position") {
  const auto outputs = fusion_of("def f(x: f32[N]): y = -x; return x + 1, y, x, y").outputs();
  CHECK(mapped(outputs, [](const Fusion::Port& port) { return port.name; }) ==
        std::vector<std::string>{"out0", "y", "x", "out3"});
}

TEST_CASE("a warm line takes numbers, lists and ranges") {
  const auto definition = definition_of("def f(x: f32[L, M, N]): return x\nwarm(f, N=range(1, 10, 3), L=5, M=[2, 64])");
  REQUIRE(definition->warm_lines.size() == 1);
  Sizes runs;
  for (const auto& dimension : definition->warm_lines[0]) {
    for (const definition::SizeRun& run : dimension.runs) append(runs, {run.first, run.last, run.step});
  }
  CHECK(runs == Sizes{5, 5, 1, 2, 2, 1, 64, 64, 1, 1, 7, 3});
}

TEST_CASE("printing and parsing keeps the ID of every workload") {
  for (const std::string& text : workloads()) {
    for (const Fusion& fusion : parse_fusions(text)) check_round_trip(fusion);
  }
}

TEST_CASE("printing and parsing keeps the ID of random graphs") {
  for (const std::uint64_t seed : test_seeds(1000)) check_round_trip(random_graph(seed).fusion);
}

TEST_CASE("printing and parsing keeps the types that literals took") {
  for (const std::string result : {
           "where(k, 0.1, 0.2) + cast(1, f16)",
           "h * (1 / sqrt(N))",
           "h + where(k, 1, 0) * N",
           "h + (N & 3) * 0.1",
           "h + broadcast_to(0.1, [N])",
           "cast(N, f16) + 0.1",
           "cast(N * 0.1, bf16)",
           "where(k, 0.1, 0.2) < cast(1, f16)",
           "h * (s * 0.1)",
           "where(k, cast(1, f16), 0.1), sum(where(k, 0.1, 0.2))",
           "i + minimum(N, 100), i * where(k, 1, -1), i + N",
           "(-2) ** h, 1, -0.0, N, True",
       }) {
    check_round_trip(fusion_of("def f(h: f16[N], i: i8[N], k: bool[N], s: f32): return " + result));
  }
  check_round_trip(fusion_of("def f(t0: f32[N], y: f32[N]): t0, y = y + exp(t0), t0; return y, t0"));
}

TEST_CASE("every example in the manual parses, and the manual names every operation") {
  const std::string page = read_file(PROJECT_FOLDER "/docs/language.md", 1'000'000);
  const std::string fence = "```python\n";
  int examples = 0;
  for (std::size_t at = 0; (at = page.find(fence, at)) != std::string::npos; ++examples) {
    at += fence.size();
    CHECK_FALSE(parse_fusions(page.substr(at, page.find("```", at) - at), "language.md").empty());
  }
  CHECK(examples > 0);
  const std::string plain = replace_all(replace_all(page, "\\|", "|"), "(", "`");
  for (const ir::Operation& row : ir::operations()) {
    if (row.internal || row.op == ir::Op::Slice || row.op < ir::Op::Arange) continue;
    CHECK_MESSAGE(plain.find(fmt::format("`{}`", row.name)) != std::string::npos, std::string(row.name));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
