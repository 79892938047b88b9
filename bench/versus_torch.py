#!/usr/bin/env python3
"""The workloads on an NVIDIA GPU beside the best of PyTorch, with cuBLAS and CLBlast for products.

Both sides get the same inputs, and are timed on the device after 256 MB of writes have emptied its L2 cache, less their
own time for an empty kernel. PyTorch's time is that of its fastest form, replayed from a CUDA graph: eager or compiled,
as written or with its own functions. Every output is compared with the file's text in f64.
"""

import argparse
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import torch
import torch_fusions
from agreement import Mismatch, error_of, require_agreement
from cases import Case, load_outputs, save_inputs
from clocks import LAUNCHES, empty_kernel_us
from programs import ROOT, call, each
from report import figure, print_table
from torch_clock import TUNED, empty_graph_us, graph_us, time_candidates_under

DEFAULT_FILES = sorted((ROOT / "workloads").glob("*.fuse"))
LARGE_BYTES = 32e6
SHORTEST_US = 1.0  # under this, what is left after the empty kernel's time is mostly noise
LOOSEST_TOLERANCE = 0.25


@dataclass(frozen=True)
class Survey:
    """What `fusion-cache` alone tells of a case, on its own random data."""

    case: Case
    bytes: int
    untuned_share: float
    clblast_us: float | None


@dataclass(frozen=True)
class Times:
    ours_us: float
    torch_us: float
    torch_form: str
    error: float
    tolerance: float


class Contest:
    """A case with its inputs, and with PyTorch's forms compiled and tuned. It stays in the worker that made it."""

    def __init__(self, case: Case, folder: Path, lock: AbstractContextManager[Any]) -> None:
        self.case, self.folder = case, folder
        torch.manual_seed(0)
        tensors = {wanted.name: torch_fusions.random_tensor(wanted) for wanted in case.inputs()}
        arrays = {name: (x.float() if x.dtype == torch.bfloat16 else x).cpu().numpy() for name, x in tensors.items()}
        self.given = save_inputs(arrays, folder)
        self.inputs = list(tensors.values())
        with lock:  # an attention in f64 takes a quarter of the device's memory
            self.exact = torch_fusions.exact_outputs(case, self.inputs)
            torch.cuda.empty_cache()
        self.forms = torch_fusions.forms_of(case, self.inputs, TUNED)
        self.tolerance = self._tolerance()
        for form in self.forms.values():
            form(*self.inputs)

    def _tolerance(self) -> float:
        """The type's own, or twice what eager PyTorch loses on the same text, where a fusion magnifies roundings."""
        eager = self.forms[torch_fusions.AS_WRITTEN](*self.inputs)
        return min(max(self.case.tolerance(), 2 * max(map(error_of, eager, self.exact))), LOOSEST_TOLERANCE)

    def _check(self, who: str, outputs: list[torch.Tensor]) -> float:
        return require_agreement(f"{self.case}, {who}", outputs, self.exact, self.tolerance)

    def measure(self, cache: Path) -> Times:
        words = [*self.case.selection(), *self.given, "--output-dir", self.folder / "out", "--repeat", LAUNCHES]
        (ours,) = call("fusion-cache", "run", *words, "--cache", cache, "--on-miss", "fail")["results"]
        arrays = load_outputs(ours)
        shutil.rmtree(self.folder)
        error = self._check("ours", [torch.from_numpy(arrays[name]).cuda() for name in self.case.output_names()])
        times = {}
        for name, form in self.forms.items():
            times[name], outputs = graph_us(partial(form, *self.inputs))
            self._check(f"PyTorch's {name}", outputs)
        best = min(times, key=times.__getitem__)
        return Times(ours["time_us"], times[best], best, error, self.tolerance)


# Of this worker.
_contests: dict[int, Contest] = {}
_lock: AbstractContextManager[Any] = nullcontext()


