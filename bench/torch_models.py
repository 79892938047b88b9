"""BERT-base and ResNet-50 in plain PyTorch, with random weights."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

WIDTH, HEADS = 768, 12


class BertLayer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.first_norm, self.second_norm = (nn.LayerNorm(WIDTH, eps=1e-12) for _ in range(2))

    def attend(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        return functional.scaled_dot_product_attention(q, k, v, mask)

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        q, k, v = (part(x).view(*x.shape[:2], HEADS, -1).transpose(1, 2) for part in (self.query, self.key, self.value))
        x = self.first_norm(x + self.mix(self.attend(q, k, v, mask).transpose(1, 2).reshape(x.shape)))
        return self.second_norm(x + self.down(functional.gelu(self.up(x))))


class Bert(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(30522, WIDTH), nn.Parameter(torch.randn(512, WIDTH))
        self.norm = nn.LayerNorm(WIDTH, eps=1e-12)
        self.layers = nn.ModuleList(BertLayer() for _ in range(12))

    def forward(self, ids: torch.Tensor, keep: torch.Tensor | None = None) -> Any:
        x = self.norm(self.words(ids) + self.places)
        mask = None if keep is None else torch.where(keep, 0.0, -1e4).to(x.dtype)[:, None, None]
        for layer in self.layers:
            x = layer(x, mask)
        return x


def _unit(before: int, after: int, size: int, stride: int = 1) -> Any:
    """Its batch normalisation is folded in, as exporters and PyTorch's freezing do."""
    unit = nn.Conv2d(before, after, size, stride, size // 2)
    nn.init.kaiming_normal_(unit.weight)
    return unit


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, before: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _unit(before, width, 1), nn.ReLU(), _unit(width, width, 3, stride), nn.ReLU(), _unit(width, 4 * width, 1)
        )
        self.body[-1].weight.data *= 0.2  # keeps the sums inside f16
        self.skip = nn.Identity() if before == 4 * width else _unit(before, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> Any:
        return functional.relu(self.body(x) + self.skip(x))


def resnet50() -> Any:
    layers, before = [_unit(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in (64, 3), (128, 4), (256, 6), (512, 3):
        for number in range(count):
            layers.append(Bottleneck(before, width, 2 if number == 0 and width > 64 else 1))
            before = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(before, 1000))
