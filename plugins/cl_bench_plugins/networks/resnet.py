"""ResNets for small images."""

import math
from typing import Any

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.networks.images import image_shape


class ResNet(nn.Module):
    """A `stem`, then `blocks` grouped in stages, and a `head` that reads each channel's mean over positions."""

    def __init__(self, colours: int, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(_convolution(colours, width), nn.BatchNorm2d(width), nn.ReLU(inplace=True))
        self.blocks = nn.Sequential()
        self.head: nn.Linear

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = _channels_last(self.stem(_channels_last(x)))  # A grey image's layout is not handed on by the stem.
        # Taken over this view, the mean hands back a gradient with channels last too. Mixed layouts are slow.
        return self.head(self.blocks(x).movedim(-3, -1).mean((1, 2)))


class ResNet18(ResNet):
    """ResNet-18 with batch normalisation, a 3x3 first convolution and no first pooling.

    Source: He et al. (2016), "Deep Residual Learning for Image Recognition", in the form of Buzzega et al. (2020).

    `width` is the first stage's channels, and each later stage doubles them. `width: 20` is the slim network of online
    continual learning. The head reads each channel's mean over positions. Weights start as torch's do.
    """

    version = 1

    def __init__(self, problem: cl_bench.Problem, seed: int, width: PositiveInt = 64) -> None:
        super().__init__(image_shape(problem, "resnet-18")[0], width)
        self.blocks.append(nn.Sequential(Block(width), Block(width)))
        for before in (width, 2 * width, 4 * width):
            after = 2 * before
            shortcut = nn.Sequential(Projection(before, after, 1, stride=2, bias=False), nn.BatchNorm2d(after))
            self.blocks.append(nn.Sequential(Block(before, shortcut), Block(after)))
        self.head = nn.Linear(8 * width, problem.outputs)


class ResNet32(ResNet):
    """The CIFAR ResNet of class-incremental learning: three stages, whose shortcuts have no weights.

    Source: He et al. (2016), "Deep Residual Learning for Image Recognition", section 4.2, in the form of Zhou et al.
    (2023), "PyCIL: a Python toolbox for class-incremental learning".

    `width` is the first stage's channels, and each later stage doubles them. A stage has so many `blocks`: 3 makes
    ResNet-20, and 9 makes ResNet-56. Convolutions start normal, with a variance of 2 / fan-out. The head starts
    uniform, with a variance of 1 / fan-in, and with no bias.
    """

    version = 1

    @classmethod
    def stand_in(cls, settings: dict[str, Any] | None) -> dict[str, Any] | None:
        """For `clbench check`, where it is a learner's default network."""
        return None if settings is None else {"width": 4, "blocks": 1}

    def __init__(self, problem: cl_bench.Problem, seed: int, width: PositiveInt = 16, blocks: PositiveInt = 5) -> None:
        super().__init__(image_shape(problem, "resnet-32")[0], width)
        self.blocks.append(nn.Sequential(*(Block(width) for _ in range(blocks))))
        for before in (width, 2 * width):
            rest = (Block(2 * before) for _ in range(blocks - 1))
            self.blocks.append(nn.Sequential(Block(before, PaddedShortcut()), *rest))
        self.head = nn.Linear(4 * width, problem.outputs)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out")
                gain = math.sqrt(2 * layer.in_channels / layer.out_channels)
                vars(layer).update(init_rule="kaiming", init_gain=gain)  # For `cl_bench.initial_bound`.
        nn.init.kaiming_uniform_(self.head.weight, nonlinearity="linear")
        nn.init.zeros_(self.head.bias)
        vars(self.head).update(init_rule="kaiming", init_gain=1.0)


class Block(nn.Module):
    """Two convolutions, added to their input. With a `shortcut` it halves each side and doubles the channels."""

    def __init__(self, before: int, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        factor = 1 if shortcut is None else 2
        after = factor * before
        self.conv1, self.bn1, self.relu1 = _convolution(before, after, factor), nn.BatchNorm2d(after), nn.ReLU(True)
        self.conv2, self.bn2, self.relu2 = _convolution(after, after), nn.BatchNorm2d(after), nn.ReLU(True)
        self.shortcut = shortcut

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(self.relu1(self.bn1(self.conv1(x)))))
        return self.relu2(change.add_(x if self.shortcut is None else self.shortcut(x)))


class Projection(nn.Conv2d):
    """A 1x1 convolution that takes its stride of 2 by slicing.

    With channels last, fewer than eight of them and no AVX-512, oneDNN's own stride corrupts memory:
    https://github.com/uxlfoundation/oneDNN/issues/6035
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.conv2d(_halved(x).movedim(-1, -3), self.weight, self.bias)


class PaddedShortcut(nn.Module):
    """Every second position, with as many channels again of zeros."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.pad(_halved(x), (0, x.shape[1])).movedim(-1, -3)


def _convolution(before: int, after: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, 3, stride, padding=1, bias=False)


def _channels_last(x: torch.Tensor) -> torch.Tensor:
    """The same, laid out as a CPU convolves it fastest. vmap refuses to set a `memory_format`."""
    return x.movedim(-3, -1).contiguous().movedim(-1, -3)


def _halved(x: torch.Tensor) -> torch.Tensor:
    """Every second position, as (n, height, width, channels), so that the gradient has channels last."""
    return x.movedim(-3, -1)[:, ::2, ::2]
