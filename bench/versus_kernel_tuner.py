#!/usr/bin/env python3
"""The wall time until a tuner's choice is within 5% of the best, on real kernels, beside Kernel Tuner's strategies.

Each search is a new process with an empty driver cache. Our clock starts with the process, and Kernel Tuner's after
Python's imports and the making of its data. We check every candidate's results, and it is not asked to. At any moment a
tuner's choice is the fastest so far by its own timings. Choices are judged by one table, in which they and all that
came near the top are checked against NumPy and timed again, interleaved. Needs kernel_tuner and PyOpenCL.
"""

import argparse
import json
import math
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from agreement import TOLERANCE, require_agreement
from programs import call, driver_cache, execute
from replay_t4 import read_t4
from report import print_table
from tunables import TUNABLES, Tunable

STRATEGIES = ["genetic_algorithm", "bayes_opt", "pso"]
NEAR = 1.05
MOST_TIMED_AGAIN = 25  # besides the choices
Config = tuple[tuple[str, int], ...]
Trace = list[tuple[float, Config, float]]  # seconds since the start, what was tried, and its time


def config_of(kernel: Tunable, values: dict[str, Any]) -> Config:
    return tuple((name, int(values[name])) for name in kernel.space)


def run_kernel_tuner(kernel: Tunable, strategy: str, seed: int, seconds: float, log: Path) -> None:
    """Prints when it began."""
    import kernel_tuner
    import pyopencl  # noqa: F401

    random.seed(seed)
    np.random.seed(seed)
    print(time.time(), flush=True)
    kernel_tuner.tune_kernel(
        kernel.name,
        kernel.source,
        kernel.problem,
        kernel.arguments,
        {name: sorted(values) for name, values in kernel.space.items()},
        restrictions=kernel.conditions,
        block_size_names=kernel.group,
        **{f"grid_div_{axis}": names for axis, names in zip("xy", kernel.tile, strict=False)},
        lang="OpenCL",
        strategy=strategy,
        strategy_options={"time_limit": seconds, "max_fevals": 1000},
        cache=str(log),
        quiet=True,
    )


def trace_theirs(kernel: Tunable, folder: Path, child: list[object]) -> Trace:
    log = folder / "log.json"
    done = execute(sys.executable, __file__, *child, log, env=driver_cache(folder))
    start = float(done.stdout.split()[0])
    if log.read_text().endswith("{"):  # it leaves its cache open where it had time for no trial
        return []
    trials = [trial for trial in json.loads(log.read_text())["cache"].values() if isinstance(trial["time"], float)]
    return [(seconds_of(t) - start, config_of(kernel, t), t["time"]) for t in trials]


def trace_ours(kernel: Tunable, folder: Path, seed: int, seconds: float) -> Trace:
    file = kernel.write_t1(folder, seed)
    cache = ["--cache", folder / "kernel.db"]
    start = time.time()
    call("fusion-cache", "warm", file, "--budget", f"{seconds}s", *cache, env=driver_cache(folder))
    call("fusion-cache", "export", folder / "out.t4.json", *cache)
    return [
        (seconds_of(t) - start, config_of(kernel, t["configuration"]), t["measurements"][0]["value"])
        for t in read_t4(folder / "out.t4.json")
        if t["correctness"]
    ]


def seconds_of(trial: dict[str, Any]) -> float:
    return datetime.fromisoformat(trial["timestamp"]).timestamp()


def choices(trace: Trace) -> Trace:
    """The trials that were the fastest so far when they ended, in order."""
    chosen: Trace = []
    for trial in sorted(trace):
        if not chosen or trial[2] < chosen[-1][2]:
            chosen.append(trial)
    return chosen


def settled_at(trace: Trace, slowdowns: dict[Config, float]) -> float:
    """From when on the choice was near the best. One that the tuner gave up for a worse one does not count."""
    since = math.inf
    for at, config, _ in choices(trace):
        since = min(since, at) if slowdowns.get(config, math.inf) <= NEAR else math.inf
    return since


def final_slowdown(trace: Trace, slowdowns: dict[Config, float]) -> float:
    return slowdowns[choices(trace)[-1][1]] if trace else math.inf


