"""Concatenated ReLU."""

import torch
from torch import nn

import cl_bench
from cl_bench_plugins.learners.layers import generator_for, initial_bounds, layers_of
from cl_bench_plugins.learners.parameters import Channels, Hidden, Init, Optimizer, Rate
from cl_bench_plugins.learners.update_rule import UpdateRule


class BothSigns(nn.Module):
    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return torch.cat([z, -z], dim=1).relu()


class Crelu(UpdateRule):
    """Backpropagation with the activation [relu(z), relu(-z)], under which no unit can stop passing gradient.

    Source: Abbas et al. (2023), "Loss of Plasticity in Continual Deep Reinforcement Learning".

    Each layer after the first has twice the inputs, and so is drawn afresh. Nothing is narrowed to make up for that:
    to match another row's size, lower `hidden`. `dead-units` counts the two signs apart.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        hidden: Hidden = (100, 100),
        channels: Channels = (),
        init: Init = "xavier",
        optimizer: Optimizer = "adam",
        lr: Rate = 1e-3,
    ) -> None:
        plain = cl_bench.network(problem, seed, hidden, "relu", init, channels)
        net = nn.Sequential(*(BothSigns() if isinstance(module, nn.ReLU) else module for module in plain))
        widened, generator = layers_of(net)[1:], generator_for(seed, problem.device)
        for layer in widened:
            layer.weight = nn.Parameter(torch.cat([layer.weight, layer.weight], dim=1))
        for layer, bound in zip(widened, initial_bounds(net, "relu", init)[1:], strict=True):
            nn.init.uniform_(layer.weight, -bound, bound, generator=generator)
        super().__init__(problem, net, "relu", optimizer, lr, engine="torch")
