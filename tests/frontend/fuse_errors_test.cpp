#include "base/random.hpp"
#include "base/text.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

std::string error_in(const std::string& text) {
  try {
    parse_fusions(text, "model.fuse");
  } catch (const Error& error) {
    CHECK(error.kind() == ErrorKind::BadInput);
    return error.what();
  }
  return "no error";
}

std::string with_body(const std::string& body) { return "def f(x: f32[N]):\n    " + body + "\n    return x\n"; }

std::string repeated(const std::string& text, std::size_t count) {
  return join(std::vector<std::string>(count, text), "");
}

TEST_SUITE_BEGIN("fuse errors");

TEST_CASE("an error shows its file, line and column, and underlines the offending text") {
  CHECK(error_in(with_body("y = x + bais")) ==
        "model.fuse:2:13: 'bais' is not defined\n"
        "      y = x + bais\n"
        "              ^^^^");
  CHECK(error_in("def f(x: f32[N], i: i32[N]):\r\n\r\n\treturn 2 * x + i\r\n") ==
        "model.fuse:3:15: '+' got both f32 and i32, which is ambiguous: NumPy gives f64, and PyTorch f32; convert with "
        "cast(x, f32), or import one of them\n"
        "   return 2 * x + i\n"
        "                ^");
}

TEST_CASE("a column counts characters, not bytes") {
  CHECK(error_in(with_body("'größe'; y = z")).starts_with("model.fuse:2:18: "));
}

TEST_CASE("an error in a helper points into the helper") {
  CHECK(error_in("def g(a):\n    return a & a\n" + with_body("y = g(x)")).starts_with("model.fuse:2:14: "));
}

TEST_CASE("Python that the language lacks is refused by name") {
  for (const auto& pair : std::vector<std::pair<std::string, std::string>>{
           {"break", "for i in range(3): break"},
           {"is", "y = x is x"},
           {"while", "while True: x = x + 1"},
           {"lambda", "g = lambda a: a"},
           {"class", "class A: pass"},
           {"def", "def g(a): return a"},
           {"with", "with x as y: pass"},
       }) {
    CHECK_REFUSED(fusion_of(with_body(pair.second)), ("Python's '" + pair.first + "'").c_str());
  }
  CHECK_REFUSED(fusion_of(with_body("x[0] = 1")), "a tensor never changes");
  CHECK_REFUSED(fusion_of(with_body("y = 0 < x < 1")), "cannot be chained");
}

TEST_CASE("a misspelt name gets a suggestion") {
  CHECK_REFUSED(fusion_of(with_body("y = sofmax(x)")), "did you mean 'softmax'?");
  CHECK_REFUSED(fusion_of(with_body("y = sum(x, axes=0)")), "did you mean 'axis'?");
  CHECK_REFUSED(fusion_of(with_body("scale = 2; y = x * scael")), "did you mean 'scale'?");
  CHECK_REFUSED(fusion_of("def norm(x: f32[N]): return x\nwarm(nrom, N=1)"), "did you mean 'norm'?");
}

TEST_CASE("malformed text is refused with its cause") {
  CHECK_REFUSED(fusion_of(with_body("y = (x + 1")), "2:9: this bracket is never closed");
  CHECK_REFUSED(fusion_of(with_body("y = x * 1.2.3")), "not a number");
  CHECK_REFUSED(fusion_of(with_body("y = x − 1")), "beyond ASCII");
  CHECK_REFUSED(fusion_of(with_body("y = exp(x, x)")), "takes 1 argument, but got 2");
  CHECK_REFUSED(fusion_of(with_body("a, b = x")), "cannot unpack 1 value into 2 names");
  CHECK_REFUSED(fusion_of(with_body("y = x\n      z = x")), "not indented like");
  CHECK_REFUSED(fusion_of("def f(x: float[N]): return x"), "expected a type");
  CHECK_REFUSED(fusion_of("def f(x: f32[N], y): return x"), "give every parameter a type");
  CHECK_REFUSED(fusion_of("def f(x: f32[N]):\n    y = x\n"), "must end with a return");
  CHECK_REFUSED(fusion_of(with_body("y = x") + "warm(f, M=1)"), "no dimension 'M'; it has N");
  CHECK_REFUSED(fusion_of(std::string("\xFF\xFE"
                                      "d\0e\0",
                                      6)),
                "UTF-16");
}

