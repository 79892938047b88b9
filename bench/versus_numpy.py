"""Fused functions beside NumPy, Numba and JAX on the same cores. It needs fusion_cache, numba, scipy and jax.

Each side runs in processes of its own, so that no thread pool spins in another's time. The first has empty caches, and
gives the cold first calls. The later ones take turns, and give the steady times and the first calls from a cache. Ours
takes and gives NumPy's arrays; JAX has its own arrays on both sides.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from agreement import TOLERANCE, require_agreement
from clocks import in_turns, wall_us
from numpy_functions import CASES, arguments_of, functions
from programs import driver_cache, each, execute
from report import figure, print_table

SIDES = ("fusion-cache", "NumPy", "Numba", "JAX")
# For each function, the ms of its first call and the us of a later one.
Times = dict[str, tuple[float, float]]


def caller(side: str, name: str, folder: Path) -> Callable[[], Any]:
    """Imports and starts what the side needs, and compiles nothing."""
    arguments = arguments_of(name)
    if side == "fusion-cache":
        import fusion_cache as fc

        return partial(fc.fuse(functions(np)[name], cache=fc.default_cache()), *arguments)
    if side == "Numba":
        import numba_loops

        return partial(getattr(numba_loops, name), *arguments)
    if side == "JAX":
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_compilation_cache_dir", str(folder / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compiled, on_device = jax.jit(functions(jax.numpy)[name]), jax.block_until_ready(jax.device_put(arguments))
        return lambda: jax.block_until_ready(compiled(*on_device))
    return partial(functions(np)[name], *arguments)


def listed(result: Any) -> list[Any]:
    return [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]


def serve(side: str, names: list[str], folder: Path, is_cold: bool) -> Times:
    times, results = {}, {}
    for name in names:
        call = caller(side, name, folder)
        began = time.perf_counter()
        results[name] = listed(call())
        times[name] = (1e3 * (time.perf_counter() - began), 0.0 if is_cold else wall_us(call))
    for name in names:
        expected = listed(functions(np)[name](*(each.astype(np.float64) for each in arguments_of(name))))
        require_agreement(f"{side}'s {name}", results[name], expected, TOLERANCE[CASES[name][0]])
    return times


def tune(names: list[str], budget: float, folder: Path) -> None:
    import fusion_cache as fc

    cache = fc.Cache(folder / "cache.db")
    for name in names:
        fc.fuse(functions(np)[name], cache=cache).trace(*arguments_of(name)).warm(budget)


def in_process(side: str, names: list[str], folder: Path, *flags: str) -> Times:
    variables = driver_cache(Path(tempfile.mkdtemp(dir=folder)))
    variables |= {"FUSION_CACHE_PATH": str(folder / "cache.db"), "NUMBA_CACHE_DIR": str(folder / "numba")}
    words = ("--side", side, "--folder", folder, *each("--only", names), *flags)
    times: Times = json.loads(execute(sys.executable, "-B", __file__, *words, env=variables).stdout)
    return times


def compare(names: list[str], budget: float, rounds: int, folder: Path) -> None:
    cold = [in_process(side, names, folder, "--cold") for side in SIDES]
    if budget > 0:
        tune(names, budget, folder)
    samples = in_turns(rounds, [partial(in_process, side, names, folder) for side in SIDES])

    def medians(name: str, which: int) -> list[float]:
        return [statistics.median(times[name][which] for times in side) for side in samples]

    steady = {name: medians(name, 1) for name in names}
    ratios = {name: min(peers) / ours for name, (ours, *peers) in steady.items()}
    rows = ([name, *(figure(us, 0) for us in steady[name]), figure(ratios[name])] for name in names)
    print_table(["Function", *(f"{side}, us" for side in SIDES), "Against the best"], rows)
    print(f"The geometric mean is {statistics.geometric_mean(ratios.values()):.2f}.\n")
    totals = {
        "with empty caches": [sum(times[name][0] for name in names) for times in cold],
        "from its own cache": [sum(column) for column in zip(*(medians(name, 0) for name in names), strict=True)],
    }
    rows = ([start, *(figure(ms, 0) for ms in row)] for start, row in totals.items())
    print_table(["All first calls of a new process", *(f"{side}, ms" for side in SIDES)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=list(CASES))
    parser.add_argument("--budget", type=float, default=10, help="seconds of tuning for each function")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--cold", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = options.only or list(CASES)
    if options.side:
        print(json.dumps(serve(options.side, names, options.folder, options.cold)))
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(names, options.budget, options.rounds, Path(folder))


if __name__ == "__main__":
    main()
