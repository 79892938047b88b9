"""The functions of numpy_functions.py as a careful user of Numba writes them: parallel loops, with fast math."""

from typing import Any

import numba
import numpy as np

Array = Any
F = np.float32
loops = numba.njit(parallel=True, fastmath=True, cache=True, error_model="numpy")


@loops
def bias_gelu(x: Array, b: Array) -> Array:
    out = np.empty_like(x)
    for i in numba.prange(x.shape[0]):
        for j in range(x.shape[1]):
            y = x[i, j] + b[j]
            out[i, j] = F(0.5) * y * (F(1) + np.tanh(F(0.7978845608) * (y + F(0.044715) * y * y * y)))
    return out


@loops
def softmax(x: Array) -> Array:
    out = np.empty_like(x)
    for i in numba.prange(x.shape[0]):
        peak, total = x[i, 0], F(0)
        for j in range(x.shape[1]):
            peak = max(peak, x[i, j])
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - peak)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


@loops
def layer_norm(x: Array, w: Array, b: Array) -> Array:
    out, count = np.empty_like(x), x.shape[1]
    for i in numba.prange(x.shape[0]):
        total, squares = F(0), F(0)
        for j in range(count):
            total += x[i, j]
        mean = total / F(count)
        for j in range(count):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = F(1) / np.sqrt(squares / F(count) + F(1e-5))
        for j in range(count):
            out[i, j] = (x[i, j] - mean) * scale * w[j] + b[j]
    return out


@loops
def standardise(x: Array) -> Array:
    (rows, columns), parts = x.shape, 16
    totals, squares, out = np.zeros((parts, columns)), np.zeros((parts, columns)), np.empty_like(x)
    for part in numba.prange(parts):
        for i in range(part * rows // parts, (part + 1) * rows // parts):
            for j in range(columns):
                totals[part, j] += x[i, j]
    mean = totals.sum(0) / rows
    for part in numba.prange(parts):
        for i in range(part * rows // parts, (part + 1) * rows // parts):
            for j in range(columns):
                squares[part, j] += (x[i, j] - mean[j]) ** 2
    scale = 1 / np.sqrt(squares.sum(0) / rows)
    for i in numba.prange(rows):
        for j in range(columns):
            out[i, j] = (x[i, j] - mean[j]) * scale[j]
    return out


@loops
def adam(p: Array, g: Array, m: Array, v: Array) -> Array:
    new_p, new_m, new_v = np.empty_like(p), np.empty_like(p), np.empty_like(p)
    for i in numba.prange(len(p)):
        first, second = F(0.9) * m[i] + F(0.1) * g[i], F(0.999) * v[i] * v[i] + F(0.001) * g[i] * g[i]
        new_p[i], new_m[i], new_v[i] = p[i] - F(0.001) * first / (np.sqrt(second) + F(0.01)), first, second
    return new_p, new_m, new_v


@loops
def laplacian(u: Array) -> Array:
    out = np.empty((u.shape[0] - 2, u.shape[1] - 2))
    for i in numba.prange(out.shape[0]):
        above, row, below = u[i], u[i + 1], u[i + 2]
        for j in range(out.shape[1]):
            out[i, j] = above[j + 1] + below[j + 1] + row[j] + row[j + 2] - 4 * row[j + 1]
    return out


@loops
def nearest(points: Array, centres: Array) -> Array:
    out = np.empty(len(points), F)
    for i in numba.prange(len(points)):
        least = F(1e30)
        for k in range(len(centres)):
            distance = F(0)
            for d in range(3):
                distance += (points[i, d] - centres[k, d]) * (points[i, d] - centres[k, d])
            least = min(least, distance)
        out[i] = least
    return out


@loops
def haversine(a: Array, b: Array, c: Array, d: Array) -> Array:
    out = np.empty_like(a)
    for i in numba.prange(len(a)):
        h = np.sin((c[i] - a[i]) / 2) ** 2 + np.cos(a[i]) * np.cos(c[i]) * np.sin((d[i] - b[i]) / 2) ** 2
        out[i] = 12742 * np.arcsin(np.sqrt(h / 4 + 0.25))
    return out


@numba.njit(fastmath=True, cache=True)
def mlp(x: Array, w1: Array, b1: Array, w2: Array) -> Array:
    hidden = x @ w1
    for i in range(hidden.shape[0]):
        for j in range(hidden.shape[1]):
            hidden[i, j] = max(hidden[i, j] + b1[j], F(0))
    return hidden @ w2


@numba.njit(fastmath=True, cache=True)
def attention(q: Array, k: Array, v: Array) -> Array:
    out = np.empty_like(v)
    for head in range(len(q)):
        out[head] = softmax((q[head] * F(q.shape[-1] ** -0.5)) @ k[head].T) @ v[head]
    return out


@loops
def small(x: Array, b: Array) -> Array:
    out = np.empty(len(x), F)
    for i in numba.prange(len(x)):
        total = F(0)
        for j in range(x.shape[1]):
            total += np.tanh(x[i, j] + b[j])
        out[i] = total
    return out
