"""Small layers that many methods add to a network."""

import torch
from torch import nn
from torch.nn import functional


class Adapter(nn.Module):
    """`scale` x up(dropout(ReLU(down(h)))), through `hidden` units. It starts by giving exactly zero."""

    def __init__(self, width: int, hidden: int = 64, scale: float = 0.1, dropout: float = 0.1) -> None:
        super().__init__()
        self.down, self.dropout, self.up = nn.Linear(width, hidden), nn.Dropout(dropout), nn.Linear(hidden, width)
        self.scale = scale
        for parameter in (self.down.bias, self.up.weight, self.up.bias):
            nn.init.zeros_(parameter)

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        """What is added to a block's output."""
        return self.scale * self.up(self.dropout(self.down(h).relu()))


class CosineHead(nn.Linear):
    """A head that gives `scale` x the cosine between the features and each row of `weight`. The scale is learned."""

    def __init__(self, width: int, outputs: int, scale: float = 1.0) -> None:
        super().__init__(width, outputs, bias=False)
        self.scale = nn.Parameter(torch.tensor(scale))

    def cosines(self, features: torch.Tensor) -> torch.Tensor:
        """The scores before they are scaled."""
        return functional.linear(functional.normalize(features, dim=1), functional.normalize(self.weight, dim=1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """The scores."""
        return self.scale * self.cosines(features)
