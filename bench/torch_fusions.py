"""The workloads in PyTorch: as their files write them, and with the functions that PyTorch has for them."""

import math
from collections.abc import Callable
from typing import Any

import torch
from cases import Case, Input
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

Form = Callable[..., Any]

AS_WRITTEN = "as written"
TYPES = {
    "bool": torch.bool,
    "i8": torch.int8,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
}
ATTENTION_BACK_ENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}


def _reduction(reduce: Any) -> Any:
    return lambda x, axis=None, keepdims=False: reduce(x) if axis is None else reduce(x, dim=axis, keepdim=keepdims)


_BUILT_INS: dict[str, Any] = {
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
    "layer_norm": lambda x, weight, bias, eps=1e-5: functional.layer_norm(x, x.shape[-1:], weight, bias, eps),
    "max": _reduction(torch.amax),
    "rms_norm": lambda x, weight, eps=1e-6: functional.rms_norm(x, x.shape[-1:], weight, eps),
    "softmax": lambda x, axis=-1: torch.softmax(x, axis),
    "sqrt": lambda x: torch.sqrt(x) if isinstance(x, torch.Tensor) else math.sqrt(x),
    "take": lambda table, indices, axis: functional.embedding(indices, table),
    "transpose": torch.permute,
}


def _batch_norm_relu(x: Any, skip: Any, mu: Any, var: Any, g: Any, b: Any) -> Any:
    return functional.relu(functional.batch_norm(x, mu.flatten(), var.flatten(), g.flatten(), b.flatten()) + skip)


def _residual_rms_norm(x: Any, skip: Any, g: Any) -> Any:
    h = x + skip
    return h, functional.rms_norm(h, g.shape, g, 1e-6)


def _gelu_backward(x: Any, dy: Any) -> Any:
    dx = torch.ops.aten.gelu_backward(dy, x)
    return dx, dx.sum(0)


def _batch_norm_stats(x: Any) -> Any:
    mean, inverse_deviation = torch.batch_norm_stats(x, 0.0)
    return mean.view(1, -1, 1, 1), inverse_deviation.view(1, -1, 1, 1) ** -2


def _bert_qkv(x: Any, w: Any, bias: Any) -> Any:
    return functional.linear(x, w.T, bias).view(-1, 128, 3, 12, 64).permute(2, 0, 3, 1, 4)


def _three_projections(x: Any, *weights: Any) -> Any:
    scaled = x / 64
    return tuple(functional.linear(scaled, w) for w in weights)


def _flex_capped_window(q: torch.Tensor) -> Form:
    """The mask's blocks are found once, outside the timing."""
    length = q.shape[-2]
    blocks = create_block_mask(lambda _b, _h, i, j: (i >= j) & (i - j < 1024), None, None, length, length)
    return lambda *qkv: flex_attention(*qkv, score_mod=lambda s, *_: 50 * torch.tanh(s / 50), block_mask=blocks)


