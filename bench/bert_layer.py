#!/usr/bin/env python3
"""A BERT-base encoder layer on an NVIDIA GPU, in f32: exported to ONNX, in eager PyTorch, and through torch.compile.

Each start is a new process with an empty driver cache. A first result is timed from the files of the model and its
inputs to the file of its output, less creating the context, and for PyTorch less Python's start and imports. Steady
times are on the device, less an empty kernel's. Every output is compared with the layer in f64.
"""

import argparse
import importlib
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from agreement import TOLERANCE, Array, require_agreement
from cases import load_outputs, save_inputs
from clocks import LAUNCHES, empty_kernel_us, first_result
from programs import call, driver_cache, execute
from report import print_table
from torch_clock import TUNED, empty_graph_us, graph_us
from torch_fusions import with_each_back_end
from torch_models import WIDTH, BertLayer

BATCH, LENGTH = 8, 128
# Each row's mode. They share the compiler's caches. Tuning has its own row, since it delays the first result.
TORCH_ROWS = {
    "eager PyTorch": "eager",
    "torch.compile, cold": "compile",
    "torch.compile, warm": "compile",
    "torch.compile, then tuned": "tune",
}


class WrittenOut(BertLayer):
    """As ONNX's opset 17 has it."""

    def attend(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        return torch.softmax(q @ k.transpose(2, 3) / 8 + mask, -1) @ v


def write_example(folder: Path) -> list[object]:
    """The model for both sides, its inputs and its exact output. Returns our arguments for them."""
    torch.manual_seed(0)
    layer, x = WrittenOut().eval(), torch.randn(BATCH, LENGTH, WIDTH)
    is_padding = torch.arange(LENGTH) >= LENGTH - 8 * torch.arange(BATCH)[:, None]
    mask = (-10000.0 * is_padding).view(BATCH, 1, 1, LENGTH)
    model = folder / "bert_layer.onnx"
    torch.onnx.export(
        layer, (x, mask), model, input_names=["x", "mask"], output_names=["y"], opset_version=17, dynamo=False
    )
    torch.save(layer.state_dict(), folder / "bert_layer.pt")
    np.save(folder / "exact.npy", layer.double()(x.double(), mask.double()).numpy())
    return [model, *save_inputs({"x": x.numpy(), "mask": mask.numpy()}, folder)]


def check(who: str, output: Array, folder: Path) -> float:
    return require_agreement(who, [output], [np.load(folder / "exact.npy")], TOLERANCE["f32"])


def measure_torch(mode: str, folder: Path) -> list[float]:
    if mode != "eager":
        importlib.import_module("torch._inductor.compile_fx")  # else the first call would, on the clock
    layer = BertLayer().eval()
    torch.empty(1, device="cuda")
    torch.cuda.synchronize()

    began = time.perf_counter()
    layer.load_state_dict(torch.load(folder / "bert_layer.pt", "cuda", mmap=True), assign=True)
    inputs = [torch.from_numpy(np.load(folder / f"{name}.npy")).cuda() for name in ("x", "mask")]
    options = TUNED if mode == "tune" else None
    function = layer if mode == "eager" else torch.compile(layer, fullgraph=True, options=options)
    np.save(folder / "torch.npy", function(*inputs).cpu().numpy())
    first_ms = 1e3 * (time.perf_counter() - began)

    errors, times = [check(mode, np.load(folder / "torch.npy"), folder)], {}
    for form in with_each_back_end(layer, inputs).values() if mode == "eager" else [function]:
        times[form], output = graph_us(partial(form, *inputs))
        errors.append(check(mode, output.cpu().numpy(), folder))
    best = min(times, key=times.__getitem__)
    steady_us = times[best] - empty_graph_us()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        best(*inputs)
        torch.cuda.synchronize()
    kernels = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())
    return [first_ms, steady_us, kernels, max(errors)]


def row(name: str, first_ms: float, steady_us: float, kernels: int, error: float) -> list[str]:
    return [name, f"{first_ms:.0f}", f"{steady_us:.0f}", str(kernels), f"{error:.0e}"]


def rows(folder: Path, budget: str) -> Iterator[list[str]]:
    example, empty_us = write_example(folder), empty_kernel_us(folder)

    def ours(name: str, *words: object) -> list[str]:
        first_ms, run = first_result(*example, *words, "--output-dir", folder, env=driver_cache(folder / name))
        error = check(name, load_outputs(run["results"][0])["y"], folder)
        (steady,) = call("fusion-cache", "run", *example, *words, "--repeat", LAUNCHES)["results"]
        return row(name, first_ms, steady["time_us"] - empty_us, steady["kernels"], error)

    yield ours("fusion-cache, cold and untuned", "--cache", folder / "cache.db")
    call("fusion-cache", "warm", example[0], "--cache", folder / "cache.db", "--budget", budget)
    yield ours("fusion-cache, warmed", "--cache", folder / "cache.db", "--on-miss", "fail")

    caches = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"), "TRITON_CACHE_DIR": str(folder / "triton")}
    for name, mode in TORCH_ROWS.items():
        done = execute(sys.executable, __file__, "--child", mode, folder, env=caches | driver_cache(folder / name))
        yield row(name, *json.loads(done.stdout.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="30s")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    if options.child:
        print(json.dumps(measure_torch(options.child[0], Path(options.child[1]))))
        return
    with tempfile.TemporaryDirectory() as scratch:
        headings = [torch.cuda.get_device_name(), "first result, ms", "steady, us", "kernels", "error"]
        print_table(headings, rows(Path(scratch), options.budget))


if __name__ == "__main__":
    main()
