"""A .fuse file's fusions at given sizes, and inputs for them. The file is run as Python, so use only trusted ones."""

import __future__

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from agreement import Array, tolerance_for
from programs import each

# For each input that holds indices, the input and the axis that they span.
INDEXED = {"ids": ("table", 0), "label": ("z", -1)}
FLOATS = {"f16": np.float16, "bf16": np.float32, "f32": np.float32, "f64": np.float64}  # as .npy files hold them


@dataclass(frozen=True)
class Input:
    """Its values are uniform from `low` up to `high`."""

    name: str
    type: str
    shape: tuple[int, ...]
    low: float
    high: float

    def random(self, generator: np.random.Generator) -> Array:
        if self.type in FLOATS:
            return generator.uniform(self.low, self.high, self.shape).astype(FLOATS[self.type])
        stored = "bool" if self.type == "bool" else f"{self.type[0]}{int(self.type[1:]) // 8}"
        return generator.integers(int(self.low), int(self.high), self.shape).astype(stored)


@dataclass(frozen=True)
class Case:
    file: Path
    name: str
    sizes: Mapping[str, int]

    def __str__(self) -> str:
        return f"{self.name} {', '.join(f'{name}={size}' for name, size in self.sizes.items())}".strip()

    def selection(self) -> list[object]:
        """The arguments with which fusion-cache takes this case alone."""
        return [self.file, "--only", self.name, *each("--dim", self.sizes)]

    def evaluate(self, functions: Mapping[str, object]) -> dict[str, Any]:
        """All that the file defines, where its built-in names mean these."""
        scope = {**functions, **self.sizes, "warm": lambda *_, **__: None}
        exec(compile(self.file.read_text(), self.file, "exec", __future__.annotations.compiler_flag), scope)
        return scope

    def inputs(self) -> list[Input]:
        """The tensors. Scalars keep their defaults."""
        scope = self.evaluate({})
        types, shapes = {}, {}
        for name, text in scope[self.name].__annotations__.items():
            if isinstance(annotation := ast.parse(text, mode="eval").body, ast.Subscript):
                shape = eval(ast.unparse(annotation.slice), scope)
                types[name] = ast.unparse(annotation.value)
                shapes[name] = shape if isinstance(shape, tuple) else (shape,)
        return [Input(name, types[name], shapes[name], *_range(name, types[name], shapes)) for name in types]

    def output_names(self) -> list[str]:
        tree = ast.parse(self.file.read_text())
        body = next(node.body for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == self.name)
        returned = next(node.value for node in body if isinstance(node, ast.Return))
        values = returned.elts if isinstance(returned, ast.Tuple) else [returned]
        return [value.id if isinstance(value, ast.Name) else f"out{i}" for i, value in enumerate(values)]

    def tolerance(self) -> float:
        return tolerance_for(tensor.type for tensor in self.inputs())


def _range(name: str, type_name: str, shapes: Mapping[str, tuple[int, ...]]) -> tuple[float, float]:
    if type_name in FLOATS:
        # A negative variance would make the results NaN, which agree whatever else is computed.
        return (0.1 if name == "var" else -2, 2)
    if name in INDEXED:
        table, axis = INDEXED[name]
        return 0, shapes[table][axis]
    return {"bool": (0, 2), "i8": (-128, 128)}.get(type_name, (0, 256))


def save_inputs(arrays: Mapping[str, Array], folder: Path) -> list[str]:
    """The arguments that give them to `fusion-cache run`."""
    folder.mkdir(exist_ok=True)
    files = {name: folder / f"{name}.npy" for name in arrays}
    for name, file in files.items():
        np.save(file, arrays[name])
    return each("--input", files)


def load_outputs(result: Mapping[str, Any]) -> dict[str, Array]:
    """Those of an item of `results`, from a run with --output-dir."""
    return {name: np.load(file) for name, file in result["files"].items()}
