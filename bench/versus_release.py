#!/usr/bin/env python3
"""Two builds of fusion-cache side by side: steady times, starts and the cost of a hit.

The old one warms and exports a cache. The new one runs from that too, unless it is given its own, or warms one from
the old one's tunings. They then take turns, each run a new process with an empty driver cache, in which a miss or a
compile is a failure. Small cases get the same inputs on both sides, and their outputs must agree.
A ratio is new over old, so one above 1 is a loss.
"""

import argparse
import json
import shutil
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from agreement import require_agreement
from cases import Case, load_outputs, save_inputs
from clocks import LAUNCHES, in_turns, medians_in_turns
from programs import POCL_LOG, ROOT, call, driver_cache, each, execute, pocl_compiled
from report import print_table

TWENTY = ROOT / "bench/twenty.fuse"


@dataclass(frozen=True)
class Build:
    program: Path
    shipped: Path

    def warm(self, *words: object, start_from: Path | None = None) -> None:
        """Fills `shipped`."""
        cache = ["--cache", self.shipped.with_suffix(".warm.db")]
        if start_from:
            call(self.program, "import", start_from, "--no-binaries", *cache)
        call(self.program, "warm", *words, *cache)
        call(self.program, "export", self.shipped, *cache)

    def run(self, *words: object, is_timed: bool = True) -> Any:
        """As on a user's machine, at the first start. PoCL's log takes time, so only untimed runs consult it."""
        with tempfile.TemporaryDirectory() as scratch:
            caches = ["--shipped", self.shipped, "--cache", f"{scratch}/user.db", "--on-miss", "fail"]
            variables = driver_cache(Path(scratch) / "driver") | ({} if is_timed else POCL_LOG)
            done = execute(self.program, "run", *words, *caches, "--json", env=variables)
        run = json.loads(done.stdout)
        if run["stats"]["compiles"] or pocl_compiled(done.stderr):
            raise SystemExit(f"{self.program} compiled for {' '.join(map(str, words))}")
        return run

    def ready_ms(self, file: Path) -> float:
        return float(self.run(file, "--repeat", 1)["stats"]["ready_ms"])

    def overhead(self) -> Any:
        return call(self.program.with_name("fusion-cache-bench"), "overhead")


def prepare_builds(options: argparse.Namespace, chosen: Sequence[object], folder: Path) -> list[Build]:
    folder.mkdir()
    old = Build(options.old, folder / "old.db")
    if options.cache:
        shutil.copyfile(options.cache, old.shipped)
    else:
        old.warm(*chosen, *(["--budget", options.old_budget] if options.old_budget else ["--no-tune"]))
    if options.new_cache:
        return [old, Build(options.new, options.new_cache)]
    if not options.budget and not options.no_tune:
        return [old, replace(old, program=options.new)]
    new = Build(options.new, folder / "new.db")
    new.warm(*chosen, *(["--budget", options.budget] if options.budget else ["--no-tune"]), start_from=old.shipped)
    return [old, new]


def list_cases(builds: list[Build], options: argparse.Namespace, chosen: Sequence[object]) -> list[tuple[Case, int]]:
    """With their bytes. Both builds run them all, so that a miss shows before any time is spent on timing."""
    files = {one["name"]: file for file in options.files for one in call(options.old, "id", file)["fusions"]}
    old, _ = (build.run(*chosen, "--repeat", 1, is_timed=False) for build in builds)
    print(f"On {old['device']}:\n")
    return [(Case(files[one["name"]], one["name"], one["sizes"]), one["bytes"]) for one in old["results"]]


def compare_outputs(builds: list[Build], case: Case) -> float:
    generator = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        given = save_inputs({wanted.name: wanted.random(generator) for wanted in case.inputs()}, Path(scratch))
        words = [*case.selection(), *given, "--output-dir", f"{scratch}/out", "--repeat", 1]
        old, new = (load_outputs(build.run(*words, is_timed=False)["results"][0]) for build in builds)
    # Each side may be off by the tolerance.
    return require_agreement(str(case), [new[name] for name in old], old.values(), 2 * case.tolerance())


def side_by_side(old: float, new: float, decimals: int = 1) -> list[str]:
    return [f"{old:.{decimals}f}", f"{new:.{decimals}f}", f"{new / old:.3f}" if old > 0 else "-"]


