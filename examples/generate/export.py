#!/usr/bin/env python3
"""Exports a Hugging Face decoder to ONNX with its key cache, and saves its tokenizer beside it.

Needs torch, onnxscript and transformers.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class WithPast(torch.nn.Module):  # type: ignore[misc]
    """A decoder that takes and gives its key cache as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, past: list[torch.Tensor]) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export(model: Any, file: Path) -> None:
    config = model.config
    parts = [f"{layer}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value")]
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    past = [
        torch.zeros(1, heads, 5, config.hidden_size // config.num_attention_heads, dtype=model.dtype) for _ in parts
    ]
    ids = torch.arange(3)[None]
    torch.onnx.export(
        WithPast(model).eval(),
        (ids, torch.ones(1, 8, dtype=torch.int64), ids + 5, past),
        file,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past.{part}" for part in parts)],
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_shapes=({1: "seq"}, {1: "total"}, {1: "seq"}, [{2: "past"}] * len(parts)),
        verbose=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--type", choices=["float32", "float16"], default="float32")
    parser.add_argument(
        "--resize", type=json.loads, help="changes to its configuration, as JSON; the weights are then random"
    )
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    kind, dtype = transformers.AutoModelForCausalLM, getattr(torch, options.type)
    if options.resize:
        model = kind.from_config(transformers.AutoConfig.from_pretrained(options.model, **options.resize), dtype=dtype)
    else:
        model = kind.from_pretrained(options.model, dtype=dtype)
    export(model, options.folder / "model.onnx")
    transformers.AutoTokenizer.from_pretrained(options.model).save_pretrained(options.folder)


if __name__ == "__main__":
    main()
