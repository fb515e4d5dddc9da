"""A small convolutional network."""

import itertools
from typing import Any, Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import nn

import cl_bench
from cl_bench_plugins.learners.common.parameters import Hidden
from cl_bench_plugins.networks.images import image_shape

_KERNELS = (5, 3, 3)


class ConvNet(nn.Sequential):
    """Three convolutions, 5x5, 3x3 and 3x3, each with a ReLU and a 2x2 max-pool, and then two dense layers.

    Source: Dohare et al. (2024), "Loss of plasticity in deep continual learning", on Continual ImageNet.

    Their network has `padding: 0`, and the query-only paper's has `padding: 1`. Left out, it is the least of 0, 1 and 2
    that the images are large enough for: 0 for 32x32, and 1 for 28x28. Weights start as torch's do. With
    `dense_init: xavier`, as in the query-only paper, the dense layers start with Xavier weights and zero biases.
    """

    version = 2

    @classmethod
    def stand_in(cls, settings: dict[str, Any] | None) -> dict[str, Any] | None:
        """For `clbench check`, where a learner declines its default network."""
        return {} if settings is None else None

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        channels: tuple[PositiveInt, PositiveInt, PositiveInt] = (32, 64, 128),
        hidden: Hidden = (128, 128),
        padding: NonNegativeInt | None = None,
        *,
        dense_init: Literal["torch", "xavier"] = "torch",
    ) -> None:
        super().__init__()
        colours, height, width = image_shape(problem, "convnet")
        if padding is None:
            padding = next((each for each in (0, 1) if _side_after(min(height, width), each)), 2)
        if not (positions := _side_after(height, padding) * _side_after(width, padding)):
            raise cl_bench.NotApplicable(
                f"{height}x{width} is too small for the network convnet with padding {padding}"
            )
        for (before, after), kernel in zip(itertools.pairwise([colours, *channels]), _KERNELS, strict=True):
            self.extend([nn.Conv2d(before, after, kernel, padding=padding), nn.ReLU(), nn.MaxPool2d(2)])
        self.append(nn.Flatten())
        widths = [channels[-1] * positions, *hidden]
        for before, after in itertools.pairwise(widths):
            self.extend([nn.Linear(before, after), nn.ReLU()])
        self.append(nn.Linear(widths[-1], problem.outputs))
        for layer in self:
            if dense_init == "xavier" and isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
                vars(layer).update(init_rule=dense_init)  # For `cl_bench.initial_bound`.

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # A CPU convolves and pools faster with channels last in memory. vmap refuses to set a `memory_format`.
        return super().forward(x.movedim(-3, -1).contiguous().movedim(-1, -3))


def _side_after(side: int, padding: int) -> int:
    for kernel in _KERNELS:
        side = side and max(0, side + 2 * padding - kernel + 1) // 2
    return side
