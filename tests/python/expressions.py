"""Expressions of the arrays below, which mean the same in a trace, in a `.fuse` file and in their own library."""

import numpy as np

_random = np.random.default_rng(0)
ARRAYS = {
    "x": _random.normal(size=(4, 6)).astype("f4"),
    "y": _random.normal(size=(4, 6)).astype("f4"),
    "v": _random.normal(size=6).astype("f4"),
    "w": _random.normal(size=(6, 6)).astype("f4"),
    "t": _random.normal(size=(2, 4, 6)).astype("f4"),
    "image": _random.normal(size=(2, 4, 5, 6)).astype("f4"),
    "odd": np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 2.5], "f4"),
    "i": _random.integers(-9, 9, (4, 6)).astype("i4"),
    "u": _random.integers(0, 255, (4, 6)).astype("u1"),
    "k": np.array([5, 0, 2, 2]),
    "m": _random.random((4, 6)) < 0.5,
}


def _groups(**texts):
    return {
        name: [each.strip() for line in text.splitlines() for each in line.split(";") if each.strip()]
        for name, text in texts.items()
    }


NUMPY = _groups(
    elementwise="""
        np.add(x, i); np.subtract(2, x); np.multiply(m, x); np.divide(i, 4); np.floor_divide(i, 4); np.mod(i, 4)
        np.power(x, 2); np.float_power(u, 0.5); np.negative(i); np.absolute(i); np.fabs(i); np.square(m); np.rint(x)
        np.reciprocal(x); np.cbrt(x); np.hypot(x, y); np.logaddexp(x, y); np.copysign(x, y); np.sinc(x); np.deg2rad(x)
        np.heaviside(x, y); np.round(x, 2); np.round(i * 7, -1); np.clip(x, None, 0.5); np.clip(i, -2, 2.5); x.clip(0)
        np.logical_and(x, m); np.logical_not(i); np.logical_xor(m, i); np.left_shift(i, 2); np.invert(u); m + m; m * 2
        np.where(m, i, x); np.where(i, x, 0); np.isclose(x, y, atol=0.5); u < 300; u == -1; 1 - m; m > (x > 0)
        np.select([x > 1, x > 0], [x, y], 2); np.divmod(i, 4); x.astype(np.int8); np.exp(u // 64); np.sign(i)
    """,
    special="""
        np.cbrt(odd); np.floor(np.cbrt(np.full_like(v, 1000, dtype=np.float64))); np.nanstd(odd[::5])
        np.isfinite(odd); np.isposinf(odd); np.signbit(odd[1:]); np.fmax(odd, v); np.fmin(v, odd); np.nan_to_num(odd)
        np.hypot(odd, odd[::-1]); np.logaddexp(odd, odd); np.isclose(odd, odd); np.nan_to_num(odd, nan=1, posinf=2)
        np.nansum(odd[::5]); np.nanmean(odd[::5]); np.nanmax(odd); np.nanmin(odd[:1]); np.median(odd)
    """,
    reductions="""
        x.sum().sum(0); x.max().any(-1); x.min().argmax(0); np.cumsum(x.max(), 0); np.repeat(x.max(), 2, -1)
        x.sum(axis=-1); u.sum(); m.sum(0); np.sum(i, axis=(0, 1), dtype=np.float32); i.mean(1, keepdims=True); m.mean()
        np.prod(x, 1); x.max(1); np.amin(i, axis=0); np.ptp(x, axis=1); m.any(0); np.all(i, axis=1); x.argmax(1)
        x.var(1); np.std(x, axis=1, ddof=1); np.count_nonzero(i, axis=1); np.average(x, axis=1, weights=np.abs(v))
        np.linalg.norm(x); np.linalg.norm(x, 1, axis=1); np.linalg.norm(x, np.inf, 1, True); np.linalg.norm(v, 3)
    """,
    orders="""
        np.diff(x, prepend=x[:, :2], append=x[0, 0]); np.sum(x, where=m); np.allclose(x, y)
        np.median(x, axis=1); np.median(i, axis=1, keepdims=True); np.sort(x); np.argsort(x, axis=1); x.cumsum(1)
        np.cumsum(m); np.diff(x); np.diff(i, 2, axis=0); np.trace(w, 1); np.convolve(v, v[:3], "same")
        np.correlate(v, v[:2], "full"); np.convolve(v, v[:4], "same")
    """,
    products="""
        np.cross(x[:, :3], y[:, 3:]); np.cov(x); u @ np.array([77, 150, 29, 1, 2, 3]) >> 8; u * [200] + u
        x @ w; np.dot(x, v); x.dot(w); np.outer(v, k); np.inner(x, y); np.tensordot(t, x, 2); m @ m.T; i @ i.T
        np.einsum("bij,jk->bki", t, w); np.einsum("ii", w); np.dot(x, t.mT); np.vecdot(x, y); np.vdot(x, y)
    """,
    views="""
        x.T; t.mT; t.transpose(2, 0, 1); t.transpose(); np.swapaxes(t, 0, -1); np.moveaxis(t, [0, 1], [-1, 0])
        x.reshape(-1); x.reshape(2, -1, 3); np.reshape(t, (t.shape[0], -1)); x.ravel(); x.flatten(); x[None].squeeze()
        np.expand_dims(x, (0, -1)); np.flip(t, (0, 2)); np.fliplr(x)
        np.roll(x, 8, 1); np.roll(x, -1); np.tile(v, (2, 2))
        np.repeat(x, 2, axis=0); v.repeat(2); np.concatenate([x, i], axis=1); np.stack([x, y], -1); np.hstack([x, y])
        np.vstack([v, x]); np.column_stack([k, x]); np.split(x, 2, axis=1); np.split(x, [1, 4], 1); np.array_split(v, 4)
        np.tril(x); np.triu(m, 1); np.diag(w); np.diag(v, -1); np.diagonal(t, 1, 1, 2); np.broadcast_to(v, x.shape)
        np.pad(x, ((1, 0), (0, 2)), mode="edge"); np.lib.stride_tricks.sliding_window_view(x, 3, axis=1)
        np.meshgrid(v, k); np.append(v, x); np.zeros_like(i); np.full_like(x, 2, dtype=np.int8); np.atleast_2d(v)
    """,
    indices="""
        x[1:, ::-2]; x[-1]; t[..., None, 0]; w[k]; x[:, k]; x[[0, 2], [1, 3]]; x[np.arange(4), k]; t[0, :, k]; x[:10]
        np.take(x, k, axis=1); np.take_along_axis(x, k[:, None], 1); x[: x.shape[0] // 2]; x / x.size + x.ndim
        image[k // 4, :, k // 2]; x * len(x)
    """,
)

