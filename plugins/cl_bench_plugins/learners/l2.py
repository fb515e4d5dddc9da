"""L2 regularisation."""

import torch

import cl_bench
from cl_bench_plugins.learners.parameters import Activation, Channels, Engine, Hidden, Init, Optimizer, Rate
from cl_bench_plugins.learners.update_rule import UpdateRule


class L2(UpdateRule):
    """Backpropagation with every weight and bias pulled towards zero.

    Source: the baseline of Kumar, Marklund and Van Roy (2023), "Maintaining Plasticity in Continual Learning via
    Regenerative Regularization".

    The pull goes through the optimiser, so with Adam this is coupled decay, not AdamW.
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
        strength: Rate = 1e-3,
        engine: Engine = "auto",
    ) -> None:
        net = cl_bench.network(problem, seed, hidden, activation, init, channels)
        super().__init__(problem, net, activation, optimizer, lr, engine)
        self.strength = strength

    def update(self, g: torch.Tensor) -> None:
        super().update(g.add(self.theta, alpha=self.strength))
