"""The workloads as PyTorch functions. A .fuse file is run as Python here, so use only files that you trust."""

import __future__

import ast
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

TYPES = {
    "bool": torch.bool,
    "i8": torch.int8,
    "u8": torch.uint8,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
}


def _reduction(reduce: Any) -> Any:
    return lambda x, axis=None, keepdims=False: reduce(x) if axis is None else reduce(x, dim=axis, keepdim=keepdims)


def _scope() -> dict[str, Any]:
    functional = torch.nn.functional
    return {
        **TYPES,
        **{
            name: getattr(torch, name)
            for name in ["abs", "clip", "erf", "exp", "reshape", "round", "rsqrt", "sigmoid", "tanh", "where"]
        },
        **{name: getattr(functional, name) for name in ["gelu", "relu", "silu"]},
        **{name: _reduction(getattr(torch, name)) for name in ["argmax", "logsumexp", "mean", "sum"]},
        "arange": lambda count: torch.arange(count, device="cuda"),
        "cast": lambda x, dtype: x.to(dtype),
        "concat": lambda parts, axis: torch.cat(parts, axis),
        "inf": math.inf,
        "layer_norm": lambda x, weight, bias, eps: functional.layer_norm(x, x.shape[-1:], weight, bias, eps),
        "softmax": lambda x, axis: torch.softmax(x, axis),
        "sqrt": lambda x: torch.sqrt(x) if isinstance(x, torch.Tensor) else math.sqrt(x),
        "take": lambda table, indices, axis: functional.embedding(indices, table),
        "transpose": torch.permute,
        "warm": lambda *_, **__: None,
    }


def _random(dtype: torch.dtype, shape: list[int]) -> torch.Tensor:
    if dtype.is_floating_point:
        return torch.empty(shape, dtype=dtype, device="cuda").uniform_(-2, 2)
    return torch.randint(0, {torch.bool: 2, torch.int64: 256}.get(dtype, 128), shape, device="cuda").to(dtype)


def load(file: Path, name: str, sizes: dict[str, int]) -> tuple[Callable[..., Any], list[torch.Tensor]]:
    """The function, and random inputs for it. Its outputs are contiguous and of the fusion's own float type."""
    tree = ast.parse(file.read_text())
    scope = {**_scope(), **sizes}
    exec(compile(tree, str(file), "exec", __future__.annotations.compiler_flag), scope)
    definition = next(node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == name)
    inputs = []
    for argument in definition.args.args:
        if isinstance(argument.annotation, ast.Subscript):
            shape = eval(f"[{ast.unparse(argument.annotation.slice).strip('()')}]", scope)
            inputs.append(_random(TYPES[ast.unparse(argument.annotation.value)], shape))
    floats = next(tensor.dtype for tensor in inputs if tensor.is_floating_point())
    body = scope[name]

    def function(*tensors: torch.Tensor) -> list[torch.Tensor]:
        result = body(*tensors)
        outputs = result if isinstance(result, tuple) else [result]
        return [(y.to(floats) if y.is_floating_point() else y).contiguous() for y in outputs]

    return function, inputs
