"""A network that starts afresh in each task."""

import numpy as np

import cl_bench
from cl_bench_plugins.learners.backprop import Backprop
from cl_bench_plugins.learners.parameters import Activation, Channels, Engine, Hidden, Init, Optimizer, Rate


class ResetAtBoundaries(Backprop):
    """A reference: backprop with new weights and a new optimiser in each task. Its row needs `boundaries: true`.

    It can neither lose plasticity nor remember. A learner that scores below it is harmed by its past. Without
    boundaries it is never reset, and is `backprop`.
    """

    version = 1
    kernel_name = "backprop"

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
        engine: Engine = "auto",
    ) -> None:
        super().__init__(problem, seed, hidden, activation, init, optimizer, lr, engine, channels)
        self.architecture, self.rng = (hidden, activation, init, channels), np.random.default_rng(seed)

    def on_boundary(self) -> None:
        fresh = cl_bench.network(self.problem, int(self.rng.integers(2**32)), *self.architecture)
        self.net.load_state_dict(fresh.state_dict())
        self.optimizer.state.clear()
