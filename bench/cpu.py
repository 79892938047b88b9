#!/usr/bin/env python3
"""Kernels on a CPU through PoCL, beside a copy, tinygrad, CLBlast and OpenBLAS. Needs NumPy and tinygrad."""

import argparse
import os
import statistics
import tempfile
import timeit
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

os.environ.update(DEV="CL", BEAM="2")

import numpy as np
from common import call, print_table
from tinygrad import Context, GlobalCounters, Tensor

ROWS, COLUMNS, SIDE = 4096, 1024, 1024
LARGE = 1 << 25
FUSIONS = f"""
def copy(x: f32[{ROWS}, {COLUMNS}]): return x
def gelu_only(x: f32[{ROWS}, {COLUMNS}]): return gelu(x)
def large_copy(x: f32[{LARGE}]): return x
def large_gelu(x: f32[{LARGE}]): return gelu(x)
def norm(x: f32[{ROWS}, {COLUMNS}], g: f32[{COLUMNS}], b: f32[{COLUMNS}]): return layer_norm(x, g, b)
def soft(x: f32[{ROWS}, {COLUMNS}]): return softmax(x)
"""
PRODUCT = f"def linear(a: f32[{SIDE}, {SIDE}], w: f32[{SIDE}, {SIDE}], b: f32[{SIDE}]): return relu(a @ w + b)"


def ours(folder: Path, text: str, budget: str) -> dict[str, float]:
    file, cache = folder / "cpu.fuse", folder / "cpu.db"
    file.write_text(text)
    call("fusion-cache", "warm", file, "--cache", cache, "--budget", budget)
    results = call("fusion-cache", "run", file, "--cache", cache, "--repeat", 41)["results"]
    return {result["name"]: result["time_us"] for result in results}


def tinygrad_us(work: Callable[[], Any]) -> float:
    """The sum of its kernels' times on the device, after its beam search."""
    work().realize()
    times = []
    for _ in range(21):
        GlobalCounters.reset()
        with Context(DEBUG=2), open(os.devnull, "w") as quiet, redirect_stdout(quiet):
            work().realize()
        times.append(GlobalCounters.time_sum_s * 1e6)
    return float(statistics.median(times))


def host_us(work: Callable[[], object]) -> float:
    return 1e6 * statistics.median(timeit.repeat(work, number=1, repeat=21))


def compare_streams(folder: Path) -> list[tuple[str, float, str, float]]:
    times = ours(folder, FUSIONS, "30s")
    random = np.random.default_rng(0)
    x, g, b = (Tensor(random.random(shape, np.float32)).realize() for shape in ((ROWS, COLUMNS), COLUMNS, COLUMNS))
    return [
        ("GELU, 17 MB", times["gelu_only"], "a copy", times["copy"]),
        ("GELU, 134 MB", times["large_gelu"], "a copy", times["large_copy"]),
        ("layer norm", times["norm"], "tinygrad", tinygrad_us(lambda: x.layernorm() * g + b)),
        ("softmax", times["soft"], "tinygrad", tinygrad_us(x.softmax)),
    ]


def compare_products(folder: Path, budget: str) -> list[tuple[str, float, str, float]]:
    time_us = ours(folder, PRODUCT, budget)["linear"]
    clblast = call("fusion-cache-bench", "gemm", "--size", SIDE, "--cache", folder / "cpu.db")
    a = np.random.default_rng(0).random((2, SIDE, SIDE), np.float32)
    peers = {
        "CLBlast, default": clblast["default_us"],
        "CLBlast, tuned": clblast.get("tuned_us"),
        "OpenBLAS through NumPy": host_us(lambda: a[0] @ a[1]),
    }
    return [("product + bias + relu", time_us, f"{peer}, bare", us) for peer, us in peers.items() if us]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="150s", help="for the product, CLBlast's candidates included")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = compare_streams(Path(scratch)) + compare_products(Path(scratch), options.budget)
    rows = ([name, f"{us:.0f}", peer, f"{theirs:.0f}", f"{theirs / us:.2f}"] for name, us, peer, theirs in results)
    print_table(["kernel", "ours, us", "peer", "peer, us", "speed-up"], rows)


if __name__ == "__main__":
    main()
