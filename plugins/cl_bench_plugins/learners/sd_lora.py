"""Scalable decoupled low-rank adaptation."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import nn

import cl_bench
from cl_bench_plugins.learners.common.low_rank import Targets, add_lora
from cl_bench_plugins.learners.common.own_classes import AmongOwnClasses
from cl_bench_plugins.learners.common.parameters import Decay, Optimizer, Positive, Rate


class SdLora(AmongOwnClasses):
    """Each task adds a LoRA pair, and learns again how far to go in the frozen direction of each earlier one.

    Source: Wu et al. (2025), "SD-LoRA: Scalable Decoupled Low-Rank Adaptation for Class Incremental Learning".

    In task t a weight is changed by m_t B_t A_t + the sum over j < t of m_j B_j A_j / (|B_j| |A_j|), in Frobenius
    norms. The new pair, the head and every m are trained. Each m is one number for the whole network.

    It follows the authors' code: the new pair is not normalised, and every m goes back to `magnitude` at the start of
    each task. `momentum` is 0.9 under `sgd`, unless it is given.

    Departure: a B that is still zero adds nothing, where the authors divide by zero.
    """

    version = 1
    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        rank: PositiveInt = 10,
        targets: Targets = ("query", "value"),
        magnitude: Positive = 0.8,
        optimizer: Optimizer = "sgd",
        lr: Rate = 8e-3,
        momentum: Decay | None = None,
        **training: Any,
    ) -> None:
        if momentum is None:
            momentum = 0.9 if optimizer == "sgd" else 0.0
        super().__init__(problem, seed, optimizer=optimizer, lr=lr, momentum=momentum, renew_optimizer=True, **training)
        self.lora, self.rank, self.magnitude = add_lora(self, rank, targets), rank, magnitude

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        for pair in self.lora.pairs:
            for matrix in (pair.a.detach(), pair.b.detach()):
                matrix /= matrix.norm().clamp(min=torch.finfo(matrix.dtype).tiny)
        self.lora.freeze_and_add()
        count = len(self.lora.pairs[0].old_a) // self.rank + 1
        magnitudes = nn.Parameter(torch.full((count,), self.magnitude, device=self.problem.device))
        for pair in self.lora.pairs:
            pair.magnitudes = magnitudes
        super().on_task_start(task)
