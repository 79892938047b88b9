#!/usr/bin/env python3
"""Runs ONNX models, such as those of exports.py, and compares their outputs with ONNX Runtime's.

Each model needs its inputs beside it, as NAME.npz. With --budget it is also warmed, and both sides are timed in turns
by the wall clock. Our peak memory is then that of a process which starts from the cache, less that for a trivial model.
"""

import argparse
import os
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from agreement import TOLERANCE, Array, require_agreement
from cases import load_outputs, save_inputs
from clocks import LAUNCHES, medians_in_turns, wall_us
from programs import call, each, peak_megabytes
from report import print_table

# Activations that are rounded to 8 bits may fall the other way, and each later layer magnifies that.
INT8_TOLERANCE = 0.25


def session_of(model: Path, threads: int, *, exact: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if exact:
        # Without VNNI, its faster 8-bit products saturate.
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def timings(model: Path, inputs: Mapping[str, Array], given: list[object], folder: Path, options: Any) -> list[str]:
    (first,) = call("fusion-cache", "run", *given, "--repeat", 1)["results"]
    call("fusion-cache", "warm", model, *each("--dim", first["sizes"]), *given[-2:], "--budget", options.budget)
    shipped = ["fusion-cache", "run", *given, "--on-miss", "fail"]

    def our_us() -> float:
        return float(call(*shipped, "--repeat", LAUNCHES)["results"][0]["wall_us"])

    # By default it takes a thread for each physical core, where PoCL takes one for each logical one.
    sessions = [session_of(model, threads) for threads in (0, len(os.sched_getaffinity(0)))]
    ours, *theirs = medians_in_turns(
        options.rounds, [our_us, *(partial(wall_us, partial(s.run, None, inputs)) for s in sessions)]
    )
    trivial = folder / "trivial.fuse"
    trivial.write_text("def trivial(x: f32[1]): return x\n")
    idle = ["fusion-cache", "run", trivial, *given[-2:]]
    call(*idle)
    weights = sum(file.stat().st_size for file in model.parent.glob(f"{model.name}*")) / 1e6
    peak = peak_megabytes(*shipped, "--repeat", 2) - peak_megabytes(*idle)
    return [
        f"{ours / 1e3:.2f}",
        f"{min(theirs) / 1e3:.2f}",
        f"{min(theirs) / ours:.2f}",
        f"{weights:.0f}",
        f"{peak:.0f}",
    ]


def row(model: Path, options: argparse.Namespace) -> list[str]:
    inputs = {name: array[: options.batch] for name, array in np.load(model.with_suffix(".npz")).items()}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        given = [model, *save_inputs(inputs, folder), "--cache", options.cache or folder / "cache.db"]
        figures = timings(model, inputs, given, folder, options) if options.budget else []
        (run,) = call("fusion-cache", "run", *given, "--output-dir", folder, "--repeat", 1)["results"]
        ours = load_outputs(run)
    theirs = session_of(model, 0, exact=True).run(list(ours), inputs)
    tolerance = INT8_TOLERANCE if model.stem.endswith("int8") else TOLERANCE["f32"]
    difference = require_agreement(model.stem, ours.values(), theirs, tolerance)
    return [
        model.stem,
        " x ".join(map(str, next(iter(inputs.values())).shape)),
        str(run["kernels"]),
        f"{difference:.0e}",
        *figures,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--batch", type=int, help="take only this many samples")
    parser.add_argument("--budget")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cache", type=Path, help="keep the kernels here")
    options = parser.parse_args()
    timed = ["ms", "ONNX Runtime, ms", "relative speed", "weights, MB", "peak, MB"] if options.budget else []
    print_table(["model", "input", "launches", "difference", *timed], (row(model, options) for model in options.models))


if __name__ == "__main__":
    main()
