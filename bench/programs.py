"""Running fusion-cache and fusion-cache-bench from the benchmark scripts."""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# With this, PoCL says when it compiles, which is evidence that does not come from our own counters.
POCL_LOG = {"POCL_DEBUG": "general,llvm"}


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """With these, and with the build folder last on the PATH."""
    return {**os.environ, "PATH": f"{os.environ['PATH']}:{ROOT / 'build'}", **variables}


def driver_cache(folder: Path) -> dict[str, str]:
    """The variables that put the drivers' own caches in a folder."""
    folder.mkdir(exist_ok=True)
    names = ("POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "XDG_CACHE_HOME")
    return dict.fromkeys(names, str(folder))


def execute(
    *words: object, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Captures both streams. A program that fails ends the benchmark, with what it said."""
    command = list(map(str, words))
    done = subprocess.run(command, env=environment(env or {}), cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)}\nended with status {done.returncode}:\n{done.stderr[-4000:]}")
    return done


def call(*words: object, env: Mapping[str, str] | None = None) -> Any:
    """The JSON that one of our programs prints."""
    return json.loads(execute(*words, "--json", env=env).stdout)


def peak_megabytes(*words: object) -> float:
    return int(execute("/usr/bin/time", "-f%M", *words).stderr.split()[-1]) * 1024 / 1e6


def each(option: str, values: Mapping[str, object] | list[str]) -> list[str]:
    """The words that repeat an option, as in `--dim M=1 --dim N=2`."""
    items = [f"{name}={value}" for name, value in values.items()] if isinstance(values, Mapping) else values
    return [word for item in items for word in (option, item)]


def pocl_compiled(log: str) -> bool:
    return re.search("building from sources|Built a specialized WG", log) is not None