def start_worker(lock: AbstractContextManager[Any]) -> None:
    global _lock
    _lock = lock
    warnings.filterwarnings("ignore", module="torch|torch_fusions")  # about TF32, and back ends that do not apply
    # All forms go through one wrapper, so each counts as a recompile of it.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 10_000
    torch._inductor.config.compile_threads = 1  # the workers fill the cores
    time_candidates_under(lock)


def prepare(number: int, case: Case, scratch: Path) -> None:
    _contests[number] = Contest(case, scratch / str(number), _lock)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def measure(number: int, cache: Path) -> Times:
    try:
        return _contests.pop(number).measure(cache)
    finally:
        torch.cuda.empty_cache()


class Workers:
    """Processes that compile side by side, and then measure one at a time, on an idle machine."""

    def __init__(self, count: int, stack: ExitStack) -> None:
        context = multiprocessing.get_context("spawn")
        self._lock = context.Lock()
        self._count = count
        self._idle: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()
        self._prepared: dict[int, tuple[ProcessPoolExecutor, Future[None]]] = {}
        for _ in range(count):
            self._idle.put(stack.enter_context(ProcessPoolExecutor(1, context, start_worker, (self._lock,))))

    def prepare(self, cases: list[Case], scratch: Path) -> None:
        def hand_out(number: int) -> None:
            worker = self._idle.get()
            try:
                self._prepared[number] = worker, worker.submit(prepare, number, cases[number], scratch)
                wait([self._prepared[number][1]])
            finally:
                self._idle.put(worker)

        # Products and reductions come last in the files, and take longest to tune.
        with ThreadPoolExecutor(self._count) as threads:
            list(threads.map(hand_out, reversed(range(len(cases)))))

    def measure(self, number: int, cache: Path) -> Times:
        """Also raises what went wrong in preparing the case."""
        worker, preparation = self._prepared[number]
        preparation.result()
        return worker.submit(measure, number, cache).result()


def names_in(file: Path) -> list[str]:
    return [fusion["name"] for fusion in call("fusion-cache", "id", file)["fusions"]]


def survey(file: Path, chosen: set[str], cache: Path, scratch: Path, empty_us: float) -> Iterator[Survey]:
    in_file = names_in(file)
    if not (names := [name for name in in_file if name in chosen]):
        return
    run = ["fusion-cache", "run", file, *each("--only", names), "--repeat", LAUNCHES, "--on-miss", "fail", "--cache"]
    call("fusion-cache", "warm", file, *each("--only", names), "--no-tune", "--cache", scratch / "untuned.db")
    tuned, untuned = (call(*run, which)["results"] for which in (cache, scratch / "untuned.db"))
    # This checks CLBlast's results itself, and takes whole files only.
    clblast = call("fusion-cache-bench", "clblast", file, "--cache", cache) if names == in_file else {}
    for best, default in zip(tuned, untuned, strict=True):
        case = Case(file, best["name"], best["sizes"])
        share = max(best["time_us"] - empty_us, SHORTEST_US) / max(default["time_us"] - empty_us, SHORTEST_US)
        yield Survey(case, best["bytes"], share, clblast[str(case)] - empty_us if str(case) in clblast else None)


