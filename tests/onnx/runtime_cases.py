"""Cases for what ONNX's node tests leave out: ONNX Runtime's own operators, functions and branches. The expected
values are ONNX Runtime's."""

import numpy as np
import onnx.parser
import onnxruntime

random = np.random.default_rng(0)
TYPES = {"float32": "float", "int32": "int32", "int64": "int64", "uint8": "uint8"}


def reals(*shape):
    return random.standard_normal(shape).astype(np.float32)


def octets(*shape):
    return random.integers(256, size=shape, dtype=np.uint8)


def i32(values):
    return np.array(values, np.int32)


def case(body, inputs, weights=None, outputs="y", functions="", opset=21):
    ports = ", ".join(f"{TYPES[str(x.dtype)]}{list(x.shape) or ''} {name}" for name, x in inputs.items())
    results = ", ".join(f"float[] {name}" for name in outputs.split())
    opsets = f'"": {opset}, "com.microsoft": 1, "local": 1'
    text = f"<ir_version: 10, opset_import: [{opsets}]> g ({ports}) => ({results}) {{ {body} }} {functions}"
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in (weights or {}).items())
    return model, list(inputs.values()), onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


def grouped_attention(attributes, tokens, past, lengths):
    inputs = {"q": reals(len(lengths), tokens, 64), "k": reals(len(lengths), tokens, 32)}
    inputs |= {"v": reals(*inputs["k"].shape), "pk": reals(len(lengths), 2, past, 16)}
    inputs |= {"pv": reals(*inputs["pk"].shape), "last": i32(lengths) - 1}
    weights = {"total": i32(past + tokens), "cos": reals(16, 8), "sin": reals(16, 8)}
    call = f"com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, {attributes}>"
    outputs = "y nk nv" if len(set(lengths)) == 1 else "y"
    return case(f"y, nk, nv = {call}(q, k, v, pk, pv, last, total, cos, sin)", inputs, weights, outputs)


def cases():
    heads = {"q": reals(2, 3, 16), "k": reals(2, 5, 16), "v": reals(2, 5, 16)}
    attend = "com.microsoft.MultiHeadAttention"
    rows = {"x": reals(2, 3, 8), "skip": reals(2, 3, 8), "g": reals(8), "b": reals(8), "bias": reals(8)}
    return {
        "heads_with_bias_and_padding": case(
            f"y = {attend}<num_heads=2>(q, k, v, bias, keep)",
            heads | {"bias": reals(48), "keep": i32([[1, 1, 0, 1, 0], [1] * 5])},
        ),
        "causal_heads_with_a_past": case(
            f'y, nk, nv = {attend}<num_heads=2, unidirectional=1, scale=0.3>(q, q, q, "", "", add, pk, pv)',
            {"q": heads["q"], "add": reals(1, 2, 3, 7), "pk": reals(2, 2, 4, 8), "pv": reals(2, 2, 4, 8)},
            outputs="y nk nv",
        ),
        "grouped_prompt": grouped_attention("do_rotary=1, local_window_size=3", 6, 0, [6, 6]),
        "grouped_chunk": grouped_attention("do_rotary=1, rotary_interleaved=1, softcap=2.0", 3, 4, [7]),
        "grouped_tokens": grouped_attention("do_rotary=1", 1, 5, [6, 3]),
        "rotary": case(
            "y = com.microsoft.RotaryEmbedding(x, at, cos, sin)",
            {"x": heads["q"], "at": np.array([[0, 1, 2], [5, 3, 1]])},
            {"cos": reals(8, 4), "sin": reals(8, 4)},
        ),
        "four_bits_with_zero_points": case(
            'y = com.microsoft.MatMulNBits<K=72, N=32, bits=4, block_size=32>(x, w, s, z, "", b)',
            {"x": reals(5, 72)},
            {"w": octets(32, 3, 16), "s": reals(32, 3) / 16, "z": octets(32, 2), "b": reals(32)},
        ),
        "eight_bits": case(
            "y = com.microsoft.MatMulNBits<K=64, N=5, bits=8, block_size=16, accuracy_level=4>(x, w, s)",
            {"x": np.sign(reals(1, 64))},
            {"w": octets(5, 4, 16), "s": reals(5, 4) / 256},
        ),
        "quantised_operators": case(
            "a = com.microsoft.QLinearAdd(x, s, z, x, t, z, u, z) m = com.microsoft.QLinearMul(a, u, z, x, s, z, u, z)"
            " p = com.microsoft.QLinearGlobalAveragePool(m, u, z, s, z) h = Flatten(p)"
            " y = com.microsoft.QGemm<transB=1>(h, s, z, w, each, zeros, bias)",
            {"x": octets(2, 4, 3, 3)},
            {name: np.array(scale, np.float32) for name, scale in {"s": 0.0113, "t": 0.0171, "u": 0.0379}.items()}
            | {"z": np.array(120, np.uint8), "w": octets(3, 4), "each": abs(reals(3)), "zeros": octets(3)}
            | {"bias": i32([500, -70, 9])},
        ),
        "resize_by_a_rounded_scale": case(
            'y = Resize<mode="linear">(x, "", s)', {"x": reals(1, 1, 10, 10)}, {"s": np.float32([1, 1, 0.7, 1.3])}
        ),
        "early_resize_both_ways": case(
            "y = Resize(x, s)", {"x": reals(1, 1, 4, 5)}, {"s": np.float32([1, 1, 2, 0.7])}, opset=10
        ),
        "tensorflows_resize": case(
            'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, r, r, n)',
            {"x": reals(1, 1, 4, 5)},
            {"r": np.float32([]), "n": np.array([1, 1, 7, 3])},
            opset=11,
        ),
        "skip_norm": case(
            'y, "", "", sum = com.microsoft.SkipLayerNormalization(x, skip, g, b, bias)', rows, outputs="y sum"
        ),
        "simplified_norms": case(
            "h = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.1>(x, skip, g, bias)"
            " y = SimplifiedLayerNormalization(h, b)",
            rows,
        ),
        "function": case(
            "h = local.Leak<slope=0.5>(x) y = local.Leak<slope=3.0>(h)",
            {"x": reals(6)},
            functions='<domain: "local", opset_import: ["": 21]>'
            " Leak <slope> (a) => (b) { t = Neg(a) b = LeakyRelu<alpha: float = @slope>(t) }",
        ),
        "branch_on_a_size": case(
            "n = Size(x) is_long = Greater(n, four) y = If(is_long) <then_branch = a () => (float[] p) { p = Neg(x) },"
            " else_branch = b () => (float[] q) { q = Abs(x) }>",
            {"x": reals(6)},
            {"four": np.array(4)},
        ),
    }
