#!/usr/bin/env python3
"""The workloads on an NVIDIA GPU: tuned, untuned, and through torch.compile, with cuBLAS and CLBlast for products.

Both sides are timed on the device after 256 MB of writes have emptied its L2 cache. PyTorch replays a CUDA graph.
"""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torch_fusions
import triton
from common import ROOT, call, geometric_mean, print_table

LARGE_BYTES = 32e6
Case = dict[str, Any]


def device_time_us(work: Callable[[], object]) -> float:
    for _ in range(3):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return 1e3 * float(triton.testing.do_bench(graph.replay, warmup=5, rep=30, return_mode="median"))


def label(case: Case) -> str:
    return f"{case['name']} " + ", ".join(f"{name}={size}" for name, size in case["sizes"].items())


def compiled(file: Path, case: Case) -> Callable[[], object]:
    function, inputs = torch_fusions.load(file, case["name"], case["sizes"])
    torch.compiler.reset()
    fast = torch.compile(function, fullgraph=True, dynamic=False)
    return lambda: fast(*inputs)


def fill_compile_cache(file: Path, case: Case) -> None:
    compiled(file, case)()
    torch.cuda.empty_cache()


def copy_bytes_per_us() -> float:
    source = torch.rand(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return float(2e-3 * source.nbytes / triton.testing.do_bench(lambda: target.copy_(source), return_mode="median"))


def print_cublas() -> None:
    for dtype in (torch.float32, torch.float16):
        a, b = torch.empty(2, 4096, 4096, dtype=dtype, device="cuda").uniform_(-2, 2)
        print(f"cuBLAS, bare 4096^3 in {dtype}: {device_time_us(lambda a=a, b=b: a @ b):.1f} us")  # type: ignore[misc]


def report(file: Path, cases: list[Case], copy: float) -> None:
    def row(case: Case) -> list[str]:
        ours = case["time_us"]
        return [
            label(case),
            f"{case['bytes'] / 1e6:.0f}",
            f"{ours:.1f}",
            f"{case['torch_us']:.1f}",
            f"{case['torch_us'] / ours:.2f}",
            f"{case['bytes'] / ours / copy:.2f}",
            f"{ours / case['default_us']:.2f}",
            *([f"{case['clblast_us']:.0f}" if case["clblast_us"] else "-"] if "clblast_us" in case else []),
        ]

    headings = [file.name, "MB", "ours, us", "torch.compile, us", "speed-up", "share of a copy", "untuned share"]
    print_table(headings + (["CLBlast, us"] if "clblast_us" in cases[0] else []), map(row, cases))
    large = [case for case in cases if case["bytes"] >= LARGE_BYTES]
    gains = [case["torch_us"] / case["time_us"] for case in large]
    untuned = sum(case["time_us"] / case["default_us"] for case in large) / len(large)
    print(f"32 MB or more: geometric mean {geometric_mean(gains):.2f}, least {min(gains):.2f}, untuned {untuned:.2f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted((ROOT / "workloads").glob("*.fuse")))
    parser.add_argument("--cache", required=True, help="is warmed first, unless it has had this budget")
    parser.add_argument("--budget", default="5m")
    options = parser.parse_args()
    call("fusion-cache", "warm", *options.files, "--cache", options.cache, "--budget", options.budget)

    cases: dict[Path, list[Case]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        call("fusion-cache", "warm", *options.files, "--cache", f"{scratch}/untuned.db", "--no-tune")
        for file in options.files:
            run = ["run", file, "--on-miss", "fail", "--repeat", 41, "--cache"]
            tuned = call("fusion-cache", *run, options.cache)
            untuned = call("fusion-cache", *run, f"{scratch}/untuned.db")["results"]
            cases[file] = [{**a, "default_us": b["time_us"]} for a, b in zip(tuned["results"], untuned, strict=True)]
            if rivals := call("fusion-cache-bench", "clblast", file, "--cache", options.cache):
                for case in cases[file]:
                    case["clblast_us"] = rivals.get(label(case))

    pairs = [(file, case) for file in options.files for case in cases[file]]
    with ProcessPoolExecutor(12, mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(fill_compile_cache, *zip(*pairs, strict=True)))
    for file, case in pairs:
        case["torch_us"] = device_time_us(compiled(file, case))
    copy = copy_bytes_per_us()
    print(f"{tuned['device']}, PyTorch {torch.__version__}; a copy moves {copy / 1e3:.0f} GB/s\n")
    for file in options.files:
        report(file, cases[file], copy)
    print_cublas()


if __name__ == "__main__":
    main()
