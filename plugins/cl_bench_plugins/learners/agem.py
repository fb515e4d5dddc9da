"""Averaged gradient episodic memory."""

import torch
from pydantic import NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.learners.parameters import Activation, Channels, Hidden, Init, Optimizer, Rate
from cl_bench_plugins.learners.replay import ExperienceReplay


class Agem(ExperienceReplay):
    """A gradient that would raise the loss on remembered examples is projected so that it does not.

    Source: Chaudhry et al. (2019), "Efficient Lifelong Learning with A-GEM", equation 11.

    Departure: the memory is one reservoir, as in Buzzega et al. (2020), and not a store for each task.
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
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.03,
        buffer: PositiveInt = 500,
        replay: NonNegativeInt = 128,
    ) -> None:
        super().__init__(problem, seed, hidden, channels, activation, init, optimizer, lr, buffer, replay)

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        g = self.gradient(self.problem.loss(self.net(x), y))
        if self.replays:
            old_x, old_y = self.memory.sample(self.replay)
            reference = self.gradient(self.problem.loss(self.net(old_x), old_y))
            if (agreement := g @ reference) < 0:
                g -= agreement / (reference @ reference) * reference
        self.update(g)
        self.memory.add(x, y)
