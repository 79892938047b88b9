#!/usr/bin/env python3
"""A model's first result from source, in this build and in earlier ones, and with tuning in the background.

The builds take turns. Each start is a new process with empty caches, timed from the files of the model and its inputs
to the file of its output, less creating the context. All outputs must agree. `minilm` needs huggingface_hub, and
downloads Xenova/all-MiniLM-L6-v2. `bert` needs torch, onnx and an NVIDIA GPU, and has random weights.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from agreement import TOLERANCE, require_agreement
from cases import load_outputs, save_inputs
from clocks import first_result, in_turns
from programs import driver_cache
from report import print_table

# A model's file, its inputs, and how far two results may be apart.
Model = tuple[Path, dict[str, Any], float]


def minilm(_: Path) -> Model:
    from huggingface_hub import hf_hub_download

    ids = np.random.default_rng(0).integers(30000, size=(1, 25))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), inputs, 2 * TOLERANCE["f32"]


def bert(folder: Path) -> Model:
    import torch
    from torch_models import Bert

    torch.manual_seed(0)
    file, ids = folder / "bert.onnx", torch.randint(30000, (8, 512))
    model = Bert().eval().half().cuda()
    torch.onnx.export(model, (ids.cuda(),), file, input_names=["ids"], opset_version=17, dynamo=False)
    return file, {"ids": ids.numpy()}, 16 * TOLERANCE["f16"]


MODELS: dict[str, Callable[[Path], Model]] = {"minilm": minilm, "bert": bert}


def start(program: str, policy: str, given: list[object]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        words = [*given, "--on-miss", policy, "--cache", f"{scratch}/cache.db", "--output-dir", scratch]
        ms, run = first_result(*words, env=driver_cache(Path(scratch) / "driver"), program=program)
        outputs = list(load_outputs(run["results"][0]).values())
    return {"ms": ms, "outputs": outputs, "device": run["device"], **run["stats"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--old", action="append", default=[], metavar="FUSION_CACHE", help="an earlier build")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    sides = [("fusion-cache", "compile"), ("fusion-cache", "background"), *((old, "compile") for old in options.old)]
    with tempfile.TemporaryDirectory() as scratch:
        file, inputs, tolerance = MODELS[options.model](Path(scratch))
        given: list[object] = [file, *save_inputs(inputs, Path(scratch))]
        starts = in_turns(options.rounds, [partial(start, program, policy, given) for program, policy in sides])

    def row(side: tuple[str, str], runs: list[dict[str, Any]]) -> list[str]:
        name = ", ".join(side)
        difference = max(require_agreement(name, run["outputs"], starts[0][0]["outputs"], tolerance) for run in runs)
        ms, ready_ms = (statistics.median(run[key] for run in runs) for key in ("ms", "ready_ms"))
        ratio = ms / statistics.median(run["ms"] for run in starts[0])
        return [name, f"{ms:.0f}", f"{ratio:.2f}", f"{ready_ms:.0f}", str(runs[0]["compiles"]), f"{difference:.0e}"]

    print(f"On {starts[0][0]['device']}:\n")
    headings = ["build, on a miss", "first result, ms", "relative", "of which `ready_ms`", "compiles", "difference"]
    print_table(headings, map(row, sides, starts))


if __name__ == "__main__":
    main()
