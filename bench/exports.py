#!/usr/bin/env python3
"""Exports models to ONNX with today's tools, for models.py. Beside each file it saves inputs, as NAME.npz.

The published ones have their real weights. `--small` adds many architectures with few, random weights.
Needs torch, onnxscript, transformers, timm and onnxruntime.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

Example = tuple[torch.nn.Module, dict[str, torch.Tensor]]
FEW = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64, "vocab_size": 99}
DECODER = FEW | {"num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0}
SMALL_TEXT: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["roberta", "albert", "electra", "deberta-v2", "mpnet", "gpt_neox", "phi"], FEW),
    **dict.fromkeys(["mistral", "qwen2", "qwen3", "gemma2"], DECODER),
    "modernbert": FEW | {"pad_token_id": 0},
    "opt": FEW | {"ffn_dim": 64, "word_embed_proj_dim": 32},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "vocab_size": 99},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4, "vocab_size": 99},
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 64, "vocab_size": 99},
}
SMALL_IMAGES = ["test_efficientnet", "test_convnext", "test_vit", "test_resnet", "test_nfnet", "mobilenetv3_small_050"]


class First(torch.nn.Module):  # type: ignore[misc]
    """A Hugging Face model with tensors for inputs, and its first result for an output."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


class UNet(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        nn = torch.nn
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 8), nn.SiLU())
        self.down = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(8, 16, 3, padding=2, dilation=2), nn.InstanceNorm2d(16))
        self.ups = nn.ModuleList(
            [nn.ConvTranspose2d(16, 8, 4, 2, 1), nn.Upsample(scale_factor=2, mode="bilinear"), nn.PixelShuffle(2)]
        )
        self.last = nn.Conv2d(36, 2, 1)

    def forward(self, x: torch.Tensor) -> Any:
        skip = self.first(x)
        low = self.down(skip)
        return self.last(torch.cat([skip, *(up(low) for up in self.ups)], 1))


def tokens(length: int, vocabulary: int) -> dict[str, torch.Tensor]:
    mask = torch.ones(2, length, dtype=torch.int64)
    mask[1, -3:] = 0
    return {"input_ids": torch.randint(3, vocabulary, mask.shape), "attention_mask": mask}


def wrapped(model: Any, inputs: dict[str, torch.Tensor]) -> Example:
    model.config.use_cache = False
    return First(model, list(inputs)), inputs


def small(kind: str, sizes: dict[str, Any], inputs: dict[str, torch.Tensor]) -> Example:
    return wrapped(transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)), inputs)


def from_timm(name: str, pretrained: bool) -> Example:
    model = timm.create_model(name, pretrained=pretrained)
    return model, {"pixels": torch.randn(2, *model.pretrained_cfg["input_size"])}


def published() -> dict[str, Callable[[], Example]]:
    speech = {"input_features": torch.randn(2, 80, 3000), "decoder_input_ids": torch.randint(50000, (2, 9))}
    return {
        "minilm": lambda: wrapped(
            transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2"), tokens(20, 30000)
        ),
        "resnet18": partial(from_timm, "resnet18.a1_in1k", True),
        "vit": lambda: wrapped(
            transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"),
            {"pixel_values": torch.randn(2, 3, 224, 224)},
        ),
        "whisper": lambda: wrapped(
            transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny"), speech
        ),
    }


def with_random_weights() -> dict[str, Callable[[], Example]]:
    text, image = tokens(12, 99), {"pixel_values": torch.randn(2, 3, 32, 32)}
    audio = FEW | {"conv_dim": [16] * 3, "conv_stride": [5, 2, 2], "conv_kernel": [10, 3, 3]}
    return {
        **{kind: partial(small, kind, sizes, text) for kind, sizes in SMALL_TEXT.items()},
        **{name: partial(from_timm, name, False) for name in SMALL_IMAGES},
        "dinov2": partial(small, "dinov2", FEW | {"image_size": 48, "patch_size": 8}, image),
        "segformer": partial(small, "segformer", {"depths": [1] * 4}, {"pixel_values": torch.randn(2, 3, 64, 64)}),
        "wav2vec2": partial(small, "wav2vec2", audio, {"input_values": torch.randn(2, 800)}),
        "unet": lambda: (UNet(), {"pixels": torch.randn(2, 3, 24, 20)}),
    }


def export(example: Example, file: Path) -> None:
    model, inputs = example
    auto = torch.export.Dim.AUTO
    free = tuple({0: auto} if value.is_floating_point() else {0: auto, 1: auto} for value in inputs.values())
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        file,
        input_names=list(inputs),
        output_names=["y"],
        dynamic_shapes=(free,) if isinstance(model, First) else free,
        verbose=False,
    )
    arrays: dict[str, Any] = {name: value.numpy() for name, value in inputs.items()}
    np.savez(file.with_suffix(".npz"), **arrays)


def quantise(folder: Path) -> None:
    """MiniLM with 8-bit weights and activations, and with 4-bit weights."""
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copy(source, folder / "minilm_hub.onnx")
    quantize_dynamic(source, folder / "minilm_int8.onnx", per_channel=True, weight_type=QuantType.QInt8)
    quantiser = MatMulNBitsQuantizer(source, block_size=32)
    quantiser.process()
    quantiser.model.save_model_to_file(str(folder / "minilm_int4.onnx"))
    inputs = dict(np.load(folder / "minilm.npz"))
    for name in ("hub", "int8", "int4"):
        np.savez(folder / f"minilm_{name}.npz", **inputs, token_type_ids=np.zeros_like(inputs["input_ids"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    for name, make in (published() | (with_random_weights() if options.small else {})).items():
        if not (options.folder / f"{name}.npz").exists():
            export(make(), options.folder / f"{name}.onnx")
    quantise(options.folder)


if __name__ == "__main__":
    main()
