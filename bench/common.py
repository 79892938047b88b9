"""What the benchmark scripts share: running the programs, and printing tables."""

import json
import math
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def call(program: str, *arguments: object, env: Mapping[str, str] | None = None) -> Any:
    """The JSON that a program prints. It is sought on the PATH, then in the build folder."""
    path = f"{os.environ['PATH']}:{ROOT / 'build'}"
    command = [program, *map(str, arguments), "--json"]
    done = subprocess.run(command, env={**os.environ, "PATH": path, **(env or {})}, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def driver_cache(folder: Path) -> dict[str, str]:
    """The variables that put the drivers' own caches in a folder."""
    folder.mkdir(exist_ok=True)
    return {"POCL_CACHE_DIR": str(folder), "CUDA_CACHE_PATH": str(folder), "XDG_CACHE_HOME": str(folder)}


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print(flush=True)