def case_rows(builds: list[Build], options: argparse.Namespace, chosen: Sequence[object]) -> Iterator[list[str]]:
    sized = list_cases(builds, options, chosen)
    small = [case for case, size in sized if size <= 1e6 * options.compare_mb]
    if not small:
        raise SystemExit("no case is small enough to have its outputs compared; raise --compare-mb")
    cases = [case for case, _ in sized]
    groups = [(cases, chosen)] if options.together else [([case], case.selection()) for case in cases]
    return _timed_rows(builds, groups, small, options.rounds)


def _timed_rows(
    builds: list[Build], groups: Sequence[tuple[list[Case], Sequence[object]]], small: list[Case], rounds: int
) -> Iterator[list[str]]:
    """The cases of a group share a process, and so have one start time."""
    steady_ratios, start_ratios = [], []
    for cases, words in groups:
        sides = in_turns(rounds, [partial(build.run, *words, "--repeat", LAUNCHES) for build in builds])
        start = [statistics.median(run["stats"]["ready_ms"] for run in runs) for runs in sides]
        start_ratios.append(start[1] / start[0])
        for number, case in enumerate(cases):
            old, new = (statistics.median(run["results"][number]["time_us"] for run in runs) for runs in sides)
            steady_ratios.append(new / old)
            own_start = side_by_side(start[0], start[1]) if len(cases) == 1 else ["-"] * 3
            difference = f"{compare_outputs(builds, case):.0e}" if case in small else "not compared"
            yield [str(case), *side_by_side(old, new), *own_start, difference]
        if len(cases) > 1:
            yield ["all in one process", *["-"] * 3, *side_by_side(start[0], start[1]), "-"]
    means = [f"{statistics.geometric_mean(ratios):.3f}" for ratios in (steady_ratios, start_ratios)]
    yield ["geometric mean", "", "", means[0], "", "", means[1], ""]


def host_rows(options: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    untuned: dict[str, object] = dict.fromkeys(["cache", "new_cache", "old_budget", "budget"])
    untuned["no_tune"] = options.no_tune or bool(options.budget or options.new_cache)
    builds = prepare_builds(argparse.Namespace(**vars(options) | untuned), [TWENTY], folder)
    for build in builds:
        build.run(TWENTY, "--repeat", 1, is_timed=False)
    old, new = medians_in_turns(options.start_rounds, [partial(build.ready_ms, TWENTY) for build in builds])
    yield ["start of twenty kernels, ms", *side_by_side(old, new, 2)]
    sides = in_turns(options.rounds, [build.overhead for build in builds])
    for name, key in (("a launch by hand", "by_hand_ns"), ("a hit", "cached_ns"), ("what a hit adds", "added_ns")):
        old, new = (statistics.median(run[key] for run in runs) for runs in sides)
        yield [f"{name}, ns", *side_by_side(old, new, 0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help=".fuse files, whose fusions have different names")
    for side in ("--old", "--new"):
        parser.add_argument(side, type=lambda text: Path(text).absolute(), required=True, metavar="FUSION_CACHE")
    old = parser.add_mutually_exclusive_group()
    old.add_argument("--cache", type=Path, help="one that the old build exported")
    old.add_argument("--old-budget", default="30s", help="for the old build to warm one; empty for no tuning")
    new = parser.add_mutually_exclusive_group()
    new.add_argument("--new-cache", type=Path, help="one that the new build exported")
    new.add_argument("--no-tune", action="store_true", help="the new build compiles its own cache")
    new.add_argument("--budget", help="the new build tunes its own cache")
    parser.add_argument("--only", action="append", default=[], metavar="NAME")
    parser.add_argument("--dim", action="append", default=[], metavar="D=N")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--start-rounds", type=int, default=21, help="for twenty.fuse")
    parser.add_argument("--together", action="store_true", help="all cases in one process: faster, with one start time")
    parser.add_argument("--compare-mb", type=float, default=32, help="compare the outputs of cases up to this size")
    options = parser.parse_args()
    chosen = [*options.files, *each("--only", options.only), *each("--dim", options.dim)]
    with tempfile.TemporaryDirectory() as scratch:
        builds = prepare_builds(options, chosen, Path(scratch) / "cases")
        headings = ["case", "steady, old, us", "new, us", "ratio", "start, old, ms", "new, ms", "ratio", "difference"]
        print_table(headings, case_rows(builds, options, chosen))
        print_table(["on the host", "old", "new", "ratio"], host_rows(options, Path(scratch) / "twenty"))


if __name__ == "__main__":
    main()
