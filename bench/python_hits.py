"""What a hit costs the host from Python, beside `fusion-cache-bench overhead`. It needs fusion_cache and pyopencl."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from clocks import medians_in_turns
from programs import call
from report import figure, print_table

import fusion_cache as fc

ROUNDS = 200
LAUNCHES_IN_ROUND = 100


def host_us(cache: fc.Cache, launch: Callable[[], object]) -> float:
    """As in C++, a CPU's kernels wait until a round has been enqueued, so that they take no core from it."""
    samples = []
    for _ in range(ROUNDS):
        gate = cl.UserEvent(cache.queue.context)
        if cache.queue.device.type & cl.device_type.CPU:
            cl.enqueue_barrier(cache.queue, wait_for=[gate])
        began = time.perf_counter()
        for _ in range(LAUNCHES_IN_ROUND):
            launch()
        samples.append(1e6 * (time.perf_counter() - began) / LAUNCHES_IN_ROUND)
        gate.set_status(cl.command_execution_status.COMPLETE)
        cache.finish()
    return statistics.median(samples)


def main() -> None:
    cache = fc.Cache("")

    @fc.fuse(cache=cache)
    def fused(x: Any, b: Any, gain: float) -> Any:
        return fc.ops.relu(x + b) * gain

    (fusion,) = fc.parse_fusions("def f(x: f32[T, 64], b: f32[64], gain: f32 = 2): return relu(x + b) * gain")
    ours = [cache.array(np.ones(shape, np.float32)) for shape in [(16, 64), (64,), (16, 64)]]
    theirs = [array.to_pyopencl() for array in ours]
    launches: dict[str, Callable[[], Any]] = {
        "a fused function, on our arrays": partial(fused, *ours[:2], 2.0),
        "`Cache.launch`, on our arrays": partial(cache.launch, fusion, ours[:2], ours[2:]),
        "a fused function, on PyOpenCL's arrays": partial(fused, *theirs[:2], 2.0),
        "`Cache.launch`, on PyOpenCL's arrays": partial(cache.launch, fusion, theirs[:2], theirs[2:]),
    }
    results = [launch() for launch in launches.values()]
    if not all((result == 4).all() for result in (results[0].numpy(), results[2].get(), ours[2].numpy())):
        raise SystemExit("a result is wrong")

    def from_cpp() -> float:
        return float(call("fusion-cache-bench", "overhead")["cached_ns"]) / 1e3

    cpp, *times = medians_in_turns(5, [from_cpp, *(partial(host_us, cache, launch) for launch in launches.values())])
    rows = [[name, figure(us), figure(us - cpp)] for name, us in zip(launches, times, strict=True)]
    print_table([f"A hit on {cache.device}", "us", "more than C++"], [["C++", figure(cpp), "-"], *rows])


if __name__ == "__main__":
    main()
