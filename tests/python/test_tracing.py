"""What `fuse` keeps named, what it compiles in, and what it refuses."""

import collections
import dataclasses
import math
import pickle

import numpy as np
import pytest
from conftest import assert_same, tool

import fusion_cache as fc


def random(*shape, dtype="f4"):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


class Counted:
    def __init__(self, function, cache=None):
        self.calls = 0

        def counting(*args):
            self.calls += 1
            return function(*args)

        self.function, self.fused = function, fc.fuse(counting, cache=cache)

    def shapes(self, *args):
        return [port.shape for port in self.fused.trace(*args).fusion.inputs]

    def check(self, *args):
        assert_same(self.fused(*args), self.function(*args))


@pytest.mark.parametrize("first_batch", [1, 5, 8])
def test_a_new_batch_size_is_no_new_trace_or_id(cache, first_batch):
    f = Counted(lambda x, b: np.tanh(x + b).sum(axis=-1), cache)
    ids = {f.fused.trace(random(batch, 8), random(8)).fusion.id for batch in (first_batch, 0, 1, 8, 300)}
    f.check(random(7, 8), random(8))
    (written,) = fc.parse_fusions("def f(x: f32[B, D], b: f32[D]): return sum(tanh(x + b), axis=-1)")
    assert (ids, f.calls) == ({written.id}, 1)


def test_only_the_sizes_that_a_function_needs_become_constants():
    assert Counted(lambda x: x.reshape(x.shape[0], 4, -1)).shapes(random(8, 8)) == [["args0_0", "8"]]
    assert Counted(lambda x: x * np.arange(x.shape[1])).shapes(random(3, 3)) == [["args0_0", "3"]]
    assert Counted(lambda x: x * math.sqrt(x.shape[1])).shapes(random(3, 3)) == [["args0_0", "3"]]
    assert Counted(lambda x: x * np.arange(x.shape[1], like=x)).shapes(random(3, 3)) == [["args0_0", "args0_1"]]
    assert Counted(lambda x, y: x[1:] + y).shapes(random(4), random(3)) == [["args0_0"], ["args0_0 - 1"]]
    assert Counted(lambda x, y: x + y).shapes(random(4, 1), random(4, 3)) == [["args0_0", "1"], ["args0_0", "args1_1"]]


def test_sizes_that_a_trace_does_not_serve_get_another(cache):
    f = Counted(lambda x, y: x[:4, None].sum(0) + y, cache)
    for rows, columns, calls in (6, 3, 1), (4, 3, 1), (2, 3, 2), (9, 1, 3), (7, 3, 3):
        f.check(random(rows, 3), random(columns))
        assert f.calls == calls


def test_a_branch_on_sizes_is_followed(cache):
    def function(x, y):
        assert x.shape == y.shape
        return x + y if x.shape[0] > 4 else x - y

    f = Counted(function, cache)
    for size, calls in (5, 1), (9, 1), (4, 2), (3, 2):
        f.check(random(size), random(size) * 2)
        assert f.calls == calls
    with pytest.raises(AssertionError):
        f.fused(random(5), random(6))


def test_numbers_are_passed_at_launch_unless_their_values_are_needed(cache):
    f = Counted(lambda x, rate, step, axis: (x * rate + step).sum(axis), cache)
    for rate, step, axis, calls in (0.5, 1, 0, 1), (0.1, 2, 0, 1), (0.1, 2, 1, 2), (3.0, -4, 0, 2):
        f.check(random(3, 4), rate, step, axis)
        assert f.calls == calls


def test_arithmetic_on_python_floats_keeps_its_digits(cache):
    f = Counted(lambda x, beta, t: x * (1 - beta) / (1 - beta**t), cache)
    f.check(random(4), 0.9999999, 3)
    Counted(lambda x, s: x * s, cache).check(random(4, dtype="f8"), 0.1)
    assert fc.fuse(lambda x, s: x * s).trace(random(4), 0.1).fusion.scalars[0].dtype == np.float32


@pytest.mark.parametrize("n", [3, -2, 70])
def test_a_power_of_python_integers_is_pythons(cache, n):
    Counted(lambda x, n: x * 2**-n + x / float(2**n), cache).check(random(4), n)


