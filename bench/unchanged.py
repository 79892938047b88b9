#!/usr/bin/env python3
"""Real programs, unchanged: from source with an empty and a warm driver cache, then twice under `fusion-cache exec`.

Those beyond CLBlast need Debian's clfft-client, clpeak and python3-pyopencl.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common import driver_cache, environment, print_table

PYOPENCL = """
import numpy as np, pyopencl as cl, pyopencl.array as array, pyopencl.clmath as clmath
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
x = array.to_device(queue, np.linspace(0, 1, 100_000, dtype=np.float32))
print(array.sum(clmath.sin(x) * 2 + x).get(), array.max(x).get())
"""
# Each program, and the part of its output that must not change.
PROGRAMS: dict[str, tuple[list[str], Callable[[str], object]]] = {
    "CLBlast": (["fusion-cache-bench", "first-gemm", "--size", "256", "--json"], lambda out: json.loads(out)["digest"]),
    "clFFT-client": (["clFFT-client", "--cpu", "-x", "1024", "-p", "1"], lambda out: re.findall("PASS|FAIL", out)),
    "clpeak": (["clpeak", "--global-bandwidth", "--kernel-latency"], lambda out: re.sub(r"[\d.]+", "", out)),
    "PyOpenCL": (["/usr/bin/python3", "-c", PYOPENCL], str),
}


def start(command: list[str], folder: Path) -> tuple[float, str, bool]:
    """Its time in ms, its output, and whether PoCL's log or the layer's summary shows a compile."""
    variables = environment({**driver_cache(folder), "POCL_DEBUG": "general,llvm"})
    began = time.perf_counter()
    done = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True, check=True)
    whole = 1e3 * (time.perf_counter() - began)
    pattern = r"building from sources|Built a specialized WG|[1-9]\d* (compiled|left to)|nothing was cached"
    own_time = json.loads(done.stdout)["ms"] if "first-gemm" in command else whole
    return own_time, done.stdout, re.search(pattern, done.stderr) is not None


def compare(name: str, folder: Path) -> list[str]:
    command, essence = PROGRAMS[name]
    cached = ["fusion-cache", "exec", "--cache", str(folder / "cache.db"), "--", *command]
    starts = [(command, "plain"), (command, "plain"), (cached, "first"), (cached, "second")]
    times, outputs, compiled = zip(*(start(words, folder / driver) for words, driver in starts), strict=True)
    if not essence(outputs[0]) or any(essence(output) != essence(outputs[0]) for output in outputs):
        raise SystemExit(f"{name} gave different results: {outputs}")
    gains = [f"{times[0] / times[3]:.1f}", f"{times[1] / times[3]:.1f}"]
    return [name, *(f"{ms:.0f}" for ms in times), *gains, "yes" if compiled[3] else "no"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS), help=", ".join(PROGRAMS))
    rows = []
    for name in parser.parse_args().programs:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(compare(name, Path(scratch)))
    headings = [
        "ms",
        "cold",
        "warm driver",
        "exec, first",
        "exec, second",
        "gain on cold",
        "on warm",
        "second compiles",
    ]
    print_table(headings, rows)


if __name__ == "__main__":
    main()
