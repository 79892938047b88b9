#!/usr/bin/env python3
"""A Llama in f16 from examples/generate/export.py beside torch.compile in a CUDA graph, by the wall clock.

Each side is a new process. Every token of both must be the choice of the same model in f32 after the same text, or
nearly tie with it.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch
from generation import Generation, generate, peer, prompt_for, warm
from programs import driver_cache
from report import figure, print_table
from torch_decoder import Llama

# In standard deviations of the logits. Each of a model's many layers rounds to f16.
NEAR_TIE = 0.05
ROUNDS = 3


def copy_bytes_per_us() -> float:
    """What a copy on the device reads and writes."""
    source = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
    target = source.clone()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(20):
        target.copy_(source)
    torch.cuda.synchronize()
    return float(40 * len(source) / (1e6 * (time.perf_counter() - start)))


class Contest:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.model, self.has_peer, self.scratch = options.folder / "model.onnx", not options.alone, scratch
        self.ours = ["example-generate", self.model, options.cache]
        self.exact = Llama(self.model, 2048 + 64, torch.float32)
        self.bandwidth = copy_bytes_per_us()
        self.starts: dict[str, Generation] = {}

    def checked(self, who: str, command: list[object], past: int) -> Generation:
        """The first run of each side finds its driver's and its compiler's caches empty."""
        caches = driver_cache(self.scratch / who) | {"TORCHINDUCTOR_CACHE_DIR": str(self.scratch / who)}
        text = generate(command, prompt_for(past), env=caches)
        tokens = torch.tensor(text.prompt + text.tokens, device="cuda")
        text.require_greedy(who, self.exact.logits(tokens, self.exact.places[: len(tokens)]).cpu().numpy(), NEAR_TIE)
        self.starts.setdefault(who, text)
        return text

    def token(self, past: int) -> list[str]:
        ours = statistics.median(self.checked("shipped", self.ours, past).token_us() for _ in range(ROUNDS))
        command = peer("torch_decoder.py", self.model)
        theirs = self.checked("torch.compile", command, past).token_us() if self.has_peer else None
        weights = self.exact.words.numel() + sum(matrix.numel() for layer in self.exact.layers for matrix in layer)
        read = 2 * (weights + 2 * len(self.exact.layers) * self.exact.groups * self.exact.width * past)
        return [
            str(past),
            f"{ours:.0f}",
            figure(theirs, 0),
            figure(theirs and theirs / ours),
            figure(read / ours / self.bandwidth),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--budget", help="warm the model first, for this long")
    parser.add_argument("--alone", action="store_true", help="leave out torch.compile, and the start from source")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    if options.budget:
        warm(options.folder / "model.onnx", options.cache, options.budget)
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(options, Path(scratch))
        print(f"{torch.cuda.get_device_name()}, where a copy moves {contest.bandwidth / 1e3:.0f} GB/s\n")
        print_table(
            ["past", "us", "torch.compile, us", "relative speed", "share of a copy's bandwidth"],
            map(contest.token, (128, 2000)),
        )
        if not options.alone:
            contest.checked("from source", [*contest.ours[:2], ""], 128)
    rows = ([who, *map(figure, text.seconds[:2])] for who, text in contest.starts.items())
    print_table(["start", "first token, s", "second, s"], rows)


if __name__ == "__main__":
    main()
