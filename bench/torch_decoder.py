#!/usr/bin/env python3
"""What example-generate does, with torch.compile in a CUDA graph: torch_decoder.py MODEL.onnx COUNT

The model is a Llama with tied embeddings, whose weights are read from the export. Its key cache is static, the
projections that share an input are joined, and only the step of one token is compiled.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from torch_clock import TUNED

import onnx

EPSILON = 1e-5


class Llama:
    def __init__(self, file: Path, capacity: int, dtype: Any) -> None:
        graph = onnx.load(file).graph
        weights = {
            each.name: torch.from_numpy(onnx.numpy_helper.to_array(each).copy()).cuda() for each in graph.initializer
        }

        def named(ending: str) -> list[Any]:
            return [value.to(dtype) for name, value in weights.items() if name.endswith(ending)]

        factors = [node.input[1] for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
        matrices = [weights[name].to(dtype).T for name in factors]
        self.layers = [
            (torch.cat([q, k, v]).contiguous(), o.contiguous(), torch.cat([gate, up]).contiguous(), down.contiguous())
            for q, k, v, o, gate, up, down in zip(*(matrices[i::7] for i in range(7)), strict=True)
        ]
        self.norms = list(zip(named("input_layernorm.weight"), named("post_attention_layernorm.weight"), strict=True))
        (self.last_norm,), (self.words,) = named("model.norm.weight"), named("lm_head.weight")
        _, self.groups, _, self.width = (size.dim_value for size in graph.input[3].type.tensor_type.shape.dim)
        self.places = torch.arange(capacity, device="cuda")
        # Found by their number, since an exporter that folds constants renames them.
        (frequencies,) = (value.float().flatten() for value in weights.values() if value.numel() == self.width // 2)
        angles = (self.places[:, None] * frequencies).repeat(1, 2)
        self.cos, self.sin = angles.cos().to(dtype), angles.sin().to(dtype)
        shape = self.groups, capacity, self.width
        self.caches = [[torch.zeros(shape, dtype=dtype, device="cuda") for _ in range(2)] for _ in self.layers]

    def attend(self, projected: Any, positions: Any, keys: Any, values: Any) -> Any:
        heads = projected.view(len(positions), -1, self.width).transpose(0, 1)
        turning, v = heads[: -self.groups], heads[-self.groups :]
        low, high = turning.chunk(2, -1)
        turned = turning * self.cos[positions] + torch.cat([-high, low], -1) * self.sin[positions]
        keys[:, positions], values[:, positions] = turned[-self.groups :], v
        q = turned[: -self.groups].reshape(self.groups, -1, len(positions), self.width) * self.width**-0.5
        if len(positions) > 1:
            scores = (q @ keys[:, None].transpose(2, 3)).masked_fill(self.places > positions[:, None], -torch.inf)
            return (scores.softmax(-1) @ values[:, None]).flatten(0, 1).transpose(0, 1).flatten(1)
        # As sums, which the compiler fuses, where it would leave batched products to a library.
        scores = (q.float() * keys[:, None]).sum(-1).masked_fill(self.places > positions, -torch.inf)
        return (scores.softmax(-1)[..., None] * values[:, None]).sum(2).to(v.dtype).view(1, -1)

    def logits(self, tokens: Any, positions: Any) -> Any:
        def norm(x: Any, gain: Any) -> Any:
            return functional.rms_norm(x, gain.shape, gain, EPSILON)

        x = self.words[tokens]
        for (qkv, o, gate_up, down), (first, second), cache in zip(self.layers, self.norms, self.caches, strict=True):
            x = x + self.attend(norm(x, first) @ qkv.T, positions, *cache) @ o.T
            gate, up = (norm(x, second) @ gate_up.T).chunk(2, -1)
            x = x + (functional.silu(gate) * up) @ down.T
        return norm(x, self.last_norm) @ self.words.T


def main() -> None:
    torch.set_grad_enabled(False)
    prompt, count = torch.tensor(list(map(int, sys.stdin.read().split())), device="cuda"), int(sys.argv[2])
    model = Llama(Path(sys.argv[1]), (len(prompt) + count + 15) // 16 * 16, torch.float16)
    token = model.logits(prompt, model.places[: len(prompt)])[-1:].argmax(-1)
    print(token.item(), flush=True)

    position = torch.tensor([len(prompt)], device="cuda")
    step = torch.compile(lambda t, p: model.logits(t, p).argmax(-1), fullgraph=True, dynamic=False, options=TUNED)
    for _ in range(3):
        step(token, position)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        token.copy_(step(token, position))
        position += 1
    copy, copied = torch.empty(1, dtype=torch.int64, pin_memory=True), torch.cuda.Event()
    graph.replay()
    for made in range(1, count):
        copy.copy_(token, non_blocking=True)
        copied.record()
        if made + 1 < count:
            graph.replay()
        copied.synchronize()
        print(copy.item(), flush=True)


if __name__ == "__main__":
    main()