def test_random_numbers_are_not_frozen_silently():
    with pytest.warns(fc.CacheWarning, match="the same random numbers"):
        fc.fuse(lambda x: x * np.random.rand(3)).trace(random(3))
    with pytest.raises(fc.TraceError, match="holds a Generator"):
        fc.fuse(lambda x, generator: x * generator.random(3)).trace(random(3), np.random.default_rng())


def test_a_number_that_does_not_fit_is_never_wrapped():
    f = fc.fuse(lambda x, n: np.minimum(x, n))
    assert f.trace(np.ones(2, "u1"), 200).fusion.outputs[0].dtype == np.uint8
    with pytest.raises(fc.TraceError, match="300 does not fit in u8"):
        f.trace(np.ones(2, "u1"), 300)


def test_a_function_that_keeps_being_traced_gets_a_warning():
    f = fc.fuse(lambda x: x / len(x))
    with pytest.warns(fc.CacheWarning, match="traced 16 times"):
        for size in range(1, 17):
            f.trace(random(size))


def test_containers_options_and_keywords(cache):
    Pair = collections.namedtuple("Pair", "scaled mode")

    @fc.fuse(cache=cache)
    def f(layers, x, *, mode="sum", flip=False):
        """Its own words."""
        for layer in layers:
            x = x @ layer["w"] + layer["b"]
        return {"y": Pair(-x if flip else x, mode), "n": [getattr(np, mode)(x), None]}

    layers, x = [{"w": random(3, 4), "b": random(4)}, {"w": random(4, 2), "b": random(2)}], random(5, 3)
    ours, numpys = f(layers, x, flip=True, mode="max"), f.__wrapped__(layers, x, flip=True, mode="max")
    assert_same([ours["y"].scaled, ours["n"][0]], [numpys["y"].scaled, numpys["n"][0]])
    assert (ours["y"].mode, ours["n"][1], type(ours["n"][0]), f.__doc__) == ("max", None, np.float32, "Its own words.")
    assert (
        f.trace(x=x, layers=layers).fusion.id == f.trace(layers, x).fusion.id != f.trace(layers, x, flip=True).fusion.id
    )


def test_more_axes_than_a_fusion_has_names(cache):
    vectors = [random(3) + i for i in range(70)]
    Counted(lambda x, vectors: x + sum(vectors), cache).check(random(5, 3), vectors)


def test_methods_and_fused_functions_inside_others(cache):
    inner = fc.fuse(np.tanh)

    class Layer:
        weight = random(16, 4)

        @fc.fuse(cache=cache)
        def __call__(self, x):
            assert isinstance(x, np.ndarray) and isinstance(x.shape[0], int)
            return inner(x @ self.weight)

    layer = Layer()
    assert_same(layer(random(3, 16)), np.tanh(random(3, 16) @ Layer.weight))
    assert_same(Layer.__call__.trace(layer, random(9, 16)).constants["constant0"], Layer.weight)


def test_writes_reach_the_arrays_that_numpy_would_change(cache):
    def function(x, k):
        y = x * 2
        alias, row, copy, first = y, y[1], y[[1]], y[0, 0]
        same = y.astype("f4", copy=False)
        same += 1
        y[1:, ::2] *= x[1:, ::2]
        row[-1] = 7
        first += 1
        y[y < 0] = 0
        y[k, k] = x[0, :2]
        np.maximum(y, 0.5, out=y)
        flat = (x + 1).reshape(-1)
        flat /= 2
        return alias, row, copy, first, flat

    Counted(function, cache).check(random(3, 4), np.array([0, 2]))


def branches(x):
    return x if x.sum() > 0 else -x


def changes_its_argument(x):
    x[1:] += 1
    return x


def reads_a_changed_view(x):
    y = x + 1
    flat = y.reshape(-1)
    flat += 1
    return y


