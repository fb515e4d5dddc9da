"""What streaming EWC, MAS and SI have in common."""

from abc import abstractmethod

import torch

import cl_bench
from cl_bench_plugins.learners.averages import Average
from cl_bench_plugins.learners.parameters import Activation, Channels, Decay, Engine, Hidden, Init, Optimizer, Rate
from cl_bench_plugins.learners.update_rule import UpdateRule


class Consolidation(UpdateRule):
    """Each weight is pulled towards its own running average, as hard as it is important."""

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        hidden: Hidden = (100, 100),
        channels: Channels = (),
        activation: Activation = "relu",
        init: Init = "xavier",
        optimizer: Optimizer = "sgd",
        lr: Rate = 1e-2,
        kappa: Rate = 1.0,
        weight_trace: Decay = 0.9999,
        importance_trace: Decay = 0.999,
        engine: Engine = "auto",
    ) -> None:
        net = cl_bench.network(problem, seed, hidden, activation, init, channels)
        super().__init__(problem, net, activation, optimizer, lr, engine)
        self.kappa, self.anchor = kappa, Average(self.theta, weight_trace)
        self.trace = Average(self.theta, importance_trace)

    @abstractmethod
    def importance(self, g: torch.Tensor) -> torch.Tensor:
        """Updates the traces with the present weights and gradient, and gives each weight's importance."""

    def update(self, g: torch.Tensor) -> None:
        drift = self.theta - self.anchor.add(self.theta)
        super().update(g.addcmul(self.importance(g), drift, value=self.kappa))
