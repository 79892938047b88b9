#!/usr/bin/env python3
"""A BERT-base encoder layer on an NVIDIA GPU, in f32: exported to ONNX, in eager PyTorch, and through torch.compile.

Each start is a new process. A first result is timed from after the context exists and the weights are on the device.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from common import call, driver_cache, environment, print_table
from versus_torch import device_time_us

BATCH, LENGTH, WIDTH, HEADS = 8, 128, 768, 12


class Layer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.query, self.key, self.value, self.mix = (torch.nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.Linear(4 * WIDTH, WIDTH)
        self.first_norm, self.second_norm = (torch.nn.LayerNorm(WIDTH, eps=1e-12) for _ in range(2))

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        q, k, v = (
            part(x).view(BATCH, LENGTH, HEADS, -1).transpose(1, 2) for part in (self.query, self.key, self.value)
        )
        heads = torch.softmax(q @ k.transpose(2, 3) / 8 + mask, -1) @ v
        x = self.first_norm(x + self.mix(heads.transpose(1, 2).reshape(x.shape)))
        return self.second_norm(x + self.down(torch.nn.functional.gelu(self.up(x))))


def example() -> tuple[Layer, tuple[torch.Tensor, torch.Tensor]]:
    return Layer().eval(), (torch.randn(BATCH, LENGTH, WIDTH), torch.zeros(BATCH, 1, 1, LENGTH))


def measure_torch(mode: str) -> None:
    layer, inputs = example()
    layer, inputs = layer.cuda(), (inputs[0].cuda(), inputs[1].cuda())
    torch.cuda.synchronize()
    start = time.perf_counter()
    function = torch.compile(layer, fullgraph=True) if mode == "compile" else layer
    function(*inputs)
    torch.cuda.synchronize()
    first = 1e3 * (time.perf_counter() - start)
    steady = device_time_us(lambda: function(*inputs))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function(*inputs)
        torch.cuda.synchronize()
    kernels = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())
    print(json.dumps([first, steady, kernels]))


def torch_row(name: str, mode: str, folder: Path) -> list[str]:
    caches = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"), "TRITON_CACHE_DIR": str(folder / "triton")}
    done = subprocess.run(
        [sys.executable, __file__, "--child", mode], env=environment(caches), stdout=subprocess.PIPE, check=True
    )
    first, steady, kernels = json.loads(done.stdout.splitlines()[-1])
    return [name, f"{first:.1f}", f"{steady:.0f}", str(kernels)]


def our_rows(folder: Path, budget: str) -> list[list[str]]:
    layer, inputs = example()
    model, cache = folder / "bert_layer.onnx", folder / "cache.db"
    torch.onnx.export(
        layer, inputs, model, input_names=["x", "mask"], output_names=["y"], opset_version=17, dynamo=False
    )
    for name, tensor in zip(("x", "mask"), inputs, strict=True):
        np.save(folder / name, tensor.numpy())
    given = ["--input", f"x={folder}/x.npy", "--input", f"mask={folder}/mask.npy", "--output-dir", folder]

    def row(name: str) -> list[str]:
        run = call(
            "fusion-cache", "run", model, *given, "--cache", cache, "--repeat", 41, env=driver_cache(folder / name)
        )
        np.testing.assert_allclose(np.load(folder / "y.npy"), layer(*inputs).numpy(), atol=1e-4)
        result = run["results"][0]
        return [name, f"{run['stats']['ready_ms']:.1f}", f"{result['time_us']:.0f}", str(result["kernels"])]

    cold = row("fusion-cache, cold and untuned")
    call("fusion-cache", "warm", model, "--cache", cache, "--budget", budget)
    plan = subprocess.run(
        ["fusion-cache", "inspect", "bert_layer", "--cache", cache],
        env=environment({}),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    print(plan.stdout[plan.stdout.index("\ndense") : plan.stdout.index("\nstrided")])
    return [cold, row("fusion-cache, warmed")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="30s")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    if options.child:
        measure_torch(options.child)
        return
    with tempfile.TemporaryDirectory() as scratch:
        rows = our_rows(Path(scratch), options.budget)
        modes = [("eager PyTorch", "eager"), ("torch.compile, cold", "compile"), ("torch.compile, warm", "compile")]
        theirs = (torch_row(name, mode, Path(scratch)) for name, mode in modes)
        print_table([torch.cuda.get_device_name(), "first result, ms", "steady, us", "kernels"], chain(rows, theirs))


if __name__ == "__main__":
    main()
