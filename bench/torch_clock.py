"""Timing PyTorch on the device as `fusion-cache run` times itself, and letting it tune undisturbed."""

import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from clocks import LAUNCHES

FLUSH_BYTES = 256 << 20
TUNED = {"coordinate_descent_tuning": True}  # options of torch.compile


def graph_us(work: Callable[[], Any], launches: int = LAUNCHES) -> tuple[float, Any]:
    """The median time of a CUDA graph's replay, each after writes have emptied the L2 cache, and the graph's result."""
    for _ in range(3):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    filler = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(launches):
        filler.zero_()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    return statistics.median(times), result


def empty_graph_us() -> float:
    """What `graph_us` gives for a kernel that stores one number."""
    number = torch.empty(1, dtype=torch.int64, device="cuda")
    return graph_us(lambda: number.fill_(1), 5 * LAUNCHES)[0]


def time_candidates_under(lock: AbstractContextManager[Any]) -> None:
    """Processes that compile side by side would otherwise spoil each other's timings, and choose slower kernels."""
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    bench = CachingAutotuner.bench

    def bench_alone(*arguments: Any, **options: Any) -> Any:
        with lock:
            return bench(*arguments, **options)

    CachingAutotuner.bench = bench_alone
