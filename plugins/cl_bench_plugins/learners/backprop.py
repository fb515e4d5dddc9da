"""Backpropagation."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.engine import WithKernel
from cl_bench_plugins.learners.layers import Layer
from cl_bench_plugins.learners.parameters import Activation, Channels, Engine, Hidden, Init, Optimizer, Rate


class Mlp(WithKernel):
    """What learners built on `cl_bench.network` have in common: everything but the update."""

    problem: cl_bench.Problem
    activation: Activation
    net: nn.Sequential

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.net(x)

    def features(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        return {f"hidden-{depth}": h for depth, h in enumerate(self.activations(x)[1:-1], start=1)}

    def final_layer(self, x: torch.Tensor, support: object) -> tuple[tuple[torch.Tensor, ...], Callable]:
        h = self.activations(x)[-2].flatten(1)
        return tuple(self.net[-1].parameters()), lambda weight, bias: functional.linear(h, weight, bias)

    def activations(self, x: torch.Tensor) -> list[torch.Tensor]:
        """What each layer is given, from the input to the last hidden layer's output, and then the prediction."""
        given, shaped = [], x
        for module in self.net:
            if isinstance(module, Layer):
                given.append(shaped)
            x = module(x)
            if not isinstance(module, nn.Flatten):  # A convolution's channels stay apart.
                shaped = x
        return [*given, x]


class Backprop(Mlp):
    """An MLP that takes one gradient step on each batch.

    Source: the baseline of Bekal, Pujari and Kelly (2025), "Continual Learning with Query-Only Attention",
    tables 5 and 10.

    For images, each of `channels` puts a convolution and a pooling in front of the `hidden` layers.
    """

    version = 1
    kernel_name = "backprop"

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        hidden: Hidden = (100, 100),
        activation: Activation = "relu",
        init: Init = "xavier",
        optimizer: Optimizer = "adam",
        lr: Rate = 1e-3,
        engine: Engine = "auto",
        channels: Channels = (),
    ) -> None:
        self.problem, self.activation = problem, activation
        self.net = cl_bench.network(problem, seed, hidden, activation, init, channels)
        self.optimizer = (torch.optim.Adam if optimizer == "adam" else torch.optim.SGD)(self.net.parameters(), lr=lr)
        self.choose_engine(engine, problem, covered=not channels)

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.problem.loss(self.net(x), y).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
