"""Merging by the sum of task vectors."""

from typing import Any

import torch

import cl_bench
from cl_bench_plugins.learners.common.merging import Merging
from cl_bench_plugins.learners.common.parameters import Rate


class TaskArithmetic(Merging):
    """Fine-tunes the first weights anew on each task, and predicts with the sum of the changes.

    Source: Ilharco et al. (2023), "Editing Models with Task Arithmetic", as Marczak et al. (2024) run it beside MagMax.

    Task t starts from theta_0, and its vector is theta_t - theta_0. It predicts with theta_0 + `coefficient` x the sum
    of the vectors. Unless that is given it is 1 / t, which makes the mean of the models. It takes any network.

    Departure: Marczak et al. divide by the number of all tasks, so the two agree after the last.

    Departure: the authors' CLIP has a frozen head, made from the classes' names. Here each task trains its own rows of
    a new head, at `head_lr`, and the head is not merged.

    Departure: on a task of fewer than 500 steps the warm-up takes the whole task, where theirs never reaches `lr`.
    """

    version = 1

    def __init__(
        self, problem: cl_bench.Problem, seed: int, *, coefficient: Rate | None = None, **training: Any
    ) -> None:
        super().__init__(problem, seed, **training)
        self.coefficient = coefficient

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        super().on_task_start(task)
        for name, theta in self.theta.items():
            theta.detach().copy_(self.theta_0[name])

    def combine(self, earlier: torch.Tensor, tau: torch.Tensor) -> torch.Tensor:
        return earlier + tau

    def factor(self) -> float:
        return 1 / self.tasks if self.coefficient is None else self.coefficient
