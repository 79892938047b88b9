"""Whether two results are the same but for rounding. A time counts only where they are.

The arrays are NumPy's or PyTorch's, so that large ones can be compared on the device that holds them.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

Array = Any

# In units of each type's largest rounding error. The 16-bit types are computed in f32, so they get a few roundings: at
# the operands of a product, and at the output. f32 and f64 get what a million roundings add up to at random, which
# for f32 is an eighth of one rounding to f16 or TF32.
TOLERANCE = {"bf16": 4 * 2.0**-8, "f16": 4 * 2.0**-11, "f32": 1024 * 2.0**-24, "f64": 1024 * 2.0**-53}
# A float that is rounded to an integer may fall the other way in another precision, but only rarely.
SHARE_OFF_BY_ONE = 1e-4


class Mismatch(Exception):
    """A result is wrong."""


def tolerance_for(types: Iterable[str]) -> float:
    """That of the coarsest float type among these."""
    return max((TOLERANCE[name] for name in types if name in TOLERANCE), default=TOLERANCE["f32"])


def _typical_magnitude(values: Array) -> float:
    """A quantile, since a few huge values would inflate a mean until anything passed."""
    sample = np.abs(values[np.random.default_rng(0).integers(len(values), size=4096)].tolist())
    sample = sample[np.isfinite(sample)]
    return float(np.quantile(sample, 0.9)) if sample.size else 0.0


def _float_error(actual: Array, expected: Array) -> float:
    scale = abs(expected) + max(_typical_magnitude(expected), 1e-30)
    with np.errstate(invalid="ignore"):
        errors = abs(actual - expected) / scale
    errors[(actual == expected) | ((actual != actual) & (expected != expected))] = 0
    worst = float(errors.max())
    return math.inf if math.isnan(worst) else worst


def _integer_error(actual: Array, expected: Array) -> float:
    differs = actual != expected
    if int(differs.sum()) > SHARE_OFF_BY_ONE * len(expected):
        return math.inf
    pairs = zip(actual[differs].tolist(), expected[differs].tolist(), strict=True)
    return 0.0 if all(abs(a - b) == 1 for a, b in pairs) else math.inf


def error_of(actual: Array, expected: Array) -> float:
    """The largest error of any element, as a share of its own magnitude plus the array's typical one.

    The second term is for elements in which larger terms cancelled. Other shapes, wrong integers, and infinities or
    NaN on one side only, give an infinite error.
    """
    is_float = "float" in str(expected.dtype)
    if tuple(actual.shape) != tuple(expected.shape) or is_float != ("float" in str(actual.dtype)):
        return math.inf
    if 0 in expected.shape:
        return 0.0
    if is_float and isinstance(expected, np.ndarray):
        expected = expected.astype(np.float64, copy=False)
    return (_float_error if is_float else _integer_error)(actual.reshape(-1), expected.reshape(-1))


def require_agreement(who: str, actual: Iterable[Array], expected: Iterable[Array], tolerance: float) -> float:
    """The largest error of any of the outputs."""
    errors = [error_of(one, other) for one, other in zip(actual, expected, strict=True)]
    for number, error in enumerate(errors):
        if error > tolerance:
            raise Mismatch(f"{who}: output {number} has an error of {error:.1e}, where {tolerance:.1e} is allowed")
    return max(errors)