TEST_CASE("input past a stated limit is refused") {
  CHECK_REFUSED(fusion_of(repeated("# comment\n", 400'001)), "limit of 4000000 bytes");
  CHECK_REFUSED(fusion_of(repeated("a=1;", 250'001)), "at most 1000000 tokens");
  for (const std::string& nested : {repeated("(", 50'000) + "x" + repeated(")", 50'000), repeated("-", 50'000) + "x",
                                    repeated("not ", 50'000) + "x", repeated("x ** ", 50'000) + "x",
                                    "x" + repeated("[:]", 50'000), repeated("x if x else ", 50'000) + "x"}) {
    CHECK_REFUSED(fusion_of(with_body("y = " + nested)), "nest at most");
  }
  CHECK_REFUSED(fusion_of(with_body(repeated("x = [x]; ", 20))), "lists can nest at most 16");
  CHECK_REFUSED(fusion_of(with_body("for i in range(10**12): pass")), "steps");
  CHECK_REFUSED(fusion_of(with_body("y = [x] * 10**12")), "steps");
  CHECK_REFUSED(fusion_of(with_body("y = x + [1] * 5000")), "at most 4096 items");
  CHECK_REFUSED(fusion_of(with_body("y = [[1] * 2000] * 2000")), "at most 1000000 items");
  CHECK_REFUSED(fusion_of(with_body(repeated("if True: ", 100) + "pass")), "branches can nest at most 50");
  CHECK_REFUSED(fusion_of("def g(a): return g(a)\n" + with_body("y = g(x)")), "cannot call itself");
  CHECK_REFUSED(fusion_of(with_body("y = x" + repeated(" + x", 200'000))), "at most 200000 operations");
  CHECK_REFUSED(fusion_of("def f(x: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]): return x"), "at most 8 axes");
  CHECK_REFUSED(fusion_of("def f(x: f32[2**40, 2**40]): return x"), "64 bits");
  CHECK_REFUSED(fusion_of(with_body("n = N; " + repeated("n = n * n + 1; ", 30))), "a size ");

  std::string parameters;
  for (int i = 0; i < 65; ++i) parameters += fmt::format("x{0}: f32[N{0}], ", i);
  CHECK_REFUSED(fusion_of("def f(" + parameters + "): return x0"), "at most 64 named dimensions");

  parameters.clear();
  for (int i = 0; i < 100'000; ++i) parameters += fmt::format("x{}: f32, ", i);
  CHECK_REFUSED(fusion_of("def f(" + parameters + "): return x0"), "at most 10000 parameters");
  CHECK_REFUSED(fusion_of("def f(x: f32): return " + repeated("x, ", 100'000)), "at most 10000 outputs");

  std::string doubling = "def g0(a): return a\n";
  for (int i = 1; i <= 40; ++i) doubling += fmt::format("def g{0}(a): return g{1}(g{1}(a))\n", i, i - 1);
  CHECK_REFUSED(fusion_of(doubling + with_body("y = g40(x)")), "steps");
}

TEST_CASE("damaged text parses, or is refused with its place") {
  for (const std::uint64_t seed : test_seeds(100)) {
    const std::string text = random_graph(seed).fusion.text();
    Random random(seed);
    for (int round = 0; round < 20; ++round) {
      const std::string splice = text.substr(random.below(text.size()), random.below(4));
      const std::size_t at = random.below(text.size());
      const std::string error = error_in(std::string(text).replace(at, random.below(4), splice));
      CHECK_MESSAGE((error == "no error" || error.starts_with("model.fuse:")), error);
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