def fills_a_plain_array(x):
    total = np.zeros(3, "f4")
    total += x
    return total


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (branches, "branches on the value of a tensor"),
        (lambda x: max(x[0], x[1]), "branches on the value of a tensor"),
        (lambda x: x * float(x[0]), "needs the value of a tensor"),
        (lambda x: x[x > 0], "depends on the mask's values"),
        (lambda x: np.asarray(x), "Leave out np.asarray"),
        (lambda x: np.eye(3)[x.argsort()], "fc.ops.take"),
        (lambda x: np.unique(x), "numpy.unique is not supported"),
        (lambda x: fc.ops.gleu(x), "did you mean 'gelu'"),
        (lambda x: x + x[:2], r"cannot broadcast \[3\] against \[2\]"),
        (lambda x: x[3], "index 3 is out of range"),
        (lambda x: x * 1j, "expected a number, but got complex"),
        (lambda x: None, "returns no array"),
        (changes_its_argument, "never changes its arguments"),
        (reads_a_changed_view, "copy one of the two"),
        (fills_a_plain_array, "cannot go into a plain array"),
    ],
)
def test_what_a_fusion_cannot_do_is_refused_with_its_cause(function, words):
    with pytest.raises(fc.TraceError, match=words):
        fc.fuse(function).trace(random(3))


def test_arguments_that_would_give_wrong_results_are_refused():
    @dataclasses.dataclass
    class Settings:
        scale: float

    f = fc.fuse(lambda x, settings=None: x * 2)
    with pytest.raises(fc.TraceError, match="'settings' holds a Settings"):
        f.trace(random(3), Settings(2))
    with pytest.raises(fc.BadInputError, match="MaskedArray has arithmetic of its own"):
        f.trace(np.ma.masked_less(random(3), 0))
    with pytest.raises(fc.BadInputError, match="not a .*Series; convert it"):
        f.trace(type("Series", (), {"__array__": lambda self: random(3)})())
    with pytest.raises(fc.BadInputError, match="complex64 is not supported"):
        f.trace(np.ones(3, "c8"))


def test_a_traced_value_does_not_outlive_its_trace():
    kept = []
    fc.fuse(lambda x: kept.append(x) or x).trace(random(3))
    with pytest.raises(fc.TraceError, match="outside its own trace"):
        fc.fuse(lambda x: x + kept[0]).trace(random(3))


def test_the_tool_warms_what_python_wrote():
    def scaled(x, gain):
        return np.exp(x) * gain

    fc.fuse(scaled).trace(random(4, 8), 2.0).save("scaled.fuse", x_0=[4, 100])
    tool("warm", "scaled.fuse", "--no-tune", "--cache", "kernels.db")
    cache = fc.Cache("", shipped=["kernels.db"], on_miss="fail")
    assert_same(fc.fuse(scaled, cache=cache)(random(100, 8), 0.5), scaled(random(100, 8), 0.5))


def test_gradients_match_their_formulas(cache):
    def loss(parameters, x):
        return (np.tanh(x @ parameters["w"] + parameters["b"]) ** 2).mean()

    parameters, x = {"w": random(3, 4), "b": random(4)}, random(5, 3)
    y = np.tanh(x @ parameters["w"] + parameters["b"])
    dz = 2 * y * (1 - y**2) / y.size
    value, (flows, dx) = fc.value_and_grad(loss, (0, 1), cache=cache)(parameters, x)
    assert_same([value, flows["w"], flows["b"], dx], [loss(parameters, x), x.T @ dz, dz.sum(0), dz @ parameters["w"].T])


def test_a_gradient_inside_a_function_follows_only_its_own_argument(cache):
    step = fc.fuse(lambda x: x - fc.grad(lambda a, b: (a * a * b).sum())(x, x), cache=cache)
    assert_same(step(random(4)), random(4) - 2 * random(4) ** 2)
    assert_same(fc.grad(fc.grad(lambda t: t**3), cache=cache)(2.0), np.float64(12))
    with pytest.raises(fc.TraceError, match="returns one number"):
        fc.grad(np.tanh).trace(random(4))


def test_gradients_are_right_where_operands_tie(cache):
    slopes = fc.grad(lambda x: np.logaddexp(0, x[0]) + np.hypot(x[1], 2) + np.sinc(x[2]), cache=cache)
    assert_same(slopes(np.array([0, 2, 0], "f4")), np.array([0.5, 0.5**0.5, 0], "f4"))


@fc.fuse
def doubled(x):
    return x * 2


def test_a_fused_function_is_pickled_by_its_name():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
