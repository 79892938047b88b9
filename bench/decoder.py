#!/usr/bin/env python3
"""A language model from examples/generate/export.py beside ONNX Runtime, on the CPU and by the wall clock.

Each side is a new process. Every token must be ONNX Runtime's choice after the same text, or nearly tie with it.
It needs onnxruntime, and tokenizers before version 1.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from generation import Generation, generate, peer, prompt_for, warm
from models import session_of
from ort_decoder import empty_past, feed
from programs import driver_cache
from report import print_table
from tokenizers import Tokenizer

NEAR_TIE = 1e-3
QUESTION = "<|im_start|>user\nTell me a long story about a lighthouse keeper.<|im_end|>\n<|im_start|>assistant\n"


class Contest:
    def __init__(self, options: argparse.Namespace) -> None:
        self.model, self.rounds = options.folder / "model.onnx", options.rounds
        self.ours = ["example-generate", self.model, options.cache]
        # By default it takes a thread for each physical core, where PoCL takes one for each logical one.
        self.theirs = [peer("ort_decoder.py", self.model, threads) for threads in (0, len(os.sched_getaffinity(0)))]
        self.question = Tokenizer.from_file(str(options.folder / "tokenizer.json")).encode(QUESTION).ids

    def near_ties(self, text: Generation) -> int:
        session = session_of(self.model, 0)
        logits = feed(session, text.prompt + text.tokens, 0, empty_past(session))[0].numpy()[0]
        return text.require_greedy("ours", logits, NEAR_TIE)

    def agreement(self) -> list[str]:
        text = generate(self.ours, self.question, 256)
        return [str(len(text.tokens)), str(self.near_ties(text)), *(f"{size:.0f}" for size in text.resident_megabytes)]

    def token(self, past: int) -> list[str]:
        runs = [[generate(side, prompt_for(past)) for side in [self.ours, *self.theirs]] for _ in range(self.rounds)]
        self.near_ties(runs[0][0])
        ours, *theirs = (statistics.median(run.token_us() for run in side) for side in zip(*runs, strict=True))
        return [str(past), f"{ours / 1e3:.1f}", f"{min(theirs) / 1e3:.1f}", f"{min(theirs) / ours:.2f}"]

    def first_token(self, name: str, command: list[object]) -> list[str]:
        seconds = []
        for _ in range(self.rounds):
            with tempfile.TemporaryDirectory() as empty:
                seconds.append(generate(command, self.question, 2, driver_cache(Path(empty))).seconds)
        return [name, *(f"{statistics.median(each):.2f}" for each in zip(*seconds, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--budget", help="warm the model first, for this long")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    contest = Contest(options)
    if options.budget:
        warm(contest.model, options.cache, options.budget)
    print_table(["tokens", "near ties", "MB at token 64", "MB at token 248"], [contest.agreement()])
    print_table(["past", "ms", "ONNX Runtime, ms", "relative speed"], map(contest.token, (128, 2000)))
    sides = {"from source": [*contest.ours[:2], ""], "shipped": contest.ours, "ONNX Runtime": contest.theirs[0]}
    print_table(["start", "first token, s", "second, s"], (contest.first_token(*side) for side in sides.items()))


if __name__ == "__main__":
    main()
