"""What ReDo and Self-Normalized Resets have in common: making hidden units new."""

import itertools

import torch
from torch import nn

import cl_bench
from cl_bench_plugins.learners.averages import Average
from cl_bench_plugins.learners.layers import generator_for, initial_bounds, layers_of
from cl_bench_plugins.learners.parameters import Activation, Engine, Init, Optimizer
from cl_bench_plugins.learners.update_rule import UpdateRule


class Recycling(UpdateRule):
    """A unit is a dense layer's output or a convolution's channel."""

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        net: nn.Sequential,
        activation: Activation,
        init: Init,
        optimizer: Optimizer,
        lr: float,
        engine: Engine,
    ) -> None:
        super().__init__(problem, net, activation, optimizer, lr, engine)
        self.bounds, self.generator = initial_bounds(net, activation, init), generator_for(seed, problem.device)
        self.recycled = 0

    def recycle(self, chosen: list[torch.Tensor]) -> None:
        """`chosen` is a mask for each hidden layer. Adam's moments are cleared, and its step count stays."""
        layers, weights = layers_of(self.net), self.shaped(self.theta)
        moments = [self.shaped(part.value) for part in self.direction.modules() if isinstance(part, Average)]
        for layer, bound, units in zip(layers, self.bounds, chosen, strict=False):
            for values, parameter in itertools.product((weights, *moments), layer.parameters()):
                values[parameter][units] = 0
            rows = weights[layer.weight][units]
            weights[layer.weight][units] = rows.uniform_(-bound, bound, generator=self.generator)
            self.recycled += len(rows)
        # Only now, so that no new row overwrites a zeroed column.
        for following, units in zip(layers[1:], chosen, strict=True):
            for values in (weights, *moments):
                values[following.weight].unflatten(1, (len(units), -1))[:, units] = 0

    def report(self) -> dict[str, float]:
        return {"recycled": self.recycled}
