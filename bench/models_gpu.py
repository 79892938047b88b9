#!/usr/bin/env python3
"""Whole models in f16 on an NVIDIA GPU beside torch.compile in a CUDA graph, and `four_bit` beside PyTorch's own.

Times are on the device, from the first kernel's start to the last one's end, less an empty kernel's. PyTorch's is that
of its fastest form, with images in channels-last order and cuDNN's own search on. Both sides' outputs are compared with
the same model in f32.
"""

import argparse
import copy
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from agreement import TOLERANCE, require_agreement
from cases import load_outputs, save_inputs
from clocks import LAUNCHES, empty_kernel_us
from programs import ROOT, call
from report import print_table
from torch_clock import TUNED, empty_graph_us, graph_us
from torch_fusions import with_each_back_end
from torch_models import Bert, resnet50

Tensors = dict[str, torch.Tensor]
# Each of a model's many layers rounds to f16.
DEEP_TOLERANCE = 8 * TOLERANCE["f16"]


class Contest:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.our_empty_us, self.their_empty_us = empty_kernel_us(folder), empty_graph_us()

    def ours(
        self, selection: list[object], inputs: Tensors, exact: torch.Tensor, tolerance: float
    ) -> tuple[float, int]:
        cache = ["--cache", self.options.cache]
        if self.options.budget:
            call("fusion-cache", "warm", *selection, *cache, "--budget", self.options.budget)
        given = save_inputs({name: value.cpu().numpy() for name, value in inputs.items()}, self.folder)
        words = [*selection, *given, *cache, "--output-dir", self.folder, "--repeat", LAUNCHES]
        (run,) = call("fusion-cache", "run", *words)["results"]
        require_agreement("ours", load_outputs(run).values(), [exact.cpu().numpy()], tolerance)
        return run["time_us"] - self.our_empty_us, run["kernels"]

    def theirs(self, forms: dict[str, Callable[[], Any]], exact: torch.Tensor, tolerance: float) -> tuple[float, str]:
        times = {}
        for name, form in forms.items():
            times[name], output = graph_us(form)
            require_agreement(name, [output.float()], [exact], tolerance)
        best = min(times, key=times.__getitem__)
        return times[best] - self.their_empty_us, best

    def model(self, name: str, model: Any, inputs: Tensors) -> list[str]:
        model = model.eval().half().cuda()
        values = [value.cuda() for value in inputs.values()]
        exact = copy.deepcopy(model).float()(*(v.float() if v.is_floating_point() else v for v in values))
        file = self.folder / f"{name}.onnx"
        torch.onnx.export(model, tuple(values), file, input_names=list(inputs), opset_version=17, dynamo=False)
        ours = self.ours([file], inputs, exact, DEEP_TOLERANCE)
        model = model.to(memory_format=torch.channels_last)
        values = [v.contiguous(memory_format=torch.channels_last) if v.dim() == 4 else v for v in values]
        forms = {f"eager, {way}": form for way, form in with_each_back_end(model, values).items()}
        forms["compiled"] = torch.compile(model, fullgraph=True, dynamic=False, options=TUNED | {"freezing": True})
        return row(name, ours, self.theirs({k: partial(f, *values) for k, f in forms.items()}, exact, DEEP_TOLERANCE))

    def four_bit(self, tokens: int) -> list[str]:
        codes = torch.randint(256, (14336, 128, 16), device="cuda").to(torch.uint8)
        # PyTorch's product takes only bf16, so these are values that both types hold.
        scales = (torch.rand(14336, 128, 1, device="cuda") / 16 + 0.01).bfloat16()
        x = (torch.randint(-128, 128, (tokens, 4096), device="cuda") / 64).bfloat16()
        nibbles = torch.stack([codes & 15, codes >> 4], 3).view(14336, 128, 32)
        exact = x.float() @ ((nibbles.float() - 8) * scales.float()).view(14336, 4096).T
        selection = [ROOT / "workloads/layers.fuse", "--only", "four_bit", "--dim", f"T={tokens}"]
        ours = self.ours(selection, {"x": x.half(), "codes": codes, "scales": scales.half()}, exact, TOLERANCE["f16"])
        swapped = ((codes << 4) | (codes >> 4)).view(14336, 2048)
        groups = torch.cat([scales, torch.zeros_like(scales)], 2).transpose(0, 1).contiguous()
        forms: dict[str, Callable[[], Any]] = {
            f"int4pack, {tiles} tiles": partial(
                torch._weight_int4pack_mm, x, torch._convert_weight_to_int4pack(swapped, tiles), 32, groups
            )
            for tiles in (2, 4, 8)
        }
        return row(f"four_bit T={tokens}", ours, self.theirs(forms, exact, TOLERANCE["bf16"]))

    def rows(self) -> Iterator[list[str]]:
        ids = torch.randint(30522, (8, 512))
        keep = torch.arange(512) < 512 - 32 * torch.arange(8)[:, None]
        cases: dict[str, Callable[[], list[str]]] = {
            "four_bit_1": partial(self.four_bit, 1),
            "four_bit_16": partial(self.four_bit, 16),
            "bert": lambda: self.model("bert", Bert(), {"ids": ids}),
            "bert_padded": lambda: self.model("bert_padded", Bert(), {"ids": ids, "keep": keep}),
            "resnet50": lambda: self.model("resnet50", resnet50(), {"pixels": torch.randn(32, 3, 224, 224).half()}),
        }
        return (cases[name]() for name in self.options.only or cases)


def row(name: str, ours: tuple[float, int], theirs: tuple[float, str]) -> list[str]:
    return [name, str(ours[1]), f"{ours[0]:.1f}", f"{theirs[0]:.1f}", theirs[1], f"{theirs[0] / ours[0]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--budget", help="warm each case first, for this long")
    parser.add_argument("--only", action="append")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    with tempfile.TemporaryDirectory() as scratch:
        headings = [torch.cuda.get_device_name(), "launches", "us", "PyTorch, us", "its best form", "relative speed"]
        print_table(headings, Contest(Path(scratch), options).rows())


if __name__ == "__main__":
    main()
