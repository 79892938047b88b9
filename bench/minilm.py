#!/usr/bin/env python3
"""all-MiniLM-L6-v2 beside ONNX Runtime: agreement, first result, steady time and memory.

Both sides are timed by the wall clock. A first result is timed from the files of the model and its inputs to the file
of its output, less creating our context and starting Python. For steady times the sides take turns. The outputs must
agree. Needs onnxruntime, tokenizers 0.22 and huggingface_hub, and downloads Xenova/all-MiniLM-L6-v2.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from agreement import TOLERANCE, Array, require_agreement
from cases import load_outputs, save_inputs
from clocks import LAUNCHES, first_result, medians_in_turns, wall_us
from huggingface_hub import hf_hub_download
from programs import call, driver_cache, peak_megabytes
from report import print_table
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SHORT = "The kettle is on."
MIDDLE = "A program that compiles its kernels at every start keeps its users waiting for no good reason at all."
BATCHES = [
    [SHORT],
    [MIDDLE],
    [" ".join([MIDDLE] * 6)],
    [" ".join([MIDDLE] * n) + SHORT for n in (1, 2, 3, 4, 5, 5, 3, 1)],
]


def inputs_of(tokenizer: Any, sentences: list[str]) -> dict[str, Any]:
    encoded = tokenizer.encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(one, field) for one in encoded], np.int64) for name, field in fields.items()}


def start_onnx_runtime(model: str, folder: Path, threads: int) -> tuple[float, Any]:
    """The ms to its first result, and the session."""
    began = time.perf_counter()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = {one.name: np.load(folder / f"{one.name}.npy") for one in session.get_inputs()}
    np.save(folder / "theirs.npy", session.run(None, inputs)[0])
    return 1e3 * (time.perf_counter() - began), session


def compare(model: str, inputs: dict[str, Array], folder: Path, budget: str, rounds: int) -> list[str]:
    given = [model, *save_inputs(inputs, folder)]
    # By default it takes a thread for each physical core, where PoCL takes one for each logical one. 0 is the default.
    starts = [start_onnx_runtime(model, folder, threads) for threads in (0, len(os.sched_getaffinity(0)))]
    expected = np.load(folder / "theirs.npy")

    def start(name: str, *words: object) -> tuple[float, float, Any]:
        ms, run = first_result(*given, *words, "--output-dir", folder, env=driver_cache(folder / name))
        output = load_outputs(run["results"][0])["last_hidden_state"]
        return ms, require_agreement(name, [output], [expected], TOLERANCE["f32"]), run

    cold_ms, _, _ = start("from source", "--cache", folder / "ci.db")
    call("fusion-cache", "warm", "--cache", folder / "ci.db", "--budget", budget)
    call("fusion-cache", "export", folder / "shipped.db", "--cache", folder / "ci.db")
    shipped = ["--cache", folder / "shipped.db", "--on-miss", "fail"]
    shipped_ms, difference, run = start("shipped", *shipped)

    def our_us() -> float:
        return float(call("fusion-cache", "run", *given, *shipped, "--repeat", LAUNCHES)["results"][0]["wall_us"])

    peers = [partial(wall_us, partial(session.run, None, inputs)) for _, session in starts]
    ours, *theirs = medians_in_turns(rounds, [our_us, *peers])
    firsts = [cold_ms, shipped_ms, run["stats"]["ready_ms"], min(ms for ms, _ in starts)]
    return [
        " x ".join(map(str, inputs["input_ids"].shape)),
        f"{difference:.0e}",
        f"{run['results'][0]['kernels']} ({run['stats']['loads']})",
        *(f"{ms:.0f}" for ms in firsts),
        *(f"{us / 1e3:.1f}" for us in (ours, min(theirs))),
        f"{min(theirs) / ours:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="20s", help="for each size")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()

    def rows() -> Iterator[list[str]]:
        for sentences in BATCHES:
            with tempfile.TemporaryDirectory() as scratch:
                yield compare(model, inputs_of(tokenizer, sentences), Path(scratch), options.budget, options.rounds)

    firsts = ["first, from source, ms", "shipped, ms", "of which `ready_ms`", "ONNX Runtime, ms"]
    steady = ["steady, ms", "ONNX Runtime, ms", "relative speed"]
    print_table(["tokens", "difference", "kernels (distinct)", *firsts, *steady], rows())
    peak = peak_megabytes("fusion-cache", "id", model)
    print(f"Importing the {Path(model).stat().st_size / 1e6:.0f} MB file peaks at {peak:.0f} MB.")


if __name__ == "__main__":
    main()
