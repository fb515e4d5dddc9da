"""Sequential LoRA."""

from typing import Any

from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.low_rank import Targets, add_lora
from cl_bench_plugins.learners.common.own_classes import AmongOwnClasses
from cl_bench_plugins.learners.common.parameters import Decay, Positive, Rate, Schedule


class SequentialLora(AmongOwnClasses):
    """One low-rank change to a frozen network, trained through all tasks with nothing against forgetting.

    Source: Hu et al. (2021), "LoRA: Low-Rank Adaptation of Large Language Models".

    Each of the `targets` gives W x + `scale` B A x. A, B and the head are trained, among each task's own classes.
    `targets` takes query, key, value, and layers' own names, such as mlp.fc1.

    This baseline has no official form for images. Its rank, optimiser and schedule are InfLoRA's.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        rank: PositiveInt = 10,
        targets: Targets = ("query", "value"),
        scale: Positive = 1.0,
        dropout: Decay = 0.0,
        lr: Rate = 5e-4,
        schedule: Schedule = "quarter-cosine",
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, lr=lr, schedule=schedule, **training)
        self.lora = add_lora(self, rank, targets, scale=scale, dropout=dropout)