def time_again(kernel: Tunable, configs: set[Config]) -> dict[Config, float]:
    """Checks their results first."""
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    print(f"{kernel.name} on {context.devices[0].name}", flush=True)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    arguments = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=a) if a.ndim else a for a in kernel.arguments]
    built = {c: cl.Program(context, kernel.source).build([f"-D{n}={v}" for n, v in c]) for c in configs}
    entries = {config: cl.Kernel(program, kernel.name) for config, program in built.items()}

    def sample(config: Config) -> float:
        event = entries[config](queue, *kernel.geometry(dict(config)), *arguments)
        event.wait()
        return float(event.profile.end - event.profile.start)

    blank, exact = kernel.arguments[kernel.output], kernel.exact()
    result = np.empty_like(blank)
    for config in configs:
        cl.enqueue_copy(queue, arguments[kernel.output], blank)
        sample(config)
        cl.enqueue_copy(queue, result, arguments[kernel.output])
        require_agreement(str(dict(config)), [result], [exact], TOLERANCE["f32"])
    rounds = [{config: sample(config) for config in configs} for _ in range(31)]
    return {config: statistics.median(times[config] for times in rounds) for config in configs}


def contenders(traces: list[Trace]) -> Iterator[Config]:
    """Whatever might be near the best: the choices within reach of it, and the fastest of the other trials."""
    trials = sorted((trial for trace in traces for trial in trace), key=lambda trial: trial[2])
    yield from list(dict.fromkeys(config for _, config, _ in trials))[:MOST_TIMED_AGAIN]
    for trace in filter(None, traces):
        yield choices(trace)[-1][1]
        yield from (config for _, config, ms in choices(trace) if ms < 1.5 * trials[0][2])


def compare(name: str, seconds: float, options: argparse.Namespace) -> None:
    kernel = TUNABLES[name](options.size)
    traces: dict[str, list[Trace]] = {tuner: [] for tuner in ["fusion-cache", *STRATEGIES]}
    for seed in range(options.seeds):
        for tuner, found in traces.items():
            child = [f"{name}={seconds}", "--size", options.size, "--child", tuner, seed]
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                is_theirs = tuner in STRATEGIES
                trace = trace_theirs(kernel, folder, child) if is_theirs else trace_ours(kernel, folder, seed, seconds)
            # Each tuner overruns its time in its own way.
            found.append([trial for trial in trace if trial[0] <= seconds])
            steps = ", ".join(f"{ms * 1e3:.0f} us at {at:.1f} s" for at, _, ms in choices(found[-1])[-4:])
            print(f"{tuner}, seed {seed}: {steps}", file=sys.stderr, flush=True)
    table = time_again(kernel, set(contenders([trace for found in traces.values() for trace in found])))
    slowdowns = {config: ns / min(table.values()) for config, ns in table.items()}

    def row(tuner: str, found: list[Trace]) -> list[str]:
        waits = [settled_at(trace, slowdowns) for trace in found]
        texts = [f"{s:.1f}" if s < math.inf else f">{seconds:g}" for s in (statistics.median(waits), *waits)]
        last = statistics.median(final_slowdown(trace, slowdowns) for trace in found)
        return [tuner, texts[0], ", ".join(texts[1:]), f"{last:.2f}", f"{statistics.median(map(len, found)):.0f}"]

    headings = ["tuner", "median, s", "each seed, s", "last choice over best", "trials"]
    print_table(headings, (row(tuner, found) for tuner, found in traces.items()))
    near = sum(slowdown <= NEAR for slowdown in slowdowns.values())
    print(f"The best takes {min(table.values()) / 1e3:.0f} us. {near} of the {len(table)} timed again are near it.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="+", metavar="KERNEL=SECONDS", help=f"of {', '.join(TUNABLES)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--size", type=int, default=2048, choices=[256, 512, 1024, 2048, 4096], help="256 suits a CPU")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name, seconds in (word.split("=") for word in options.kernels):
        if options.child:
            strategy, seed, log = options.child
            return run_kernel_tuner(TUNABLES[name](options.size), strategy, int(seed), float(seconds), Path(log))
        compare(name, float(seconds), options)


if __name__ == "__main__":
    main()
