#!/usr/bin/env python3
"""all-MiniLM-L6-v2 beside ONNX Runtime: agreement, first result, steady time and memory.

Needs onnxruntime, tokenizers 0.22 and huggingface_hub, and downloads Xenova/all-MiniLM-L6-v2.
"""

import argparse
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from common import call, driver_cache, environment, print_table
from huggingface_hub import hf_hub_download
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


def peak_megabytes(command: list[str], variables: dict[str, str]) -> float:
    timed = subprocess.run(
        ["/usr/bin/time", "-f%M", *command], env=environment(variables), capture_output=True, check=True
    )
    return int(timed.stderr.split()[-1]) * 1024 / 1e6


def compare(model: str, inputs: dict[str, Any], folder: Path, budget: str) -> list[str]:
    given = []
    for name, array in inputs.items():
        np.save(folder / name, array)
        given += ["--input", f"{name}={folder / name}.npy"]
    batch, length = inputs["input_ids"].shape
    run = ["run", model, *given, "--output-dir", folder, "--repeat"]
    cold = call("fusion-cache", *run, 1, "--cache", folder / "ci.db", env=driver_cache(folder / "cold"))
    call("fusion-cache", "warm", "--cache", folder / "ci.db", "--budget", budget)
    call("fusion-cache", "export", folder / "shipped.db", "--cache", folder / "ci.db")
    shipped = ["--cache", folder / "shipped.db", "--on-miss", "fail"]
    ours = call("fusion-cache", *run, 31, *shipped, env=driver_cache(folder / "shipped"))

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    error = np.abs(session.run(None, inputs)[0] - np.load(folder / "last_hidden_state.npy")).max()
    theirs = 1e3 * statistics.median(timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=31))
    steady, first, first_cold = (
        ours["results"][0]["time_us"] / 1e3,
        ours["stats"]["ready_ms"],
        cold["stats"]["ready_ms"],
    )
    figures = [first_cold, first, first_cold / first, steady, theirs]
    counts = f"{ours['results'][0]['kernels']} ({ours['stats']['loads']})"
    return [f"{batch} x {length}", f"{error:.0e}", counts, *(f"{x:.1f}" for x in figures), f"{theirs / steady:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="20s", help="for each size")
    options = parser.parse_args()
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    rows = []
    for sentences in BATCHES:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(compare(model, inputs_of(tokenizer, sentences), Path(scratch), options.budget))
    headings = ["tokens", "largest error", "kernels (distinct)", "first, from source, ms", "first, shipped, ms", "gain"]
    print_table([*headings, "steady, ms", "ONNX Runtime, ms", "relative speed"], rows)
    peak = peak_megabytes(["fusion-cache", "id", model], {})
    print(f"Importing the {Path(model).stat().st_size / 1e6:.0f} MB file peaks at {peak:.0f} MB.")


if __name__ == "__main__":
    main()
