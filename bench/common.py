"""What the benchmark scripts share: running the programs, and printing tables."""

import json
import math
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """With these, and with the build folder last on the PATH."""
    return {**os.environ, "PATH": f"{os.environ['PATH']}:{ROOT / 'build'}", **variables}


def call(program: str, *arguments: object, env: Mapping[str, str] | None = None) -> Any:
    """The JSON that a program prints."""
    command = [program, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, env=environment(env or {}), stdout=subprocess.PIPE, check=True).stdout)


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
        print(f"| {' | '.join(row)} |", flush=True)
    print(flush=True)
