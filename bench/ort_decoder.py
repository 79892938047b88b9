#!/usr/bin/env python3
"""What example-generate does, with ONNX Runtime: ort_decoder.py MODEL.onnx THREADS COUNT"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from models import session_of


def empty_past(session: Any) -> list[Any]:
    shapes = [[0 if isinstance(size, str) else size for size in port.shape] for port in session.get_inputs()[3:]]
    return [onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32)) for shape in shapes]


def feed(session: Any, tokens: list[int], length: int, past: list[Any]) -> list[Any]:
    """The logits and the present, which stay in its own memory."""
    total = length + len(tokens)
    arrays = np.array([tokens]), np.ones((1, total), np.int64), np.arange(length, total)[None]
    values = [*map(onnxruntime.OrtValue.ortvalue_from_numpy, arrays), *past]
    names = [port.name for port in session.get_inputs()]
    return list(session.run_with_ort_values(None, dict(zip(names, values, strict=True))))


def main() -> None:
    session = session_of(Path(sys.argv[1]), int(sys.argv[2]))
    tokens, length, past = list(map(int, sys.stdin.read().split())), 0, empty_past(session)
    for _ in range(int(sys.argv[3])):
        logits, *past = feed(session, tokens, length, past)
        length += len(tokens)
        tokens = [int(logits.numpy()[0, -1].argmax())]
        print(tokens[0], flush=True)


if __name__ == "__main__":
    main()
