"""Saves a decoder of two layers, spelt as exporters spell it, and prints ONNX Runtime's greedy tokens as JSON."""

import json
import sys

import numpy as np
import onnx.parser
import onnxruntime

LAYERS, WIDTH, HEADS, HEAD, WORDS, TOKENS = 2, 64, 4, 16, 96, 40
PARTS = [f"{kind}{layer}" for layer in range(LAYERS) for kind in "kv"]
START = """
x0 = Gather(words, ids)  placed = Gather(places, positions)  h0 = Add(x0, placed)
ones = CastLike(mask, positions)  counts = CumSum(ones, one)  keys = Unsqueeze(counts, middle)
queries = Unsqueeze(positions, ends)  next = Add(queries, one)  shown = LessOrEqual(keys, next)
bias = Where(shown, zero, lowest)
"""
LAYER = """
n{i} = RMSNormalization(h{i}, gain{i})
q{i}a = MatMul(n{i}, wq{i})  q{i}b = Reshape(q{i}a, heads)  q{i} = Transpose<perm=[0,2,1,3]>(q{i}b)
k{i}a = MatMul(n{i}, wk{i})  k{i}b = Reshape(k{i}a, heads)  k{i} = Transpose<perm=[0,2,1,3]>(k{i}b)
v{i}a = MatMul(n{i}, wv{i})  v{i}b = Reshape(v{i}a, heads)  v{i} = Transpose<perm=[0,2,1,3]>(v{i}b)
present_k{i} = Concat<axis=2>(past_k{i}, k{i})  present_v{i} = Concat<axis=2>(past_v{i}, v{i})
t{i} = Transpose<perm=[0,1,3,2]>(present_k{i})  s{i} = MatMul(q{i}, t{i})  m{i} = Add(s{i}, bias)
p{i} = Softmax(m{i})  a{i} = MatMul(p{i}, present_v{i})  b{i} = Transpose<perm=[0,2,1,3]>(a{i})
c{i} = Reshape(b{i}, flat)  d{i} = MatMul(c{i}, wo{i})  h{j} = Add(h{i}, d{i})
"""


def decoder():
    random = np.random.default_rng(3)
    weights = {"words": random.normal(size=(WORDS, WIDTH)), "places": random.normal(size=(64, WIDTH))}
    weights |= {"head": random.normal(size=(WIDTH, WORDS)), "zero": np.array(0.0), "lowest": np.array(-1e30)}
    for layer in range(LAYERS):
        weights |= {f"w{kind}{layer}": random.normal(size=(WIDTH, WIDTH)) / 8 for kind in "qkvo"}
        weights[f"gain{layer}"] = random.uniform(0.5, 1, WIDTH)
    integers = {"one": 1, "middle": [1, 2], "ends": [1, 3], "heads": [1, -1, HEADS, HEAD], "flat": [1, -1, WIDTH]}
    pasts = ", ".join(f"float[1, {HEADS}, past, {HEAD}] past_{part}" for part in PARTS)
    presents = ", ".join(f"float[1, {HEADS}, ?, {HEAD}] present_{part}" for part in PARTS)
    body = START + "".join(LAYER.format(i=i, j=i + 1) for i in range(LAYERS)) + f"logits = MatMul(h{LAYERS}, head)"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 23]> g (int64[1, seq] ids, int64[1, total] mask, '
        f"int64[1, seq] positions, {pasts}) => (float[1, seq, {WORDS}] logits, {presents}) {{ {body} }}"
    )
    arrays = {name: x.astype(np.float32) for name, x in weights.items()} | {n: np.array(x) for n, x in integers.items()}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in arrays.items())
    return model


def greedy(session, prompt):
    text, past = list(prompt), [np.zeros((1, HEADS, 0, HEAD), np.float32) for _ in PARTS]
    for _ in range(TOKENS):
        length = past[0].shape[2]
        arrays = [np.array([text[length:]]), np.ones((1, len(text)), np.int64), np.arange(length, len(text))[None]]
        logits, *past = session.run(None, {p.name: x for p, x in zip(session.get_inputs(), arrays + past, strict=True)})
        second, best = np.sort(logits[0, -1])[-2:]
        assert best - second > 1e-3, "a near tie; choose another seed"
        text.append(int(logits[0, -1].argmax()))
    return {"prompt": prompt, "tokens": text[len(prompt) :]}


if __name__ == "__main__":
    onnx.save(decoder(), sys.argv[1])
    session = onnxruntime.InferenceSession(sys.argv[1])
    print(json.dumps([greedy(session, prompt) for prompt in ([5], [7, 1, 90, 33, 2, 2, 64])]))
