// NumPy's and PyTorch's spellings, each against the plain one. tests/python compares results with those libraries.

#include <fmt/core.h>

#include "support/harness.hpp"

namespace fusion_cache::test {
namespace {

constexpr const char* kNumPy = "import numpy as np\n";
constexpr const char* kTorch = "import torch\nimport torch.nn.functional as F\n";

Fusion spelt(const std::string& body, const std::string& imports = "") {
  const bool is_expression = body.find("return") == std::string::npos;
  return fusion_of(fmt::format("{}def f(x: f32[T, F], w: f32[6, 6], i: i32[T]):\n    {}{}\n", imports,
                               is_expression ? "return " : "", body));
}

void check_same(const std::string& body, const std::string& plain, const std::string& imports = "") {
  INFO(imports, body, " against ", plain);
  CHECK_NOTHROW(CHECK(spelt(body, imports).id() == spelt(plain).id()));
}

TEST_SUITE_BEGIN("spellings");

TEST_CASE("prefixes, imports, methods and attributes give the plain spelling's ID") {
  check_same("np.exp(x - x.max(axis=-1, keepdims=True))", "exp(x - max(x, -1, True))");
  check_same("F.silu(x).mean(dim=-1, keepdim=True) * F", "mean(silu(x), -1, True) * F");
  check_same("torch.nn.functional.relu(x).pow(2).sum(1)", "sum(relu(x) ** 2, 1)");
  check_same("x @ x.T / math.sqrt(x.shape[-1])", "x @ transpose(x) / sqrt(F)");
  check_same("x.reshape(*x.shape[:-1], -1, 1).astype('float16')", "cast(reshape(x, [T, F, 1]), f16)");
  check_same("x.view(x.size(0) * x.size(1)).half()", "cast(reshape(x, -1), f16)");
  check_same("n.abs(x) + act(x) + e", "abs(x) + gelu(x) + 2.718281828459045",
             "import numpy as n\nfrom torch.nn.functional import (gelu as act,)\nfrom math import e\n");
  check_same("x.masked_fill(x < 0, float('-inf'))", "where(x < 0, -inf, x)");
  check_same("x[:, np.newaxis] * f32(2)", "x[:, None] * 2");
}

TEST_CASE("where NumPy and PyTorch differ, the one that was named counts") {
  const std::string unbiased = "var(x, 1) * (F / maximum(F - 1, 0))";
  check_same("x.var(1)", "var(x, 1)", kNumPy);
  check_same("x.var(1)", unbiased, kTorch);
  check_same("x.var(axis=1)", unbiased, kTorch);
  check_same("x.var(axis=1)", "var(x, 1)");
  check_same("x.var(dim=1)", unbiased);
  check_same("var(x, 1)", "var(x, 1)", kTorch);
  check_same("var(x, 1)", unbiased, "from torch import *\n");
  check_same("np.var(x, 1) + torch.var(x, 1)", "var(x, 1) + " + unbiased);
  check_same("x.transpose(0, 1)", "x", kNumPy);
  check_same("x.transpose(0, 1)", "transpose(x)", kTorch);
  check_same("x.max(1).indices", "argmax(x, 1)", kTorch);
  check_same("F.pad(x, (1, 2))", "pad(x, [[0, 0], [1, 2]])");
  check_same("i / 2", "cast(i, f64) / 2", kNumPy);
  check_same("i / 2", "cast(i, f32) / 2", kTorch);
  check_same("F = x\n    return F.var(axis=1)", "var(x, 1)");
  CHECK_REFUSED(spelt("w @ w.transpose(-2, -1) / np.sqrt(6)", kTorch), "ambiguous");
  for (const char* body : {"x.var(1)", "x.std()", "x.max(1)", "x.transpose(0, 1)", "i / 2"}) {
    CHECK_REFUSED(spelt(body), "ambiguous");
    CHECK_REFUSED(spelt(body, std::string(kNumPy) + kTorch), "ambiguous");
  }
}

TEST_CASE("loops and branches that are known beforehand are written out") {
  check_same("for k in range(1, 3):\n        x = x * 2 + k\n    return x", "(x * 2 + 1) * 2 + 2");
  check_same("for n, (a, b) in enumerate(zip([1, 2], (3, 4))): x = x * a + b * n\n    return x", "(x * 1 + 0) * 2 + 4");
  check_same("stack([w[k] for k in range(6) if k % 4 == 1])", "concat([w[1][None], w[5][None]])");
  check_same("first, *rest = w\n    return first + sum(row for row in rest[:2])", "w[0] + (0 + w[1] + w[2])");
  check_same(
      "if x.ndim == 3 or F < F:\n        return x\n    elif w is not None:\n        return -x\n    else:\n        "
      "return w",
      "-x");
  check_same("assert len(x) == len(i), 'no'\n    return x if x.dtype in (f16, f32) else -x", "x");
  CHECK_REFUSED(spelt("for k in range(T): x = x + 1\n    return x"), "must be a constant integer");
  CHECK_REFUSED(spelt("x if x.sum() > 0 else -x"), "branches on the value of a tensor");
  CHECK_REFUSED(spelt("(x > 0) and (x < 1)"), "use &, | and ~");
  CHECK_REFUSED(spelt("x if T > 1 else -x"), "known only at launch");
  CHECK_REFUSED(spelt("assert x.ndim == 3, 'three axes, please'\n    return x"), "three axes, please");
}

TEST_CASE("a list is a tensor, and a tensor is an index") {
  CHECK(compute("def f(x: u8[N, 2]): return x.astype(float32) / 2 - [0.5, 1]", {{{1, 2}, {3, 4}}})[0] == Numbers{1, 1});
  CHECK(compute("def f(x: f32[N, C], k: i64[N]): return x[arange(N), k], x[[1], 0]",
                {{{2, 2}, {1, 2, 3, 4}}, {{2}, {1, 0}}}) == std::vector<Numbers>{{2, 3}, {3}});
  CHECK(compute("def f(x: u8[N, 2], y: f16[2]): return x * [100, 2], y * [100, 2]", {{{1, 2}, {3, 4}}, {{2}, {1}}}) ==
        std::vector<Numbers>{{300, 8}, {100, 2}});
  CHECK_REFUSED(spelt("x[x > 0]"), "depends on the mask's values");
}

TEST_CASE("a size that is taken from a slice is right where the slice is cut short") {
  const std::string text = "def f(x: f32[N]): return x * x[:4].shape[0]";
  CHECK(compute(text, {{{5}, {1}}})[0] == Numbers(5, 4));
  CHECK(compute(text, {{{2}, {1}}})[0] == Numbers(2, 2));
}

TEST_CASE("Python's numbers are parameters, which take the type that they meet") {
  const auto scalar_types = [](const std::string& text) {
    std::string types;
    for (const Fusion::Port& port : fusion_of(text).scalars()) types += name_of(port.type);
    return types;
  };
  CHECK(fusion_of("def f(x: f16[N], eps: float = 1e-6): return x + eps").id() ==
        fusion_of("def f(x: f16[N], eps: f32): return x + eps").id());
  CHECK(scalar_types("def f(x: f64[N], eps=1e-6): return x + eps") == "f64");
  CHECK(scalar_types("def f(x: f32[N], beta: float, n: int = 2): return x * (1 - beta) + n") == "f64i64");
  CHECK(scalar_types("def f(x: f32[N, 8], heads: int = 2, mode='a'): return x.reshape(N, heads, -1)").empty());
  CHECK(parse_fusions("def g(x: torch.Tensor, eps: float = 1) -> torch.Tensor: return x + eps").empty());
}

TEST_CASE("a result's annotation is checked") {
  const std::string head = "def f(x: np.float32[N, C]) -> ";
  for (const char* right : {"tuple[f32[N], i64[C]]", "(f32[M], i64)", "tuple", "tuple[np.ndarray, np.ndarray]"})
    CHECK(fusion_of(head + right + ": return sum(x, 1), argmax(x, 0)").outputs().size() == 2);
  CHECK_REFUSED(fusion_of(head + "f32[C]: return sum(x, 1)"), "1:31: the result is f32[N]");
  CHECK_REFUSED(fusion_of(head + "f16[N, C]: return x"), "the result is f32[N, C]");
  CHECK_REFUSED(fusion_of(head + "f32[N, C]: return x, x"), "names 1 result, but f returns 2");
}

TEST_CASE("an unknown name gets the nearest known one, and an error in the library is placed at its call") {
  CHECK_REFUSED(spelt("np.concatinate([x, x])"), "did you mean 'concatenate'?");
  CHECK_REFUSED(spelt("x.unsqeeze(0)"), "did you mean 'unsqueeze'?");
  CHECK_REFUSED(spelt("x.shap"), "did you mean 'shape'?");
  CHECK_REFUSED(spelt("torch.searchsorted(x)"), "the nearest name is");
  CHECK_REFUSED(spelt("_fresh(x)"), "there is no function");
  CHECK_REFUSED(spelt("np.split(w, 4)"), "test.fuse:2:15: the axis does not split");
  CHECK_REFUSED(spelt("x", "import pandas\n"), "test.fuse:1:8: 'pandas' cannot be imported");
  CHECK_REFUSED(spelt("grad(x.detach() * x, 1, x)"), "cannot follow 'detach'");
}

TEST_CASE("a file's own function keeps its name, even where a library has that too") {
  const std::vector<Fusion> fusions =
      parse_fusions("def square(x: f32[N]): return square(x) + 1\ndef g(x: f32[N]): return square(x)");
  CHECK(fusions.at(0).id() == fusion_of("def f(x: f32[N]): return x * x + 1").id());
  CHECK(fusions.at(1).id() == fusions.at(0).id());
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