# These run both eagerly and through torch.compile.
_OWN_FUNCTIONS: dict[str, dict[str, Form]] = {
    "burn_gelu": {"gelu": lambda x: functional.gelu(x)},
    "gpt2_bias_gelu": {"gelu": lambda x, b: functional.gelu(x + b, approximate="tanh")},
    "batch_norm_relu": {"batch_norm": _batch_norm_relu},
    "residual_rms_norm": {"rms_norm": _residual_rms_norm},
    "masked_softmax": {"masked_fill": lambda s, keep: (s / 8).masked_fill(~keep, -10000.0).softmax(-1)},
    "cross_entropy": {"cross_entropy": lambda z, label: functional.cross_entropy(z, label[:, 0], reduction="none")},
    "gelu_backward": {"gelu_backward": _gelu_backward},
    "batch_norm_statistics": {"var_mean": lambda x: torch.var_mean(x, [0, 2, 3], correction=0, keepdim=True)[::-1]},
    "gradient_norm": {"vector_norm": lambda g: torch.linalg.vector_norm(g)},
    "matmul_add_relu": {"addmm": lambda a, w, bias: functional.relu(torch.addmm(bias, a, w))},
    "linear_gelu_f16": {"addmm": lambda x, w, bias: functional.gelu(torch.addmm(bias, x, w))},
    "bert_ffn_down": {"linear": lambda h, w, bias, skip: functional.linear(h, w, bias) + skip},
    "bert_qkv": {"linear": _bert_qkv},
    "three_projections": {"linear": _three_projections},
    "product_gelu_bf16": {"linear": lambda x, w, bias: functional.gelu(functional.linear(x, w, bias))},
    "best_match": {"matmul": lambda x, keys: (x @ keys.T).amax(1)},
    "down_and_add": {"addmm": lambda h, w, skip: torch.addmm(skip, h, w.T)},
}
# Each of these is one call into a library, which leaves nothing to compile.
_LIBRARY_CALLS: dict[str, dict[str, Form]] = {
    "batch_norm_statistics": {"batch_norm_stats": _batch_norm_stats},
    "matmul_add_relu": {"addmm_activation": lambda a, w, bias: torch._addmm_activation(bias, a, w)},
}
_ATTENTION: dict[str, Form] = {
    "attention": functional.scaled_dot_product_attention,
    "encoder_attention": functional.scaled_dot_product_attention,
    "padded_attention": functional.scaled_dot_product_attention,
    "causal_attention": lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
    "grouped_decode": functional.scaled_dot_product_attention,
}


def with_each_back_end(function: Form, inputs: list[torch.Tensor]) -> dict[str, Form]:
    """`function` under each back end of scaled_dot_product_attention that takes these inputs."""
    forms: dict[str, Form] = {}
    for name, back_end in ATTENTION_BACK_ENDS.items():

        def form(*tensors: torch.Tensor, back_end: Any = back_end) -> Any:
            with sdpa_kernel(back_end):
                return function(*tensors)

        try:
            form(*inputs)
        except RuntimeError as error:
            if "No available kernel" not in str(error) and "No viable backend" not in str(error):
                raise
        else:
            forms[f"{name} attention"] = form
    return forms


def random_tensor(wanted: Input) -> torch.Tensor:
    dtype = TYPES[wanted.type]
    if dtype.is_floating_point:
        return torch.empty(wanted.shape, device="cuda").uniform_(wanted.low, wanted.high).to(dtype)
    return torch.randint(int(wanted.low), int(wanted.high), wanted.shape, device="cuda").to(dtype)


def _as_list(result: Any) -> list[torch.Tensor]:
    return list(result) if isinstance(result, tuple) else [result]


def _widened(x: torch.Tensor) -> torch.Tensor:
    return x.double() if x.is_floating_point() else x


def exact_outputs(case: Case, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """The file's text, evaluated in f64."""
    scope = case.evaluate({**_BUILT_INS, "cast": lambda x, dtype: _widened(x.to(dtype))})
    return _as_list(scope[case.name](*map(_widened, inputs)))


def _like_a_fusion(form: Form, floats: torch.dtype) -> Form:
    """Its outputs are contiguous, and of the fusion's own float type."""
    return lambda *tensors: [
        (y.to(floats) if y.is_floating_point() else y).contiguous() for y in _as_list(form(*tensors))
    ]


def forms_of(case: Case, inputs: list[torch.Tensor], options: dict[str, Any]) -> dict[str, Form]:
    """Every way in which PyTorch computes a case. `options` are for torch.compile."""
    floats = next(tensor.dtype for tensor in inputs if tensor.is_floating_point())
    compilable = {AS_WRITTEN: case.evaluate(_BUILT_INS)[case.name], **_OWN_FUNCTIONS.get(case.name, {})}
    eager = {**compilable, **_LIBRARY_CALLS.get(case.name, {})}
    if case.name in _ATTENTION:
        eager |= with_each_back_end(_ATTENTION[case.name], inputs)
    forms = {name: _like_a_fusion(form, floats) for name, form in eager.items()}
    compiled = {f"{name}, compiled": forms[name] for name in compilable}
    if case.name == "capped_window_attention":
        compiled["FlexAttention"] = _like_a_fusion(_flex_capped_window(inputs[0]), floats)
    for name, form in compiled.items():
        forms[name] = torch.compile(form, fullgraph=True, dynamic=False, options=options)
    return forms
