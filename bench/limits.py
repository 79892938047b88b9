"""How soon input past each stated limit is refused, with 1 GB of address space."""

import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from programs import ROOT, environment
from report import print_table

MEMORY_CAP = 1_000_000_000
KERNEL = ROOT / "tests" / "compatibility"


def fusion(body: str) -> str:
    return f"def f(x: f32[N]):\n    {body}\n    return x\n"


def fuse_files() -> Iterator[tuple[str, str]]:
    doubling = "def g0(a): return a\n" + "".join(f"def g{i + 1}(a): return g{i}(g{i}(a))\n" for i in range(60))
    yield "a file's bytes", "# comment\n" * 10_000_000
    yield "steps", doubling + fusion("x = g60(x)")
    yield "tokens", "a = [" + "1," * 1_900_000 + "]\n"
    yield "operations", fusion("x = x" + "+x" * 490_000)
    yield "parameters", "def f(" + "".join(f"x{i}:f32," for i in range(240_000)) + "): return x0"
    yield "outputs", "def f(x: f32): return " + "x," * 490_000
    yield "axes", "def f(x: f32[" + "1," * 490_000 + "]): return x"
    yield "named dimensions", "def f(" + "".join(f"x{i}:f32[N{i}]," for i in range(9_000)) + "): return x0"
    yield "nesting", fusion("x = " + "(" * 490_000 + "x" + ")" * 490_000)
    yield "nesting of helpers", "def g(a): return g(a)\n" + fusion("x = g(x)")
    yield "nesting of lists", fusion("x = [x, x]; " * 120_000)
    yield "a size's degree", fusion("n = N; " + "n = n * n + 1; " * 100)
    yield "a size's terms", fusion("n = " + "+".join(f"N // {i}" for i in range(2, 100_000)))


def t1(**space: Any) -> str:
    description = json.loads((KERNEL / "scale.json").read_text())
    description["ConfigurationSpace"]["TuningParameters"] += space.pop("parameters", [])
    description["KernelSpecification"] |= {"KernelFile": str(KERNEL / "scale.cl"), **space}
    return json.dumps(description)


def t1_files() -> Iterator[tuple[str, str]]:
    yield "T1: nesting", "[" * 3_000_000
    yield "T1: a source's bytes", t1(KernelFile="/dev/zero")
    yield "T1: includes", t1(KernelFile="0.h")
    yield "T1: parameters", t1(parameters=[{"Name": f"P{i}", "Values": "range(60000)"} for i in range(50_000)])
    yield "T1: values", t1(parameters=[{"Name": "P", "Values": "range(10**12)"}])
    loop = "[[i * j for i in range(60000)] for j in range(60000)]"
    yield "T1: an expression's steps", t1(parameters=[{"Name": "P", "Values": loop}])
    yield "T1: configurations", t1(parameters=[{"Name": f"P{i}", "Values": "range(100)"} for i in range(60)])


def refusal(name: str, command: list[str]) -> list[str]:
    start = time.perf_counter()
    ended = subprocess.run(
        ["fusion-cache", *command],
        env=environment({}),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP)),
        check=False,
    )
    message = next(line for line in ended.stderr.split("\n") if "warning: " not in line).split(": ")[-1]
    return [name, str(ended.returncode), f"{time.perf_counter() - start:.2f}", message]


def rows(folder: Path) -> Iterator[list[str]]:
    for level in range(60):
        (folder / f"{level}.h").write_text(f'#include "{level + 1}.h"\n' * 2)
    for file, cases in ((folder / "f.fuse", fuse_files()), (folder / "f.json", t1_files())):
        for name, text in cases:
            file.write_text(text)
            command = ["warm", "--cache", str(folder / "cache.db")] if "configurations" in name else ["id"]
            yield refusal(name, [*command, str(file)])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Past the limit of", "Exit status", "Seconds", "Message"], rows(Path(scratch)))


if __name__ == "__main__":
    main()