class Report:
    def __init__(self, our_empty_us: float) -> None:
        self.our_empty_us, self.torch_empty_us = our_empty_us, empty_graph_us()
        source, target = torch.rand(2, 1 << 28, device="cuda")
        # In a graph, copy_ becomes a transfer, which may be slower than a kernel.
        copies = [partial(target.copy_, source), partial(torch.neg, source, out=target)]
        self.copy_bytes_per_us = 2 * source.nbytes / min(map(self._net_us, copies))
        self.failures: list[str] = []

    def _net_us(self, work: torch_fusions.Form) -> float:
        return graph_us(work)[0] - self.torch_empty_us

    def print_machine(self) -> None:
        copy = f"A copy moves {self.copy_bytes_per_us / 1e3:.0f} GB/s."
        empty = f"An empty kernel takes {self.our_empty_us:.1f} us for us and {self.torch_empty_us:.1f} for PyTorch."
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. {copy} {empty}")
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            a, b = torch.empty(2, 4096, 4096, dtype=dtype, device="cuda").uniform_(-2, 2)
            print(f"cuBLAS, bare 4096^3 in {dtype}: {self._net_us(partial(torch.mm, a, b)):.1f} us")
        print()

    def print_file(self, file: Path, surveys: dict[int, Survey], workers: Workers, cache: Path) -> None:
        has_clblast = any(known.clblast_us for known in surveys.values())
        gains, untuned = [], []

        def rows() -> Iterator[list[str]]:
            for number, known in surveys.items():
                try:
                    times = workers.measure(number, cache)
                except (Exception, SystemExit) as error:  # the other cases have taken minutes to compile
                    traceback.print_exc()
                    self.failures.append(str(known.case))
                    yield [str(known.case), "WRONG" if isinstance(error, Mismatch) else "FAILED"]
                    continue
                ours, theirs = times.ours_us - self.our_empty_us, times.torch_us - self.torch_empty_us
                if known.bytes >= LARGE_BYTES:
                    gains.append(theirs / ours)
                    untuned.append(known.untuned_share)
                yield [
                    str(known.case),
                    f"{known.bytes / 1e6:.0f}",
                    f"{ours:.1f}",
                    f"{theirs:.1f}",
                    times.torch_form,
                    figure(theirs / ours if min(ours, theirs) >= SHORTEST_US else None),
                    figure(known.bytes / ours / self.copy_bytes_per_us if ours >= SHORTEST_US else None),
                    figure(known.untuned_share if ours >= SHORTEST_US else None),
                    f"{times.error:.0e} of {times.tolerance:.0e}",
                    *([figure(known.clblast_us, 0)] if has_clblast else []),
                ]

        headings = [file.name, "MB", "ours, us", "PyTorch, us", "its best form", "speed-up", "share of a copy"]
        print_table([*headings, "untuned share", "our error", *(["CLBlast, us"] if has_clblast else [])], rows())
        if gains:
            summary = f"geometric mean {statistics.geometric_mean(gains):.2f}, least {min(gains):.2f}"
            print(f"32 MB or more: {summary}, untuned {statistics.geometric_mean(untuned):.2f}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=DEFAULT_FILES)
    parser.add_argument("--cache", type=Path, required=True, help="must cover the files, unless there is a --budget")
    parser.add_argument("--budget", help="warm the cache first, for this long")
    parser.add_argument("--only", action="append", default=[], help="just this fusion")
    parser.add_argument("--skip", action="append", default=[], help="not this fusion")
    parser.add_argument("--workers", type=int, default=min(os.cpu_count() or 1, 16), help="that compile for PyTorch")
    options = parser.parse_args()
    names = {name for file in options.files for name in names_in(file)}
    if unknown := {*options.only, *options.skip} - names:
        parser.error(f"there is no fusion {', '.join(sorted(unknown))}")
    chosen = set(options.only or names) - set(options.skip)
    if options.budget:
        selection = [*options.files, *each("--only", sorted(chosen))]
        call("fusion-cache", "warm", *selection, "--cache", options.cache, "--budget", options.budget)

    began = time.perf_counter()

    def progress(text: str) -> None:
        print(f"{time.perf_counter() - began:.0f} s: {text}", file=sys.stderr, flush=True)

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        empty_us = empty_kernel_us(scratch)
        surveys = [one for file in options.files for one in survey(file, chosen, options.cache, scratch, empty_us)]
        progress(f"compiling {len(surveys)} cases for PyTorch")
        workers = Workers(min(options.workers, len(surveys)), stack)
        workers.prepare([known.case for known in surveys], scratch)
        progress("measuring")
        report = Report(empty_us)
        report.print_machine()
        for file in options.files:
            if of_file := {number: known for number, known in enumerate(surveys) if known.case.file == file}:
                report.print_file(file, of_file, workers, options.cache)
        progress("done")
    if report.failures:
        raise SystemExit(f"These failed: {'; '.join(report.failures)}")


if __name__ == "__main__":
    main()
