#!/usr/bin/env python3
"""Kernels on a CPU through PoCL, beside a copy, tinygrad, CLBlast and OpenBLAS. Needs NumPy and tinygrad.

Every side is timed by the wall clock, from its call until the result is there, and they take turns. Results are
compared with NumPy's in f64.
"""

import argparse
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

os.environ.update(DEV="CL", BEAM="2")

import numpy as np
from agreement import TOLERANCE, Array, require_agreement
from cases import load_outputs, save_inputs
from clocks import LAUNCHES, medians_in_turns, wall_us
from programs import call
from report import print_table
from tinygrad import Device, Tensor, TinyJit

ROWS, COLUMNS, SIDE = 4096, 1024, 1024
LARGE = 1 << 25
STREAMS = f"""
def copy(x: f32[{ROWS}, {COLUMNS}]): return x
def gelu_only(x: f32[{ROWS}, {COLUMNS}]): return gelu(x)
def large_copy(x: f32[{LARGE}]): return x
def large_gelu(x: f32[{LARGE}]): return gelu(x)
def norm(x: f32[{ROWS}, {COLUMNS}], g: f32[{COLUMNS}], b: f32[{COLUMNS}]): return layer_norm(x, g, b)
def soft(x: f32[{ROWS}, {COLUMNS}]): return softmax(x)
"""
PRODUCT = f"def linear(a: f32[{SIDE}, {SIDE}], w: f32[{SIDE}, {SIDE}], b: f32[{SIDE}]): return relu(a @ w + b)"
RANDOM = np.random.default_rng(0)
Timer = Callable[[], float]


def random(*shape: int) -> Array:
    return RANDOM.uniform(-2, 2, shape).astype(np.float32)


def check(who: str, output: Array, exact: Array) -> None:
    require_agreement(who, [output], [exact], TOLERANCE["f32"])


class Warmed:
    """Fusions in a file, with their cache."""

    def __init__(self, file: Path, text: str, budget: str) -> None:
        self.file, self.cache = file, file.with_suffix(".db")
        file.write_text(text)
        call("fusion-cache", "warm", file, "--cache", self.cache, "--budget", budget)

    def timer(self, name: str, inputs: Mapping[str, Array], exact: Array) -> Timer:
        """Checks the result first."""
        folder = self.file.parent / name
        run = ["fusion-cache", "run", self.file, "--only", name, *save_inputs(inputs, folder), "--cache", self.cache]
        run += ["--on-miss", "fail"]
        (output,) = load_outputs(call(*run, "--repeat", 1, "--output-dir", folder)["results"][0]).values()
        check(name, output, exact)
        return lambda: float(call(*run, "--repeat", LAUNCHES)["results"][0]["wall_us"])


def tinygrad_timer(function: Callable[..., Any], inputs: Mapping[str, Array], exact: Array) -> Timer:
    """After its beam search, and replayed by its JIT, so that no scheduling is timed."""
    tensors = [Tensor(array).realize() for array in inputs.values()]
    jit = TinyJit(lambda *given: function(*given).realize())

    def work() -> Any:
        result = jit(*tensors)
        Device[Device.DEFAULT].synchronize()
        return result

    for _ in range(3):  # it runs, captures, and then replays
        check("tinygrad", work().numpy(), exact)
    return partial(wall_us, work)


def rows_for(name: str, ours: Timer, peers: Mapping[str, Timer], rounds: int) -> Iterator[list[str]]:
    our_us, *times = medians_in_turns(rounds, [ours, *peers.values()])
    for peer, us in zip(peers, times, strict=True):
        yield [name, f"{our_us:.0f}", peer, f"{us:.0f}", f"{us / our_us:.2f}"]


def compare_streams(folder: Path, budget: str, rounds: int) -> Iterator[list[str]]:
    ours = Warmed(folder / "streams.fuse", STREAMS, budget)
    # NumPy has no erf, so the inputs repeat, with a prime period.
    period = random(65521)
    gelu = np.array([value * (1 + math.erf(value / math.sqrt(2))) / 2 for value in period.tolist()])
    for name, copy, shape in (("gelu_only", "copy", (ROWS, COLUMNS)), ("large_gelu", "large_copy", (LARGE,))):
        x = np.resize(period, shape)
        timer, peer = ours.timer(name, {"x": x}, np.resize(gelu, shape)), ours.timer(copy, {"x": x}, x)
        yield from rows_for(f"GELU, {x.nbytes / 1e6:.0f} MB", timer, {"a copy": peer}, rounds)

    x, g, b = random(ROWS, COLUMNS), random(COLUMNS), random(COLUMNS)
    wide = x.astype(np.float64)
    normed = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5) * g + b
    softmax = np.exp(wide) / np.exp(wide).sum(-1, keepdims=True)
    reductions: list[tuple[str, str, Callable[..., Any], dict[str, Array], Array]] = [
        ("layer norm", "norm", lambda x, g, b: x.layernorm() * g + b, {"x": x, "g": g, "b": b}, normed),
        ("softmax", "soft", lambda x: x.softmax(), {"x": x}, softmax),
    ]
    for title, name, function, inputs, exact in reductions:
        peers = {"tinygrad": tinygrad_timer(function, inputs, exact)}
        yield from rows_for(title, ours.timer(name, inputs, exact), peers, rounds)


def compare_products(folder: Path, budget: str, rounds: int) -> Iterator[list[str]]:
    ours = Warmed(folder / "product.fuse", PRODUCT, budget)
    a, w, b = random(SIDE, SIDE), random(SIDE, SIDE), random(SIDE)
    exact = a.astype(np.float64) @ w.astype(np.float64)
    product = a @ w
    check("OpenBLAS", product, exact)

    # `gemm` gives no result to compare, but this fails unless CLBlast's product is right.
    call("fusion-cache-bench", "clblast", ours.file, "--cache", ours.cache)
    gemm = partial(call, "fusion-cache-bench", "gemm", "--size", SIDE, "--cache", ours.cache)
    peers: dict[str, Timer] = {"CLBlast, default, bare": lambda: gemm()["default_us"]}
    if "tuned_us" in gemm():
        peers["CLBlast, tuned, bare"] = lambda: gemm()["tuned_us"]
    peers["OpenBLAS through NumPy, bare"] = partial(wall_us, lambda: np.matmul(a, w, out=product))
    timer = ours.timer("linear", {"a": a, "w": w, "b": b}, np.maximum(exact + b, 0))
    yield from rows_for("product + bias + relu", timer, peers, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="150s", help="for the product, CLBlast's candidates included")
    parser.add_argument("--streams-budget", default="30s", help="for all the other kernels")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        streams = compare_streams(Path(scratch), options.streams_budget, options.rounds)
        products = compare_products(Path(scratch), options.budget, options.rounds)
        print_table(["kernel", "ours, us", "peer", "peer, us", "speed-up"], chain(streams, products))


if __name__ == "__main__":
    main()
