#!/usr/bin/env python3
"""Real programs, unchanged: from source with an empty and a warm driver cache, then twice under `fusion-cache exec`.

Each of the four starts must succeed by itself, and all must give the same result. Those beyond CLBlast need Debian's
clfft-client, clpeak, python3-pyopencl and hashcat. Hashcat takes minutes, so it runs only where it is named.
"""

import argparse
import hashlib
import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from programs import POCL_LOG, driver_cache, execute, pocl_compiled
from report import print_table

PYOPENCL = """
import hashlib, numpy as np, pyopencl as cl, pyopencl.array as array, pyopencl.clmath as clmath
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
host = np.linspace(0, 1, 100_000, dtype=np.float32)
x = array.to_device(queue, host)
y = clmath.sin(x) * 2 + x
results = [y.get(), array.sum(y).get(), array.max(x).get()]
exact = np.sin(host.astype(np.float64)) * 2 + host
if all(np.allclose(a, b, rtol=1e-5, atol=0) for a, b in zip(results, [exact, exact.sum(), 1])):
    print(hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest())
"""

WORD = "kiwi"
DIGEST = hashlib.md5(WORD.encode(), usedforsecurity=False).hexdigest()
# Its own cache of binaries is emptied before each start.
HASHCAT = f"""rm -rf hashcat; XDG_CACHE_HOME=$PWD XDG_DATA_HOME=$PWD exec hashcat --hash-type 0 --attack-mode 3 \
  --optimized-kernel-enable --potfile-disable --quiet --force {DIGEST} '{"?l" * len(WORD)}'"""


def clfft_result(output: str) -> str | None:
    """It prints no numbers, but compares its transform with the known one."""
    return "PASS" if re.findall("PASS|FAIL", output) == ["PASS"] else None


def clpeak_result(output: str) -> str | None:
    """It never reads what its kernels write, and exits with 0 after an error, so all that shows is what it measured."""
    figures = re.findall(r"^ *(float\d*|Kernel launch latency) *: ([\d.]+)", output, re.MULTILINE)
    measured = [name for name, value in figures if float(value) > 0]
    wanted = ["float", "float2", "float4", "float8", "float16", "Kernel launch latency"]
    return "complete" if set(measured) == set(wanted) and len(measured) % len(wanted) == 0 else None


@dataclass(frozen=True)
class Program:
    command: list[str]
    result: Callable[[str], str | None]  # from its output, or None where that shows no success
    checked: str
    own_ms: Callable[[str], float] | None = None  # in place of the whole process's time


PROGRAMS = {
    "CLBlast": Program(
        ["fusion-cache-bench", "first-gemm", "--size", "256", "--json"],
        lambda output: json.loads(output).get("digest"),
        "same bits",
        lambda output: json.loads(output)["ms"],
    ),
    "clFFT-client": Program(["clFFT-client", "--cpu", "-x", "1024", "-p", "1"], clfft_result, "passes its own test"),
    "clpeak": Program(["clpeak", "--global-bandwidth", "--kernel-latency"], clpeak_result, "has no result"),
    "PyOpenCL": Program(["/usr/bin/python3", "-c", PYOPENCL], str.strip, "same bits, and right"),
    "hashcat": Program(
        ["sh", "-c", HASHCAT], lambda output: WORD if f"{DIGEST}:{WORD}" in output else None, "finds the word"
    ),
}


def start(name: str, prefix: list[str], folder: Path) -> tuple[float, str, bool]:
    """Its time in ms, its result, and whether PoCL's log or the layer's summary shows a compile."""
    program, variables = PROGRAMS[name], driver_cache(folder) | POCL_LOG
    began = time.perf_counter()
    done = execute(*prefix, *program.command, env=variables, cwd=folder)
    whole_ms = 1e3 * (time.perf_counter() - began)
    if not (result := program.result(done.stdout)):
        raise SystemExit(f"{name} failed {'under exec' if prefix else 'by itself'}:\n{done.stdout}")
    layer_compiled = re.search(r"[1-9]\d* (compiled|left to)|nothing was cached", done.stderr) is not None
    ms = program.own_ms(done.stdout) if program.own_ms else whole_ms
    return ms, result, layer_compiled or pocl_compiled(done.stderr)


def compare(name: str, folder: Path) -> list[str]:
    under_exec = ["fusion-cache", "exec", "--cache", str(folder / "cache.db"), "--"]
    starts = [([], "plain"), ([], "plain"), (under_exec, "first"), (under_exec, "second")]
    times, results, compiled = zip(*(start(name, prefix, folder / driver) for prefix, driver in starts), strict=True)
    if len(set(results)) != 1:
        raise SystemExit(f"{name} gave different results: {results}")
    gains = [f"{times[0] / times[3]:.1f}", f"{times[1] / times[3]:.1f}"]
    return [name, *(f"{ms:.0f}" for ms in times), *gains, "yes" if compiled[3] else "no", PROGRAMS[name].checked]


def rows(names: list[str]) -> Iterator[list[str]]:
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            yield compare(name, Path(scratch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    quick = [name for name in PROGRAMS if name != "hashcat"]
    parser.add_argument("programs", nargs="*", default=quick, help=", ".join(PROGRAMS))
    names = parser.parse_args().programs
    if unknown := set(names) - set(PROGRAMS):
        parser.error(f"there is no program {', '.join(sorted(unknown))}")
    times = ["cold", "warm driver", "exec, first", "exec, second"]
    print_table(["ms", *times, "gain on cold", "on warm", "second compiles", "result"], rows(names))


if __name__ == "__main__":
    main()
