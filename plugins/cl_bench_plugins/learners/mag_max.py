"""Merging by the largest magnitude."""

from typing import Any

import torch

import cl_bench
from cl_bench_plugins.learners.common.merging import Merging
from cl_bench_plugins.learners.common.parameters import Rate


class MagMax(Merging):
    """Fine-tunes task after task, and predicts with the largest change that each weight has had.

    Source: Marczak et al. (2024), "MagMax: Leveraging Model Merging for Seamless Continual Learning".

    Task t goes on from theta_(t-1), and its vector is theta_t - theta_0. Each entry of the merged vector is the one of
    largest magnitude, with its sign, and a tie goes to the later task. It predicts with theta_0 + `coefficient` x that.
    It takes any network.

    Departure: the authors' CLIP has a frozen head, made from the classes' names. Here each task trains its own rows of
    a new head, at `head_lr`, and the head is not merged.

    Departure: on a task of fewer than 500 steps the warm-up takes the whole task, where theirs never reaches `lr`.
    """

    version = 1

    def __init__(self, problem: cl_bench.Problem, seed: int, *, coefficient: Rate = 0.5, **training: Any) -> None:
        super().__init__(problem, seed, **training)
        self.coefficient = coefficient

    def combine(self, earlier: torch.Tensor, tau: torch.Tensor) -> torch.Tensor:
        return earlier.where(earlier.abs() > tau.abs(), tau)

    def factor(self) -> float:
        return self.coefficient
