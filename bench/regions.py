#!/usr/bin/env python3
"""Plans for regions beside plans that were tuned for one size, at sizes that the regions were not tuned on."""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from agreement import TOLERANCE, require_agreement
from cases import load_outputs
from clocks import LAUNCHES, medians_in_turns
from programs import ROOT, call
from report import print_table

FILE = ROOT / "bench/regions.fuse"
# Regions are tuned at powers of two.
SIZES = {
    "bias_gelu": ("T", [23, 300, 3000]),
    "row_softmax": ("N", [37, 400, 3001]),
    "feed_forward": ("T", [3, 11, 45, 200, 431]),
    "decode": ("S", [45, 700, 3500]),
    "causal": ("T", [13, 90, 333, 900]),
}


def rows(folder: Path, options: argparse.Namespace, ratios: list[float]) -> Iterator[list[str]]:
    for name, (dimension, sizes) in SIZES.items():
        fusion = [FILE, "--only", name]
        # Both sides have the same budget in all.
        call("fusion-cache", "warm", *fusion, "--cache", folder / "region.db", "--budget", options.seconds * len(sizes))
        for size in sizes:
            case = [*fusion, "--dim", f"{dimension}={size}"]
            call("fusion-cache", "warm", *case, "--cache", folder / "exact.db", "--budget", options.seconds)
            runs = [
                partial(call, "fusion-cache", "run", *case, "--cache", folder / f"{side}.db", "--on-miss", "fail")
                for side in ("region", "exact")
            ]
            ours, theirs = (load_outputs(run("--output-dir", folder)["results"][0]).values() for run in runs)
            require_agreement(name, ours, theirs, TOLERANCE["f32"])
            clocks = [lambda run=run: run("--repeat", LAUNCHES)["results"][0][options.clock] for run in runs]
            region_us, exact_us = medians_in_turns(options.rounds, clocks)
            ratios.append(region_us / exact_us)
            yield [f"{name} {dimension}={size}", f"{region_us:.1f}", f"{exact_us:.1f}", f"{ratios[-1]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="the budget for each size")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--clock", choices=["wall_us", "time_us"], default="wall_us")
    options = parser.parse_args()
    ratios: list[float] = []
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["case", "region, us", "tuned for it, us", "ratio"], rows(Path(scratch), options, ratios))
    print(f"The geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
