"""Timing programs that generate tokens as example-generate does: a prompt on standard input, and a token a line."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from agreement import Array
from programs import ROOT, each, environment, execute

import onnx

SIZES = {"seq": "range(1, 513)", "past": "range(0, 2048)", "total": "past + seq"}
# The later half of these is timed.
TOKENS = 64


@dataclass
class Generation:
    prompt: list[int]
    tokens: list[int]
    seconds: list[float]  # from the start of the process to each token
    resident_megabytes: list[float]  # a quarter of the way, and near the end

    def token_us(self) -> float:
        later = self.seconds[len(self.seconds) // 2 : -1]
        return 1e6 * (later[-1] - later[0]) / (len(later) - 1)

    def require_greedy(self, who: str, logits: Array, tolerance: float) -> int:
        """`logits` are the reference's after each token of the prompt and the text. Gives the number of near ties."""
        rows = np.asarray(logits[len(self.prompt) - 1 : -1], np.float64)
        lag = (rows.max(1) - rows[np.arange(len(rows)), self.tokens]) / rows.std(1)
        if not lag.max() <= tolerance:
            raise SystemExit(f"{who}: token {lag.argmax()} is {lag.max():.3g} standard deviations below the best")
        return int(np.count_nonzero(lag))


def generate(
    command: Sequence[object], prompt: list[int], count: int = TOKENS, env: Mapping[str, str] | None = None
) -> Generation:
    result = Generation(prompt, [], [], [])
    start = time.perf_counter()
    words = [*map(str, command), str(count)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment(env or {})) as program:
        assert program.stdin and program.stdout
        with program.stdin:
            program.stdin.write(" ".join(map(str, prompt)).encode())
        for line in program.stdout:
            result.seconds.append(time.perf_counter() - start)
            result.tokens.append(int(line))
            if len(result.tokens) in (count // 4, count - 8) and count > TOKENS:
                pages = int(Path(f"/proc/{program.pid}/statm").read_text().split()[1])
                result.resident_megabytes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
    if program.returncode != 0 or len(result.tokens) != count:
        raise SystemExit(f"{' '.join(words)} ended with status {program.returncode}")
    return result


def prompt_for(past: int, vocabulary: int = 30000) -> list[int]:
    """Random tokens, so many that the timed ones have this past on average."""
    return [int(token) for token in np.random.default_rng(past).integers(100, vocabulary, past - 3 * TOKENS // 4)]


def peer(script: str, *words: object) -> list[object]:
    return [sys.executable, ROOT / "bench" / script, *words]


def warm(model: Path, cache: Path, budget: str) -> None:
    """Tunes the step of one token, and compiles the prompts' kernels."""
    logits = onnx.load(model, load_external_data=False).graph.output[0]
    sizes = SIZES | {"vocabulary": logits.type.tensor_type.shape.dim[2].dim_value}
    command = ["fusion-cache", "warm", model, ROOT / "examples/generate/next_token.fuse", "--cache", cache]
    execute(*command, *each("--dim", sizes | {"seq": "1", "past": "range(1, 2048)"}), "--budget", budget)
    execute(*command, *each("--dim", sizes), "--no-tune")
