"""Orthogonal low-rank adaptation."""

from typing import Any

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.low_rank import Targets, add_lora
from cl_bench_plugins.learners.common.own_classes import AmongOwnClasses
from cl_bench_plugins.learners.common.parameters import Decay, Optimizer, Positive, Rate


class OLora(AmongOwnClasses):
    """Each task adds a LoRA pair, whose A is pushed to be orthogonal to those of earlier tasks.

    Source: Wang et al. (2023), "Orthogonal Subspace Learning for Language Model Continual Learning" (O-LoRA).

    Earlier pairs are frozen, and stay in force. For each layer the loss adds `orthogonality` x the sum of the absolute
    entries of A_old A^T, and `shrinkage` x (|A| + |B|), in Frobenius norms. These are lambda 1 and lambda 2 of the
    authors' code. Both are sums, so the best values depend on the network's size. With `orthogonality: 0` this is
    incremental LoRA.

    Departure: the authors' T5 writes out its labels. Here a head is trained, among each task's own classes.

    Departure: `dropout` is on the input of the new pair alone, and theirs is on that of the frozen pairs too.
    """

    version = 1
    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        rank: PositiveInt = 8,
        targets: Targets = ("query", "value"),
        scale: Positive = 4.0,
        dropout: Decay = 0.1,
        orthogonality: Rate = 0.5,
        shrinkage: Rate = 0.0,
        optimizer: Optimizer = "adamw",
        clip: Positive | None = 1.0,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, optimizer=optimizer, clip=clip, renew_optimizer=True, **training)
        self.lora = add_lora(self, rank, targets, scale=scale, dropout=dropout)
        self.orthogonality, self.shrinkage = orthogonality, shrinkage

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        self.lora.freeze_and_add()
        super().on_task_start(task)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        loss = super().loss(x, y)
        with torch.autocast(self.problem.device.type, enabled=False):  # Rounding would flip the signs of small entries.
            loss = loss + self.orthogonality * sum((pair.old_a @ pair.a.T).abs().sum() for pair in self.lora.pairs)
        if self.shrinkage:
            loss = loss + self.shrinkage * sum(pair.a.norm() + pair.b.norm() for pair in self.lora.pairs)
        return loss
