"""Functions as NumPy's users write them. `np` is NumPy or `jax.numpy`."""

from collections.abc import Callable
from typing import Any

import numpy

Array = Any


def functions(np: Any) -> dict[str, Callable[..., Array]]:
    def bias_gelu(x: Array, b: Array) -> Array:
        y = x + b
        return 0.5 * y * (1 + np.tanh(0.7978845608 * (y + 0.044715 * y * y * y)))

    def softmax(x: Array) -> Array:
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    def layer_norm(x: Array, w: Array, b: Array) -> Array:
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w + b

    def standardise(x: Array) -> Array:
        return (x - x.mean(0)) / x.std(0)

    def adam(p: Array, g: Array, m: Array, v: Array) -> Array:
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v * v + 0.001 * g * g
        return p - 0.001 * m / (np.sqrt(v) + 0.01), m, v

    def laplacian(u: Array) -> Array:
        return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]

    def nearest(points: Array, centres: Array) -> Array:
        return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(-1).min(1)

    def haversine(a: Array, b: Array, c: Array, d: Array) -> Array:
        return 12742 * np.arcsin(
            np.sqrt((np.sin((c - a) / 2) ** 2 + np.cos(a) * np.cos(c) * np.sin((d - b) / 2) ** 2) / 4 + 0.25)
        )

    def mlp(x: Array, w1: Array, b1: Array, w2: Array) -> Array:
        return np.maximum(x @ w1 + b1, 0) @ w2

    def attention(q: Array, k: Array, v: Array) -> Array:
        return softmax(q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5) @ v

    def small(x: Array, b: Array) -> Array:
        return np.tanh(x + b).sum(axis=-1)

    return {name: function for name, function in locals().items() if name != "np"}


# Each function's type, and its arguments' shapes.
CASES: dict[str, tuple[str, list[tuple[int, ...]]]] = {
    "bias_gelu": ("f32", [(4096, 1024), (1024,)]),
    "softmax": ("f32", [(4096, 1024)]),
    "layer_norm": ("f32", [(4096, 1024), (1024,), (1024,)]),
    "standardise": ("f64", [(50_000, 40)]),
    "adam": ("f32", [(2_000_000,)] * 4),
    "laplacian": ("f64", [(1500, 1500)]),
    "nearest": ("f32", [(100_000, 3), (32, 3)]),
    "haversine": ("f64", [(500_000,)] * 4),
    "mlp": ("f32", [(512, 512), (512, 1024), (1024,), (1024, 512)]),
    "attention": ("f32", [(8, 512, 64)] * 3),
    "small": ("f32", [(64, 256), (256,)]),
}


def arguments_of(name: str) -> list[Array]:
    dtype, shapes = CASES[name]
    random = numpy.random.default_rng(0)
    return [random.standard_normal(shape).astype({"f32": "f4", "f64": "f8"}[dtype]) for shape in shapes]
