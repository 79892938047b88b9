"""A user's first program. It tunes a function and runs a model, or with "fail", finds both in the cache."""

import sys

import numpy as np

import fusion_cache as fc

cache = fc.Cache(on_miss=sys.argv[2])


@fc.fuse(cache=cache)
def layer(x, b):
    return np.tanh(x + b).sum(axis=-1)


x = np.random.default_rng(0).normal(size=(512, 256)).astype(np.float32)
if sys.argv[2] != "fail":
    layer.trace(x, x[0]).warm(budget=10)
    layer.trace(x, x[0]).save("layer.fuse")
    assert cache.stats().trials > 1
assert np.allclose(layer(x, x[0]), layer.__wrapped__(x, x[0]), atol=1e-4)

model = fc.OnnxModel(cache, sys.argv[1])
inputs = {
    port.name: np.ones([int(size) if size.isdigit() else 4 for size in port.shape], port.dtype) for port in model.inputs
}
assert all(np.isfinite(output).all() for output in model.run(inputs).values())
assert (cache.stats().compiles == 0) == (sys.argv[2] == "fail")
print(cache.device, cache.stats())
