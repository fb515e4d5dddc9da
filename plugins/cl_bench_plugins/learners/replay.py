"""Experience replay."""

from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.parameters import Optimizer, Rate
from cl_bench_plugins.learners.common.update_rule import UpdateRule


class ExperienceReplay(UpdateRule):
    """One step on each batch together with `replay` examples from a reservoir of `buffer`.

    Source: Chaudhry et al. (2019), "On Tiny Episodic Memories in Continual Learning".

    A batch enters the reservoir after it is learned. With `buffer: null`, every example is kept.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        buffer: PositiveInt | None = 500,
        replay: NonNegativeInt = 10,
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.03,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, optimizer=optimizer, lr=lr, **training)
        self.memory, self.replay = cl_bench.Reservoir(buffer, seed), replay

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        old_x, old_y = self.memory.sample(self.replay) if self.replay and len(self.memory) else (x[:0], y[:0])
        both = torch.cat([self.problem.augment(x), self.problem.augment(old_x)])
        self.descend(self.loss(both, torch.cat([y, old_y])))
        self.memory.add(x, y)


class ReplayAll(UpdateRule):
    """A reference: a network that keeps every example, and replays `replay` of them with each batch.

    It shows what is left of a problem when memory is free. Its store grows without limit.
    """

    version = 1
    keeps_every_example = True
    learn = ExperienceReplay.learn

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        replay: NonNegativeInt = 100,
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.03,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, optimizer=optimizer, lr=lr, **training)
        self.memory, self.replay = cl_bench.Reservoir(None, seed), replay
