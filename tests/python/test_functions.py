"""The table of functions, through both front ends."""

import itertools
import math
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from conftest import assert_same
from expressions import ARRAYS, NUMPY, NUMPY_SOURCES, TORCH

import fusion_cache as fc

TYPES = [np.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]]
UNARY = "negative abs sign sqrt exp floor rint square isnan isfinite invert logical_not reciprocal round sum mean max "
UNARY += "std cumsum argmax any prod signbit"
BINARY = "add subtract multiply divide floor_divide remainder power maximum arctan2 less equal bitwise_and left_shift "
BINARY += "hypot matmul logical_or fmax dot"


def flattened(value):
    return [leaf for item in value for leaf in flattened(item)] if isinstance(value, tuple | list) else [value]


def check_each(expressions, actual, expected):
    ours = iter(flattened(actual))
    for expression, right in zip(expressions, expected, strict=True):
        for leaf in flattened(right):
            assert_same(next(ours), leaf, expression)


def evaluated(expressions, names):
    with np.errstate(all="ignore"):
        return [eval(expression, names) for expression in expressions]


def parsed(imports, results):
    spelt = {"f4": "f32", "i4": "i32", "i8": "i64", "u1": "u8", "b1": "bool"}
    parameters = [f"{name}: {spelt[array.dtype.str[1:]]}{list(array.shape)}" for name, array in ARRAYS.items()]
    return fc.parse_fusions(f"{imports}\ndef f({', '.join(parameters)}): return {results}")[0]


def in_a_file(cache, imports, expressions, expected):
    stars = ["*" * isinstance(right, tuple | list) + text for text, right in zip(expressions, expected, strict=True)]
    return cache.run(parsed(imports, ", ".join(stars)), *ARRAYS.values())


def test_each_expression_keeps_its_released_ids():
    """After adding expressions, run this with FUSION_CACHE_TEST_REPIN=1, which only ever adds lines."""
    ids = {}
    for imports, groups in ("import numpy as np", NUMPY | NUMPY_SOURCES), ("import torch", TORCH):
        ids |= {f"{imports}: {text}": parsed(imports, text).id for group in groups.values() for text in group}
    for text in itertools.chain(*NUMPY.values()):
        ids[f"traced: {text}"] = (
            fc.fuse(lambda arrays, text=text: eval(text, {"np": np, **arrays})).trace(ARRAYS).fusion.id
        )
    file = Path(__file__).with_name("golden_ids.txt")
    golden = {line[17:]: line[:16] for line in file.read_text().splitlines()}
    if os.environ.get("FUSION_CACHE_TEST_REPIN"):
        golden |= {text: id[:16] for text, id in ids.items() if text not in golden}
        file.write_text("".join(f"{id} {text}\n" for text, id in golden.items()))
    assert {text: id[:16] for text, id in ids.items()} == golden


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("group", NUMPY)
def test_numpys_functions_in_a_trace(cache, group):
    fused = fc.fuse(lambda arrays: evaluated(NUMPY[group], {"np": np, **arrays}), cache=cache)
    check_each(NUMPY[group], fused(ARRAYS), evaluated(NUMPY[group], {"np": np, **ARRAYS}))
    fused.trace(ARRAYS).save("traced.fuse")
    assert fc.load_fusions("traced.fuse")[0].id == fused.trace(ARRAYS).fusion.id


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("group", [*NUMPY, *NUMPY_SOURCES])
def test_numpys_functions_in_a_file(cache, group):
    expressions = {**NUMPY, **NUMPY_SOURCES}[group]
    expected = evaluated(expressions, {"np": np, **ARRAYS})
    check_each(expressions, in_a_file(cache, "import numpy as np", expressions, expected), expected)


@pytest.mark.parametrize("group", TORCH)
def test_pytorchs_functions_in_a_file(cache, group):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    names = {"torch": torch, "F": torch.nn.functional, "math": math}
    expected = evaluated(TORCH[group], names | {name: torch.from_numpy(array) for name, array in ARRAYS.items()})
    imports = "import math\nimport torch\nimport torch.nn.functional as F"
    check_each(TORCH[group], in_a_file(cache, imports, TORCH[group], expected), expected)


def test_scipys_and_our_own_functions_in_a_trace(cache):
    x = ARRAYS["x"]
    fused = fc.fuse(
        lambda x: (scipy.special.erf(x), scipy.special.expit(x), fc.ops.softmax(x), fc.ops.gelu(x)), cache=cache
    )
    gelu = x * (1 + scipy.special.erf(x / 2**0.5)) / 2
    assert_same(fused(x), (scipy.special.erf(x), scipy.special.expit(x), scipy.special.softmax(x, -1), gelu))


def check_type(function, *arguments):
    try:
        with np.errstate(all="ignore"):
            expected = function(*arguments).dtype
    except (TypeError, ValueError):
        with pytest.raises(fc.TraceError):
            fc.fuse(function).trace(*arguments)
        return
    assert fc.fuse(function).trace(*arguments).fusion.outputs[0].dtype == expected, (function, arguments)


@pytest.mark.parametrize("name", UNARY.split())
def test_a_function_of_each_type_gives_numpys(name):
    for dtype in TYPES:
        check_type(lambda x: getattr(np, name)(x), np.ones(2, dtype))


@pytest.mark.parametrize("name", BINARY.split())
def test_a_function_of_each_pair_of_types_gives_numpys(name):
    function = getattr(np, name)
    for a, b in itertools.product(TYPES, TYPES):
        check_type(lambda x, y: function(x, y), np.ones(2, a), np.ones(2, b))
    for a, number in itertools.product(TYPES, [True, 2, 2.5, np.float32(2), np.int16(2), np.float64(2)]):
        check_type(lambda x, y: function(x, y), np.ones(2, a), number)
        check_type(lambda x, number=number: function(number, x), np.ones(2, a))


def test_integers_compare_by_their_values(cache):
    signed, unsigned = np.array([-1, 2**62 + 1, 2**62]), np.array([2**64 - 1, 2**62, 2**62], "u8")

    def compare(a, b, n):
        return a < b, b <= a, a == b, a != b, b > -1, b.astype("u1") < n

    assert_same(fc.fuse(compare, cache=cache)(signed, unsigned, 256), compare(signed, unsigned, 256))
