"""Weight clipping."""

from typing import Literal

import torch

import cl_bench
from cl_bench_plugins.learners.layers import initial_bounds, layers_of
from cl_bench_plugins.learners.parameters import Activation, Channels, Engine, Hidden, Init, Optimizer, Positive, Rate
from cl_bench_plugins.learners.update_rule import UpdateRule


class WeightClipping(UpdateRule):
    """After each step, every layer's weights and biases are clamped to `kappa` times their initial bound.

    Source: Elsayed et al. (2024), "Weight Clipping for Deep Continual and Reinforcement Learning".

    Departure: the authors' bound is 1 / sqrt(fan-in), that of torch's default initialiser. This takes the bound of
    the initialiser in use, unless `bound` is "fan-in".
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        hidden: Hidden = (100, 100),
        channels: Channels = (),
        activation: Activation = "relu",
        init: Init = "xavier",
        optimizer: Optimizer = "adam",
        lr: Rate = 1e-3,
        kappa: Positive = 1.0,
        bound: Literal["init", "fan-in"] = "init",
        engine: Engine = "auto",
    ) -> None:
        net = cl_bench.network(problem, seed, hidden, activation, init, channels)
        super().__init__(problem, net, activation, optimizer, lr, engine)
        self.limit = torch.empty_like(self.theta)
        limits = self.shaped(self.limit)
        for layer, initial in zip(layers_of(net), initial_bounds(net, activation, init), strict=True):
            for parameter in layer.parameters():
                limits[parameter].fill_(kappa * (initial if bound == "init" else layer.weight[0].numel() ** -0.5))

    def update(self, g: torch.Tensor) -> None:
        super().update(g)
        self.theta.clamp_(-self.limit, self.limit)
