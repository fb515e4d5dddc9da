"""Dark experience replay."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.parameters import Activation, Channels, Hidden, Init, Optimizer, Rate
from cl_bench_plugins.learners.replay import ExperienceReplay


class DerPlusPlus(ExperienceReplay):
    """Replay of both the labels and the outputs that the network once gave.

    Source: Buzzega et al. (2020), "Dark Experience for General Continual Learning: a Strong, Simple Baseline",
    algorithm 2 (DER++).

    `alpha` weighs the outputs and `beta` the labels, each on its own draw of `replay` examples. Stored outputs are
    those from before the example was learned, and are never refreshed.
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
        replay: NonNegativeInt = 10,
        alpha: Rate = 1.0,
        beta: Rate = 0.5,
    ) -> None:
        super().__init__(problem, seed, hidden, channels, activation, init, optimizer, lr, buffer, replay)
        self.alpha, self.beta = alpha, beta

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        outputs = self.net(x)
        loss = self.problem.loss(outputs, y)
        if self.replays:
            old_x, _, old_outputs = self.memory.sample(self.replay)
            loss = loss + self.alpha * functional.mse_loss(self.net(old_x), old_outputs)
            old_x, old_y, _ = self.memory.sample(self.replay)
            loss = loss + self.beta * self.problem.loss(self.net(old_x), old_y)
        self.update(self.gradient(loss))
        self.memory.add(x, y, outputs)
