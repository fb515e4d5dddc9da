"""L2-Init."""

import torch

import cl_bench
from cl_bench_plugins.learners.parameters import Activation, Channels, Engine, Hidden, Init, Optimizer, Rate
from cl_bench_plugins.learners.update_rule import UpdateRule


class L2Init(UpdateRule):
    """Backpropagation with every weight and bias pulled towards its initial value.

    Source: Kumar, Marklund and Van Roy (2023), "Maintaining Plasticity in Continual Learning via Regenerative
    Regularization".

    As in the authors' code, the penalty is `strength / 2` times the squared distance.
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
        strength: Rate = 1e-2,
        engine: Engine = "auto",
    ) -> None:
        net = cl_bench.network(problem, seed, hidden, activation, init, channels)
        super().__init__(problem, net, activation, optimizer, lr, engine)
        self.strength, self.initial = strength, self.theta.clone()

    def update(self, g: torch.Tensor) -> None:
        super().update(g.add(self.theta - self.initial, alpha=self.strength))
