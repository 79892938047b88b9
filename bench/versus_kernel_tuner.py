#!/usr/bin/env python3
"""The wall time until a tuner's choice is within 5% of the best on examples/blur, beside Kernel Tuner's strategies.

Each search is a new process with an empty driver cache. Our clock starts with the process, and Kernel Tuner's after
Python's imports. At any moment a tuner's choice is the fastest so far by its own timings. Choices are judged by one
table, in which they and all that came near the top are checked against NumPy and timed again, interleaved.
Needs kernel_tuner and PyOpenCL.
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
from programs import ROOT, call, driver_cache, execute
from report import print_table

T1 = ROOT / "examples/blur/blur.json"
SIZE = 1024
STRATEGIES = ["genetic_algorithm", "bayes_opt", "pso"]
NEAR = 1.05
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
    """Prints when it began."""
    import kernel_tuner
    import pyopencl  # noqa: F401

    random.seed(seed)
    np.random.seed(seed)
    conditions = json.loads(T1.read_text())["ConfigurationSpace"]["Conditions"]
    print(time.time(), flush=True)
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
    done = execute(sys.executable, __file__, "--child", strategy, seed, seconds, log, env=driver_cache(folder))
    start = float(done.stdout.split()[0])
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
        since = min(since, at) if slowdowns[config] <= NEAR else math.inf
    return since


def slowdown_at(seconds: float, trace: Trace, slowdowns: dict[Config, float]) -> float:
    chosen = [config for at, config, _ in choices(trace) if at <= seconds]
    return slowdowns[chosen[-1]] if chosen else math.inf


def exact_blur(image: Any) -> Any:
    image = image.reshape(SIZE + 4, SIZE + 4).astype(np.float64)
    return np.lib.stride_tricks.sliding_window_view(image, (5, 5)).mean((2, 3)).reshape(-1)


def time_again(configs: set[Config]) -> dict[Config, float]:
    """Checks their results first."""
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

    image, blank = buffers
    exact, blurred = exact_blur(image), np.empty_like(blank)
    for config in configs:
        cl.enqueue_copy(queue, arguments[1], blank)
        sample(config)
        cl.enqueue_copy(queue, blurred, arguments[1])
        require_agreement(str(dict(config)), [blurred], [exact], TOLERANCE["f32"])
    rounds = [{config: sample(config) for config in configs} for _ in range(101)]
    return {config: statistics.median(times[config] for times in rounds) for config in configs}


def contenders(traces: list[Trace]) -> Iterator[Config]:
    """Every choice, and whatever else might be the best."""
    best = statistics.median(min(ms for _, _, ms in trace) for trace in traces if trace)
    for trace in traces:
        yield from (config for _, config, _ in choices(trace))
        yield from (config for _, config, ms in trace if ms < 1.25 * best)


def search(name: str, seed: int, seconds: float) -> Trace:
    """Without what ended too late, since each tuner overruns its time in its own way."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        trace = trace_theirs(folder, name, seed, seconds) if name in STRATEGIES else trace_ours(folder, seed, seconds)
    return [trial for trial in trace if trial[0] <= seconds]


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
            found.append(search(name, seed, options.seconds))
    table = time_again(set(contenders([trace for found in traces.values() for trace in found])))
    slowdowns = {config: ns / min(table.values()) for config, ns in table.items()}
    moments = [share * options.seconds for share in (0.25, 0.5, 1)]

    def row(name: str, found: list[Trace]) -> list[str]:
        waits = [settled_at(trace, slowdowns) for trace in found]
        texts = [f"{s:.1f}" if s < math.inf else "never" for s in (statistics.median(waits), *waits)]
        chosen = [statistics.median(slowdown_at(at, trace, slowdowns) for trace in found) for at in moments]
        trials = statistics.median(map(len, found))
        return [name, texts[0], ", ".join(texts[1:]), *(f"{x:.2f}" for x in chosen), f"{trials:.0f}"]

    headings = ["tuner", "median, s", "each seed, s", *(f"choice over best at {at:g} s" for at in moments), "trials"]
    print_table(headings, (row(name, found) for name, found in traces.items()))
    near = sum(slowdown <= NEAR for slowdown in slowdowns.values())
    print(f"{near} of the {len(table)} configurations that were timed again are within 5% of the best.")


if __name__ == "__main__":
    main()
