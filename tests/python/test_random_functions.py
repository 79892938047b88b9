"""Seeded random NumPy functions, traced."""

import os

import numpy as np
import pytest
from conftest import assert_same

import fusion_cache as fc

FIRST_SEED = int(os.environ.get("FUSION_CACHE_TEST_SEED", "0"))
COUNT = int(os.environ.get("FUSION_CACHE_TEST_FUNCTIONS", "24"))

# Inputs are multiples of 1/4, so that comparisons and roundings do not hang on the last digit. These steps keep that.
EXACT = """
    a + b; a - b; a * b; -a; abs(a); a + 1; 0.5 * a; a * n; a - s; a % 3; a // 2; a > b; a == b; a <= 0; a & b; ~a
    np.maximum(a, b); np.where(a > 0, a, b); np.where(a < b, 1, 0.5); np.clip(a, 0, 2); np.floor(a); np.sign(a)
    a.astype('f4'); a.astype('f8'); a.astype(bool); abs(a).astype('i2'); a * np.float32(2); a + np.int8(1)
    a.sum(axis); a.max(axis, keepdims=True); np.min(a)
    a.argmax(axis); a.any(axis); np.cumsum(a, axis); np.sort(a, axis)
    a.T; a[::-1]; a[1:]; a[..., :2]; a[0]; a[:, None]; a[..., ::2]; a.reshape(-1); a.reshape(a.shape[0], -1)
    np.concatenate([a, b], axis); np.stack([a, b], axis)
    np.roll(a, n, axis); np.repeat(a, 2, axis); np.diff(a, axis=axis)
    a @ b.T; np.tril(a); np.pad(a, 1); a + a.shape[axis]; a + [1, 2, 3]; a[[1, 0]]; np.flip(a, axis)
    assigned(a, (slice(1, None),), b[1:]); assigned(a, (..., 0), 1)
    assigned(a, a > 0, 0); assigned(a, slice(None, None, 2), 1)
"""
LAST = """
    np.tanh(a); np.exp(-abs(a * 1.0)); np.sqrt(abs(a))
    a / (abs(b) + 1.0); a.mean(axis); np.std(a * 1.0, axis); np.sin(a / 8)
    a / np.sqrt(a.shape[-1]); np.log1p(abs(a)); (a * 1.0) ** 2; np.hypot(a, b); np.linalg.norm(a * 1.0, axis=axis)
"""


def assigned(a, index, value):
    a = a.copy()
    a[index] = value
    return a


def applied(step, values, n, s):
    text, a, b, axis = step
    return eval(text, {"np": np, "assigned": assigned, "a": values[a], "b": values[b], "axis": axis, "n": n, "s": s})


def random_arrays(random, shapes, types):
    quarters = [
        random.integers(0 if np.dtype(code).kind in "ub" else -8, 8, shape)
        for shape, code in zip(shapes, types, strict=True)
    ]
    return [(each / 4 if code[0] == "f" else each).astype(code) for each, code in zip(quarters, types, strict=True)]


def random_steps(random, arrays):
    """Only those that NumPy takes, with values that their types hold exactly."""
    values, steps = list(arrays), []
    while len(steps) < 9:
        choices = [
            each.strip() for each in (EXACT if len(steps) < 8 else LAST).replace("\n", ";").split(";") if each.strip()
        ]
        a = len(values) - 1 - min(int(random.exponential(1.5)), len(values) - 1)
        step = (str(random.choice(choices)), a, int(random.integers(len(values))), int(random.integers(-2, 2)))
        try:
            with np.errstate(all="raise"):
                value = applied(step, values, 2, 0.25)
        except (ArithmeticError, TypeError, ValueError, IndexError):
            continue
        if (
            0 < value.size <= 500
            and value.ndim <= 5
            and (
                value.dtype.kind != "f"
                or (np.abs(value).max() < 100 and (len(steps) == 8 or (value * 16 % 1 == 0).all()))
            )
        ):
            values.append(value)
            steps.append(step)
    return steps


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + COUNT))
def test_a_random_function_gives_numpys_results_shapes_and_types(cache, seed):
    random = np.random.default_rng(seed)
    rows, columns = map(int, random.integers(1, 6, 2))
    shapes = [
        (rows, columns),
        *[[(rows, columns), (columns,), (rows, 1), (2, rows, columns)][i] for i in random.integers(4, size=2)],
    ]
    types = list(random.choice(["f4", "f4", "f4", "f8", "f2", "i4", "i8", "i1", "u1", "u4", "?"], 3))
    arrays = random_arrays(random, shapes, types)
    steps = random_steps(random, arrays)

    def function(x, y, z, n, s):
        values = [x, y, z]
        for step in steps:
            values.append(applied(step, values, n, s))
        return values[-3:]

    fused = fc.fuse(function, cache=cache)
    assert_same(fused(*arrays, 2, 0.25), function(*arrays, 2, 0.25), str(steps))
    trace = fused.trace(*arrays, 2, 0.25)
    trace.save("random.fuse")
    assert fc.load_fusions("random.fuse")[0].id == trace.fusion.id

    # At other sizes, the trace either serves or is made again. Its shapes are checked here without a launch.
    others = random_arrays(random, [[size + 3 * (size == rows) for size in shape] for shape in shapes], types)
    try:
        with np.errstate(all="ignore"):
            expected = function(*others, 2, 0.25)
    except (ValueError, IndexError):
        return
    again = fused.trace(*others, 2, 0.25)
    shapes = [tuple(eval(size, dict(again.sizes)) for size in port.shape) for port in again.fusion.outputs]
    assert shapes == [np.shape(value) for value in expected], steps
