"""Running averages of flat vectors. They are modules so that the harness saves them."""

import torch
from torch import nn


class Average(nn.Module):
    """An exponential moving average, corrected for having started at zero."""

    def __init__(self, like: torch.Tensor, decay: float) -> None:
        super().__init__()
        self.value, self.decay, self.steps = torch.zeros_like(like), decay, 0

    @property
    def correction(self) -> float:
        """The uncorrected average is `value` times this."""
        return 1 - self.decay**self.steps

    def add(self, x: torch.Tensor) -> torch.Tensor:
        self.steps += 1
        return self.value.lerp_(x, (1 - self.decay) / self.correction)


class Adam(nn.Module):
    """Turns a gradient into Adam's direction, with torch's default constants."""

    def __init__(self, like: torch.Tensor) -> None:
        super().__init__()
        self.first, self.second = Average(like, 0.9), Average(like, 0.999)

    def forward(self, g: torch.Tensor) -> torch.Tensor:
        return self.first.add(g) / self.second.add(g * g).sqrt().add_(1e-8)
