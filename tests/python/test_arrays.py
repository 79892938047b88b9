"""Arrays on the host, on the device, and in PyOpenCL."""

import concurrent.futures

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from conftest import assert_same

import fusion_cache as fc

X = np.arange(24, dtype="f4").reshape(4, 6)
(AFFINE,) = fc.parse_fusions("def affine(x: f32[M, N], gain: f32 = 2): return x * gain + 1")


def affine(x):
    return x * 2 + 1


@pytest.fixture(scope="module")
def queue(cache):
    return cl.CommandQueue(cl.Context([cache.queue.device]))


def test_numpy_arrays_may_lie_anyhow(cache):
    fused = fc.fuse(affine, cache=cache)
    unaligned = np.frombuffer(b"?" + X.tobytes(), "f4", offset=1).reshape(X.shape)
    for x in X, X.T, X[::-1, ::2], X.astype(">f4"), unaligned, np.broadcast_to(X[0], X.shape), X[:0], X[1:]:
        assert_same(fused(x), affine(x))
    assert fused(X).flags.writeable


def test_arrays_stay_on_the_device(cache):
    fused = fc.fuse(lambda x, y: x + y)
    result = fused(fused(cache.array(X), X), X)
    assert (type(result), result.shape, result.dtype, result.cache) == (fc.Array, (4, 6), np.float32, cache)
    assert_same(np.asarray(result), 3 * X)
    with pytest.raises(fc.BadInputError, match="another cache's queue"):
        fused(result, fc.Cache("").array(X))


def test_a_launch_writes_into_the_callers_arrays(cache):
    on_device, on_host = cache.array(X), np.empty_like(X)
    cache.launch(AFFINE, [on_device], [on_device], gain=3)
    cache.launch(AFFINE, [on_device], [on_host])
    assert_same(on_host, affine(X * 3 + 1))


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        (lambda cache: cache.run(AFFINE, X.astype("f8")), "'x' must be float32, but is float64"),
        (lambda cache: cache.run(AFFINE, X[0]), r"must have the shape \[M, N\]"),
        (lambda cache: cache.run(AFFINE), "takes 1 input"),
        (lambda cache: cache.run(AFFINE, X, gian=1), "did you mean 'gain'"),
        (lambda cache: cache.launch(AFFINE, [X], [np.empty((6, 4), "f4").T]), "writable and contiguous"),
        (lambda cache: cache.launch(AFFINE, X, X), "list of arrays"),
        (lambda cache: cache.empty((-1, 2), "f4"), "cannot have the shape"),
    ],
)
def test_a_wrong_launch_says_why(cache, launch, words):
    with pytest.raises(ValueError, match=words):
        launch(cache)


def test_pyopencls_arrays_are_used_where_they_are(queue):
    x = cla.to_device(queue, X)
    fused = fc.fuse(affine)
    result = fused(x)
    assert (type(result), result.queue, fc.default_cache(queue).queue) == (cla.Array, queue, queue)
    assert_same(result.get(), affine(X))
    assert_same(fused(x[1:, ::-2].T).get(), affine(X[1:, ::-2].T))
    fc.default_cache(queue).launch(AFFINE, [x], [x])
    assert_same(x.get(), affine(X))


def test_our_arrays_are_shared_with_pyopencl(cache):
    ours = cache.array(X)
    theirs = ours.to_pyopencl()
    cl.enqueue_copy(cache.queue, theirs.data, X + 1)
    assert_same(ours.numpy(), X + 1)
    del ours
    cache.array(-X)
    assert_same(theirs.get(), X + 1)


def test_a_launch_waits_for_another_queue(cache, queue):
    other = cl.CommandQueue(cache.queue.context)
    x, gate = cla.to_device(other, -X), cl.UserEvent(other.context)
    cache.run(AFFINE, x).finish()
    written = cl.enqueue_copy(other, x.data, X, wait_for=[gate], is_blocking=False)
    result = cache.run(AFFINE, x)
    gate.set_status(cl.command_execution_status.COMPLETE)
    written.wait()
    assert_same(result.get(), affine(X))
    with pytest.raises(fc.BadInputError, match="another context"):
        cache.run(AFFINE, cla.to_device(queue, X))


def test_threads_share_a_function(cache):
    fused = fc.fuse(affine, cache=cache)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda i: fused(X + i), range(200))), [affine(X + i) for i in range(200)])


def test_a_call_holds_the_arrays_that_it_took_from_a_container(cache):
    arrays = {"x": cache.array(X)}

    @fc.fuse(cache=cache)
    def swaps_while_traced(given):
        arrays.clear()
        cache.array(-X)
        return affine(given["x"])

    assert_same(swaps_while_traced(arrays).numpy(), affine(X))
