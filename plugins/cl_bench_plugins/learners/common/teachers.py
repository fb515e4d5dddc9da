"""What methods that learn from their own earlier selves use."""

import copy
from typing import TypeVar

import torch
from torch import nn
from torch.nn import functional

import cl_bench

Module = TypeVar("Module", bound=nn.Module)


def frozen_copy(net: Module) -> Module:
    return copy.deepcopy(net).requires_grad_(False).eval()


class ClassesSeen:
    """Masks over the outputs: of the present task's classes so far, and of each finished task's."""

    def __init__(self, problem: cl_bench.Problem) -> None:
        self.present = torch.zeros(problem.outputs, dtype=torch.bool, device=problem.device)
        self.tasks: list[torch.Tensor] = []

    @property
    def earlier(self) -> torch.Tensor:
        return torch.stack([torch.zeros_like(self.present), *self.tasks]).any(0)

    def add(self, y: torch.Tensor) -> None:
        if not y.is_floating_point():
            self.present[y] = True

    def end_task(self) -> None:
        self.tasks.append(self.present)
        self.present = torch.zeros_like(self.present)


def distillation(outputs: torch.Tensor, taught: torch.Tensor, temperature: float) -> torch.Tensor:
    """The cross-entropy from a teacher's softened outputs. As in PyCIL, it is not scaled by the temperature."""
    return functional.cross_entropy(outputs.float() / temperature, (taught.float() / temperature).softmax(1))
