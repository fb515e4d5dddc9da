"""Streams: sequences of tasks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from cl_bench.interfaces.problem import Problem


@dataclass(frozen=True)
class Task:
    """Training examples in the order in which they are learned, and held-out examples, of which there may be none."""

    train_x: torch.Tensor
    train_y: torch.Tensor
    test_x: torch.Tensor
    test_y: torch.Tensor


class Stream(ABC):
    """Built as `Stream(seed, **parameters)`. Sets `problem`, `batch_size` and, unless it is endless, `length`."""

    problem: Problem
    batch_size: int
    length: int | None = None

    @abstractmethod
    def task(self, t: int) -> Task:
        """Task `t`, counted from 1: a pure function of the parameters, the seed and `t`."""
