"""Finding the layers of a `cl_bench.network`, and drawing new weights as its initialiser does."""

import math

import torch
from torch import nn

from cl_bench_plugins.learners.parameters import Activation, Init

Layer = nn.Linear | nn.Conv2d
GAINS = {
    "relu": math.sqrt(2),
    "leaky-relu": math.sqrt(2 / (1 + 0.01**2)),
    "elu": math.sqrt(2),
    "tanh": 5 / 3,
    "sigmoid": 1.0,
    "linear": 1.0,
}


def layers_of(net: nn.Sequential) -> list[Layer]:
    return [module for module in net if isinstance(module, Layer)]


def initial_bounds(net: nn.Sequential, activation: Activation, init: Init) -> list[float]:
    """For each layer, the bound of the uniform distribution that its weights start from."""
    shapes = [layer.weight.shape for layer in layers_of(net)]
    if init == "xavier":
        return [math.sqrt(6 / ((shape[0] + shape[1]) * shape[2:].numel())) for shape in shapes]
    gains = [*(GAINS[activation] for _ in shapes[1:]), 1.0]
    return [gain * math.sqrt(3 / shape[1:].numel()) for gain, shape in zip(gains, shapes, strict=True)]


def generator_for(seed: int, device: torch.device) -> torch.Generator:
    """Apart from the one that `cl_bench.network` seeds, which would draw the initial weights over again."""
    return torch.Generator(device).manual_seed(seed ^ 0x5EED_C0DE)
