"""A first-in, first-out store of examples."""

import numpy as np
import torch
from torch.nn import functional

import cl_bench


class Buffer(torch.nn.Module):
    """The latest `capacity` examples, with their inputs flattened. It is a module so that the harness saves it."""

    example_attributes = ("x", "y")

    def __init__(self, problem: cl_bench.Problem, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.added = 0
        self.x = torch.zeros(capacity, problem.inputs, dtype=problem.input_dtype, device=problem.device)
        if problem.kind == "classification":
            self.y = torch.zeros(capacity, dtype=torch.int64, device=problem.device)
        else:
            self.y = torch.zeros(capacity, problem.outputs, device=problem.device)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.added += len(x)
        x, y = x[-self.capacity :].flatten(1), y[-self.capacity :]
        start = (self.added - len(x)) % self.capacity
        before_wrap = min(len(x), self.capacity - start)
        self.x[start : start + before_wrap], self.y[start : start + before_wrap] = x[:before_wrap], y[:before_wrap]
        if before_wrap < len(x):
            self.x[: len(x) - before_wrap], self.y[: len(x) - before_wrap] = x[before_wrap:], y[before_wrap:]

    def at(self, positions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Copies of the examples at these positions, where 0 is the oldest."""
        slots = (positions + (self.added - len(self))) % self.capacity
        return self.x[slots], self.y[slots]

    def latest(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Up to `count` of the newest examples, oldest first."""
        return self.at(torch.arange(max(0, len(self) - count), len(self)))

    def random_run(self, length: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Up to `length` consecutive examples."""
        length = min(length, len(self))
        start = int(rng.random() * (len(self) - length + 1))
        return self.at(torch.arange(start, start + length))


def label_vectors(problem: cl_bench.Problem, y: torch.Tensor) -> torch.Tensor:
    """Labels as `(n, outputs)`: classes one-hot, values as they are."""
    return functional.one_hot(y, problem.outputs).float() if problem.kind == "classification" else y
