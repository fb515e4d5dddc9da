"""ReDo."""

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.buffer import Buffer
from cl_bench_plugins.learners.parameters import Activation, Channels, Engine, Hidden, Init, Optimizer, Rate
from cl_bench_plugins.learners.recycling import Recycling


class Redo(Recycling):
    """Every `period` updates, dormant units get new incoming weights and zero outgoing ones.

    Source: Sokar et al. (2023), "The Dormant Neuron Phenomenon in Deep Reinforcement Learning".

    A unit is dormant if its mean absolute activation is at most `threshold` times its layer's mean.

    Departures: units are scored on the latest `probe` inputs, as there is no replay memory to draw from, and new
    weights come from the network's own initialiser.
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
        period: PositiveInt = 1000,
        threshold: Rate = 0.1,
        probe: PositiveInt = 256,
        engine: Engine = "auto",
    ) -> None:
        net = cl_bench.network(problem, seed, hidden, activation, init, channels)
        super().__init__(problem, seed, net, activation, init, optimizer, lr, engine)
        self.period, self.threshold, self.recent, self.updates = period, threshold, Buffer(problem, probe), 0

    def step(self, x: torch.Tensor, y: torch.Tensor, g: torch.Tensor) -> None:
        self.update(g)
        self.recent.add(x, y)
        self.updates += 1
        if self.updates % self.period == 0:
            probe = self.recent.latest(self.recent.capacity)[0].view(-1, *self.problem.input_shape)
            with torch.no_grad():
                self.recycle([activity_scores(h) <= self.threshold for h in self.features(probe).values()])


def activity_scores(h: torch.Tensor) -> torch.Tensor:
    activity = h.abs().transpose(0, 1).flatten(1).mean(1)
    return activity / (activity.mean() + 1e-9)
