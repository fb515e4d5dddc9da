"""Dark experience replay, without the stored labels and with them."""

import math
from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.growth import all_outputs
from cl_bench_plugins.learners.common.parameters import Optimizer, Rate
from cl_bench_plugins.learners.common.together import through
from cl_bench_plugins.learners.common.update_rule import UpdateRule

Noted = tuple[torch.Tensor, torch.Tensor] | None  # The inputs that `loss` was given, and the outputs for them.


class Der(cl_bench.GradientLearner):
    """Replay of the outputs that the network once gave, from a reservoir of `buffer`.

    Source: Buzzega et al. (2020), "Dark Experience for General Continual Learning: a Strong, Simple Baseline",
    algorithm 1.

    The loss is that on the batch, plus `alpha` times the mean squared difference between the present and the stored
    outputs on `replay` stored examples. Stored outputs are those from before the example was learned.

    It is not the DER of Yan et al. (2021), which grows a network: that is `dynamic-expansion`.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        buffer: PositiveInt = 500,
        replay: PositiveInt = 10,
        alpha: Rate = 1.0,
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.03,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, optimizer=optimizer, lr=lr, **training)
        self.memory, self.replay, self.alpha = cl_bench.Reservoir(buffer, seed), replay, alpha
        self.noted: Noted = None
        self.has_grown = False

    def on_network_change(self) -> None:
        super().on_network_change()
        self.has_grown = True

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.memory.add(x, _outputs_before_step(self, x, y))

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if not len(self.memory):
            return _loss_on_batch(self, x, self.net(x), y)
        old_x, old_outputs = self.memory.sample(self.replay)
        outputs, recalled = through(self.net, x, self.problem.augment(old_x))
        return _loss_on_batch(self, x, outputs, y) + self.alpha * _squared_distance(self, recalled, old_outputs)


class DerPlusPlus(UpdateRule):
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
        *,
        buffer: PositiveInt = 500,
        replay: NonNegativeInt = 10,
        alpha: Rate = 1.0,
        beta: Rate = 0.5,
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.03,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, optimizer=optimizer, lr=lr, **training)
        self.memory, self.replay = cl_bench.Reservoir(buffer, seed), replay
        self.alpha, self.beta = alpha, beta
        self.noted: Noted = None
        self.has_grown = False

    def on_network_change(self) -> None:
        super().on_network_change()
        self.has_grown = True

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.memory.add(x, y, _outputs_before_step(self, x, y))

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if not (self.replay and len(self.memory)):
            return _loss_on_batch(self, x, self.net(x), y)
        (first_x, _, old_outputs), (second_x, old_y, _) = (self.memory.sample(self.replay) for _ in range(2))
        outputs, first, second = through(self.net, x, self.problem.augment(first_x), self.problem.augment(second_x))
        loss = _loss_on_batch(self, x, outputs, y).add(_squared_distance(self, first, old_outputs), alpha=self.alpha)
        return loss.add(self.problem.loss(second, old_y), alpha=self.beta)


def _loss_on_batch(learner: Der | DerPlusPlus, x: torch.Tensor, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    learner.noted = x, outputs.detach()
    return learner.problem.loss(outputs, y)


def _squared_distance(learner: Der | DerPlusPlus, outputs: torch.Tensor, stored: torch.Tensor) -> torch.Tensor:
    """A class that a growing head lacked when an example was stored is held to that example's lowest stored score."""
    if learner.has_grown or outputs.shape != stored.shape:
        stored, lacking = stored[:, : outputs.shape[1]], outputs.isneginf()
        lowest = stored.nan_to_num(neginf=math.inf).amin(1, keepdim=True)
        outputs, stored = outputs.masked_fill(lacking, 0), stored.maximum(lowest).masked_fill(lacking, 0)
    return functional.mse_loss(outputs, stored)


def _outputs_before_step(learner: Der | DerPlusPlus, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Takes the step. The outputs are those that `loss` noted, unless a subclass's has not put these inputs through."""
    x = learner.problem.augment(x)
    loss = learner.loss(x, y)
    outputs = learner.noted[1] if learner.noted and learner.noted[0] is x else learner.net(x)
    learner.noted = None
    learner.descend(loss)
    return all_outputs(outputs, learner.problem)