# A trace sees these only with `like=`, since they take no array.
NUMPY_SOURCES = _groups(
    sources="""
        np.linspace(-3, 3, 5, dtype=int); np.linspace(v[0], v[1], 3); np.where(m, 200, 100) + u
        np.zeros((2, 3), np.int8); np.ones(x.shape, dtype=x.dtype); np.full((2,), 7, np.float32); np.arange(1, 9, 3)
        np.arange(0, 1, 0.25); np.linspace(0, 1, 7); np.eye(3, 4, 1, dtype=np.float32); np.tri(3, dtype=bool)
        np.array([[1, 2], [3, 4]], dtype=np.uint8); x * np.float32(0.5); x.clip(np.finfo(x.dtype).eps)
    """
)

TORCH = _groups(
    elementwise="""
        x.add(y, alpha=2); torch.sub(x, i); x.mul(m); i.div(4); i.div(4, rounding_mode="trunc"); x.pow(2); x.neg()
        x.abs().rsqrt(); x.clamp(min=0); x.clamp_max(0.5); x.lerp(y, 0.25); x.masked_fill(m, float("-inf")); i * 0.5
        x.where(m, y); torch.where(m, x, 0.0); x.gt(0); u.float() / 255; x.long(); x.to(torch.float16); i.type_as(x)
        F.gelu(x); F.gelu(x, approximate="tanh"); F.leaky_relu(x, 0.1); F.elu(x); F.hardswish(x); F.mish(x); i.exp()
        F.logsigmoid(x); F.softplus(x, beta=2); F.dropout(x, 0.1, training=False); torch.max(x, y); x * k[0].double()
        x / math.sqrt(x.size(-1)); x.masked_fill(~m, torch.finfo(x.dtype).min); torch.addcmul(x, y, y, value=0.5)
    """,
    reductions="""
        torch.sum(x, dim=()); odd.sign(); torch.cdist(x, y); F.adaptive_avg_pool2d(image, 1); F.relu(x, inplace=False)
        x.sum(dim=-1, keepdim=True); u.sum(); x.mean(1, True); x.var(1); x.std(dim=1, unbiased=False); x.max()
        x.max(1).values; x.min(dim=1, keepdim=True)[1]; torch.var_mean(x, dim=1, correction=0); x.amax(dim=1)
        x.norm(dim=1); x.norm(1); x.logsumexp(1); x.softmax(-1); F.log_softmax(x, dim=1); F.normalize(x); m.any(dim=1)
        F.layer_norm(x, (6,), v); F.layer_norm(t, t.shape[1:]); F.rms_norm(x, [6], v); F.cosine_similarity(x, y)
    """,
    losses="""
        F.cross_entropy(x, k, v.abs()); F.cross_entropy(x, k, v.abs(), ignore_index=0, label_smoothing=0.1)
        F.cross_entropy(x, y.softmax(1), v.abs(), label_smoothing=0.1); F.nll_loss(x, k, v, reduction="sum")
        F.huber_loss(x, y, delta=0.5); F.smooth_l1_loss(x, y, beta=2.0); F.binary_cross_entropy(x.sigmoid(), m.float())
        F.cross_entropy(x, k); F.cross_entropy(x, k, ignore_index=2); F.cross_entropy(x, y.softmax(1), reduction="none")
        F.mse_loss(x, y); F.l1_loss(x, y, reduction="sum"); F.binary_cross_entropy_with_logits(x, m.float())
        x.sort(descending=True); x.topk(2).indices; x.cumsum(1)
    """,
    layers="""
        F.linear(x, w, v); torch.bmm(t, t.mT); torch.einsum("ij,kj", x, y); F.embedding(k, w); F.one_hot(k, 6)
        F.scaled_dot_product_attention(t, t, t, is_causal=True); F.scaled_dot_product_attention(t, t, t, m[:, :4])
        F.conv2d(image, image[:, :, :3, :3], padding=1); F.max_pool2d(image, 2); F.unfold(image, (2, 3), padding=1)
        F.group_norm(image, 2, x[:, 0], y[:, 0]); F.batch_norm(image, x[:, 0], y[:, 0].abs()); F.glu(x)
    """,
    views="""
        t.transpose(0, 1); x.t(); t.permute(2, 0, 1)
        x.view(-1, 3); t.flatten(1); x.unflatten(1, (2, 3)); x.unsqueeze(1)
        x[:, :1].squeeze(1); x.squeeze(0); v.expand(2, -1); x.repeat(2, 1, 2); x.repeat_interleave(2, dim=1); t.unbind()
        torch.cat([x, y], dim=1); torch.stack((x, y), dim=1); x.chunk(4, dim=1); x.split(4, 1); x.split([1, 5], dim=-1)
        x.narrow(1, -3, 2); x.flip(0, 1); x.roll(1, dims=1); x.triu(diagonal=1); x.unfold(1, 3, 2); F.pad(x, (1, 2))
        F.pad(t, (1, 1), mode="replicate"); x.gather(1, k[:2, None]); x.index_select(1, k); torch.zeros(2, 3)
        torch.arange(0, 6, 2, device=x.device).float(); torch.linspace(0, 1, 5); torch.eye(3); torch.tensor([1.5, 2])
        x.scatter_add(1, k[:, None], y); torch.ones_like(m); x.new_zeros(2)
    """,
)
