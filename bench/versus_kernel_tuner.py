#!/usr/bin/env python3
"""The wall time to come within 5% of the best on examples/blur, beside three strategies of Kernel Tuner.

Each search is a new process with an empty driver cache. What it tried is judged by one table, in which every
configuration that came near the top in any search is timed again, interleaved. Needs kernel_tuner and PyOpenCL.
"""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, call, driver_cache, print_table

T1 = ROOT / "examples/blur/blur.json"
SIZE = 1024
STRATEGIES = ["genetic_algorithm", "bayes_opt", "pso"]
Config = tuple[tuple[str, int], ...]
Trace = list[tuple[float, Config, float]]  # seconds since the start, what was tried, and its time


def config_of(values: dict[str, Any]) -> Config:
    return tuple(sorted((name, int(values[name])) for name in space()))


def space() -> dict[str, list[int]]:
    parameters = json.loads(T1.read_text())["ConfigurationSpace"]["TuningParameters"]
    return {parameter["Name"]: sorted(eval(parameter["Values"])) for parameter in parameters}


def arrays() -> list[Any]:
    image = np.random.default_rng(0).random((SIZE + 4) ** 2, np.float32)
    return [image, np.zeros(SIZE * SIZE, np.float32), np.int32(SIZE)]


def run_kernel_tuner(strategy: str, seed: int, seconds: float, log: Path) -> None:
    import kernel_tuner

    random.seed(seed)
    np.random.seed(seed)
    conditions = json.loads(T1.read_text())["ConfigurationSpace"]["Conditions"]
    kernel_tuner.tune_kernel(
        "blur",
        T1.with_suffix(".cl").read_text(),
        (SIZE, SIZE),
        arrays(),
        space(),
        restrictions=[condition["Expression"] for condition in conditions],
        grid_div_x=["block_size_x", "WIDTH"],
        grid_div_y=["block_size_y", "ROWS"],
        lang="OpenCL",
        strategy=strategy,
        strategy_options={"time_limit": seconds, "max_fevals": 1000},
        cache=str(log),
        quiet=True,
    )


def trace_theirs(folder: Path, strategy: str, seed: int, seconds: float) -> Trace:
    log = folder / "log.json"
    start = time.time()
    command = [sys.executable, __file__, "--child", strategy, str(seed), str(seconds), str(log)]
    subprocess.run(command, env=os.environ | driver_cache(folder), check=True, capture_output=True)
    trials = [trial for trial in json.loads(log.read_text())["cache"].values() if isinstance(trial["time"], float)]
    return [(seconds_of(t) - start, config_of(t), t["time"]) for t in trials]


def trace_ours(folder: Path, seed: int, seconds: float) -> Trace:
    """The search is seeded by the kernel's ID, which a comment changes."""
    (folder / "blur.cl").write_text(f"// {seed}\n{T1.with_suffix('.cl').read_text()}")
    (folder / T1.name).write_text(T1.read_text())
    cache = ["--cache", folder / "blur.db"]
    start = time.time()
    call("fusion-cache", "warm", folder / T1.name, "--budget", f"{seconds}s", *cache, env=driver_cache(folder))
    call("fusion-cache", "export", folder / "out.t4.json", *cache)
    trials = [trial for trial in json.loads((folder / "out.t4.json").read_text())["results"] if trial["correctness"]]
    return [(seconds_of(t) - start, config_of(t["configuration"]), t["measurements"][0]["value"]) for t in trials]


def seconds_of(trial: dict[str, Any]) -> float:
    return datetime.fromisoformat(trial["timestamp"]).timestamp()


def time_again(configs: set[Config]) -> dict[Config, float]:
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    *buffers, size = arrays()
    arguments = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=buffer) for buffer in buffers]
    source = T1.with_suffix(".cl").read_text()
    kernels = {c: cl.Program(context, source).build([f"-D{n}={v}" for n, v in c]).blur for c in configs}

    def sample(config: Config) -> float:
        values = dict(config)
        grid, group = (
            (SIZE // values["WIDTH"], SIZE // values["ROWS"]),
            (values["block_size_x"], values["block_size_y"]),
        )
        event = kernels[config](queue, grid, group, *arguments, size)
        event.wait()
        return float(event.profile.end - event.profile.start)

    rounds = [{config: sample(config) for config in configs} for _ in range(101)]
    return {config: statistics.median(times[config] for times in rounds) for config in configs}


def contenders(traces: list[Trace]) -> Iterator[Config]:
    best = statistics.median(min(ms for _, _, ms in trace) for trace in traces)
    return (config for trace in traces for _, config, ms in trace if ms < 1.25 * best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=40, help="for each search")
    parser.add_argument("--child", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        strategy, seed, seconds, log = options.child
        return run_kernel_tuner(strategy, int(seed), float(seconds), Path(log))

    traces: dict[str, list[Trace]] = {name: [] for name in ["fusion-cache", *STRATEGIES]}
    for seed in range(options.seeds):
        for name, found in traces.items():
            with tempfile.TemporaryDirectory() as scratch:
                run = (seed, options.seconds)
                found.append(
                    trace_theirs(Path(scratch), name, *run) if name in STRATEGIES else trace_ours(Path(scratch), *run)
                )
    table = time_again(set(contenders([trace for found in traces.values() for trace in found])))
    good = {config for config, ns in table.items() if ns <= 1.05 * min(table.values())}
    rows = []
    for name, found in traces.items():
        waits = [min((at for at, config, _ in trace if config in good), default=math.inf) for trace in found]
        trials = statistics.median(map(len, found))
        rows.append([name, f"{statistics.median(waits):.1f}", ", ".join(f"{s:.1f}" for s in waits), f"{trials:.0f}"])
    print_table(["tuner", "median, s", "each seed, s", f"trials in {options.seconds:.0f} s"], rows)
    print(f"{len(good)} of the {len(table)} configurations that were timed again are within 5% of the best.")


if __name__ == "__main__":
    main()
