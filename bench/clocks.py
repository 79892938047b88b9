"""Ways to time, each of which means the same for us and for a peer."""

import statistics
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from programs import call

LAUNCHES = 41  # behind each median
Sample = TypeVar("Sample")


def wall_us(work: Callable[[], object]) -> float:
    """Like `wall_us` of `fusion-cache run`: the median from the call until it is done. `work` must wait for that."""
    return 1e6 * statistics.median(timeit.repeat(work, number=1, repeat=LAUNCHES))


def in_turns(rounds: int, sides: Sequence[Callable[[], Sample]]) -> list[list[Sample]]:
    """Each side's samples. The order is reversed in every other round, so that a machine's drift favours no side."""
    samples: list[list[Sample]] = [[] for _ in sides]
    for number in range(rounds):
        for index in sorted(range(len(sides)), reverse=number % 2 == 1):
            samples[index].append(sides[index]())
    return samples


def medians_in_turns(rounds: int, sides: Sequence[Callable[[], float]]) -> list[float]:
    return [statistics.median(samples) for samples in in_turns(rounds, sides)]


def empty_kernel_us(scratch: Path) -> float:
    """What OpenCL's events give for a kernel that stores one number."""
    file = scratch / "empty.fuse"
    file.write_text("def empty(unused: f32[1]): return arange(1)\n")
    run = call("fusion-cache", "run", file, "--cache", scratch / "empty.db", "--repeat", 5 * LAUNCHES)
    return float(run["results"][0]["time_us"])


def first_result(*words: object, env: Mapping[str, str], program: str = "fusion-cache") -> tuple[float, Any]:
    """The ms from a model's file to its outputs' files, less creating the context, and what `run` said.

    That covers importing the model and uploading it, which `ready_ms` leaves out. `words` need an --output-dir.
    """
    began = time.time()
    run = call(program, "run", *words, "--repeat", 1, env=env)
    written = max(Path(file).stat().st_mtime for file in run["results"][0]["files"].values())
    return 1e3 * (written - began) - run["stats"]["context_ms"], run
