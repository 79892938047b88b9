#!/usr/bin/env python3
"""Time to the first results of twenty kernels: from source, and from a shipped cache. Each start is a new process."""

import argparse
import statistics
import tempfile
from pathlib import Path

from programs import ROOT, call, driver_cache
from report import print_table


def compare_starts(scratch: Path, rounds: int) -> None:
    fusions = ROOT / "bench/twenty.fuse"
    shipped = scratch / "shipped.db"
    call("fusion-cache", "warm", fusions, "--no-tune", "--cache", scratch / "ci.db", env=driver_cache(scratch / "ci"))
    call("fusion-cache", "export", shipped, "--cache", scratch / "ci.db")
    times: dict[str, list[float]] = {"source, empty driver cache": [], "source, warm driver cache": []}
    ours = []
    for number in range(rounds):
        for samples in times.values():
            plain = call("fusion-cache-bench", "plain-start", fusions, env=driver_cache(scratch / f"plain{number}"))
            samples.append(plain["ready_ms"])
        empty = driver_cache(scratch / f"shipped{number}")
        run = call("fusion-cache", "run", fusions, "--cache", shipped, "--on-miss", "fail", "--repeat", 1, env=empty)
        ours.append(run["stats"]["ready_ms"])
    times["shipped cache, empty driver cache"] = ours
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    rows = ([name, f"{ms:.1f}", f"{ms / statistics.median(ours):.1f}"] for name, ms in medians.items())
    print_table([f"start on {run['device']}", "ready, ms", "relative"], rows)


def compare_preloads(scratch: Path) -> None:
    """Each fusion is two programs: a dense variant and a strided one."""
    rows = []
    for stored in (50, 500):
        fusions, cache = scratch / f"{stored}.fuse", scratch / f"{stored}.db"
        fusions.write_text("".join(f"def f{i}(x: f32[4096]): return x * {i}.5\n" for i in range(stored)))
        call("fusion-cache", "warm", fusions, "--no-tune", "--cache", cache)
        for loaded in sorted({50, stored}):
            empty = driver_cache(scratch / f"{stored}-{loaded}")
            cost = call("fusion-cache-bench", "preload", fusions, "--cache", cache, "--count", loaded, env=empty)
            rows.append([str(2 * stored), str(cost["programs"]), f"{cost['ms']:.1f}", f"{cost['megabytes']:.1f}"])
    print_table(["kernels in the file", "preloaded", "ms", "MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--preload", action="store_true", help="also preload 100 and 1,000 kernels")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare_starts(Path(scratch), options.rounds)
        if options.preload:
            compare_preloads(Path(scratch))


if __name__ == "__main__":
    main()
