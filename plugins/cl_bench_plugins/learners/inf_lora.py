"""Interference-free low-rank adaptation."""

import contextlib
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from pydantic import PositiveInt
from torch import nn

import cl_bench
from cl_bench_plugins.learners.common.layers import in_eval_mode, inputs_noted, trying
from cl_bench_plugins.learners.common.low_rank import Targets, add_lora
from cl_bench_plugins.learners.common.own_classes import AmongOwnClasses
from cl_bench_plugins.learners.common.parameters import Probability, Rate, Schedule

Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]
_ROUNDING = 1e-6  # S is summed in float32, so a singular value of less than this share of its norm is noise.


class InfLora(AmongOwnClasses):
    """Each task adds a LoRA pair whose frozen A reads only directions that earlier tasks' inputs hardly used.

    Source: Liang and Li (2024), "InfLoRA: Interference-Free Low-Rank Adaptation for Continual Learning".

    S is the sum of x x^T over the tokens that enter a layer in one augmented pass over the task, without padding. M is
    an orthonormal basis of the directions in use. Before task t of T, A's rows become the first left singular vectors
    of (I - M M^T) S, over the root of 3. B and the head are trained. Then S is taken again, and more such vectors join
    M until |M M^T S|^2 >= epsilon |S|^2, with epsilon = `threshold` + (1 - `threshold`) (t - 1) / T. As in the authors'
    code, task 1 stops one vector short. On an endless stream epsilon stays at `threshold`.

    Departure: with fewer than `rank` free directions in the task's inputs, A's other rows are zero.

    Departure: if task 1 takes half of all directions or more, the authors' code mistakes them for the free ones.
    """

    version = 1
    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        rank: PositiveInt = 10,
        targets: Targets = ("key", "value"),
        threshold: Probability = 0.95,
        lr: Rate = 5e-4,
        schedule: Schedule = "quarter-cosine",
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, lr=lr, schedule=schedule, renew_optimizer=True, **training)
        self.lora, self.threshold = add_lora(self, rank, targets), threshold
        self.groups = _by_input(self.net, problem, self.lora.layers)
        self.bases = [torch.zeros(first.in_features, 0) for first, *_ in self.groups]  # Each M, on the CPU.
        self.epsilon, self.is_first_task = threshold, True

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        self.epsilon = self.threshold + (1 - self.threshold) * (task.number - 1) / (task.count or math.inf)
        self.is_first_task = task.number == 1
        self.lora.freeze_and_add()
        for layers, basis, s in zip(self.groups, self.bases, self.second_moments(task.plain_batches()), strict=True):
            directions, _ = free_directions(basis, s)
            for pair in (pair for layer in layers for pair in layer.pairs):
                rows = directions.T[: pair.rank].float() / math.sqrt(3)
                pair.a.requires_grad_(False).zero_()[: len(rows)] = rows.to(pair.a.device)
        super().on_task_start(task)

    def review_task(self, batches: Batches) -> None:
        pairs = zip(self.bases, self.second_moments(batches), strict=True)
        self.bases = [extended(basis, s, self.epsilon, stops_short=self.is_first_task) for basis, s in pairs]

    @torch.no_grad()
    def second_moments(self, batches: Batches) -> list[torch.Tensor]:
        """Each group's S, on the CPU and in float64."""
        device, mask = self.problem.device, None
        sums = [torch.zeros(len(basis), len(basis), device=device) for basis in self.bases]

        def note_padding(module: nn.Module, arguments: Any, keywords: dict[str, Any]) -> None:
            nonlocal mask
            if isinstance(given := keywords.get("attention_mask"), torch.Tensor) and given.dim() == 2:
                mask = given

        def add(total: torch.Tensor, layer: nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
            h = arguments[0].float()
            if mask is not None and mask.shape == h.shape[:-1]:
                h = h * mask[..., None]
            total.addmm_(h.flatten(0, -2).T, h.flatten(0, -2))  # Autocast leaves alone what is done in place.

        with contextlib.ExitStack() as hooks, in_eval_mode(self.net):
            for part in (self.net, *self.net.children()):
                hooks.enter_context(part.register_forward_pre_hook(note_padding, with_kwargs=True))
            for (first, *_), total in zip(self.groups, sums, strict=True):
                hooks.enter_context(first.register_forward_pre_hook(partial(add, total)))
            for x, _ in batches:
                self.net(self.problem.augment(x))
        # A run that has diverged is to be stopped for its predictions, and not by a failed decomposition.
        return [total.cpu().double().nan_to_num(0, 0, 0) for total in sums]


def free_directions(basis: torch.Tensor, s: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The left singular vectors of (I - M M^T) S as columns, largest first, and each one's share of |S|^2."""
    free = torch.linalg.qr(basis.double(), mode="complete").Q[:, basis.shape[1] :]
    vectors, values, _ = torch.linalg.svd(free.T @ s, full_matrices=False)
    is_real = values > _ROUNDING * s.norm()
    return free @ vectors[:, is_real], (values[is_real] / s.norm()).square()


def extended(basis: torch.Tensor, s: torch.Tensor, epsilon: float, stops_short: bool) -> torch.Tensor:
    directions, shares = free_directions(basis, s)
    held = 1 - shares.flip(0).cumsum(0).flip(0)  # Before each direction is added.
    count = int((held < epsilon).sum())
    return torch.cat([basis, directions[:, : max(1, count - 1) if stops_short else count].float()], dim=1)


def _by_input(net: nn.Module, problem: cl_bench.Problem, layers: list[Any]) -> list[list[Any]]:
    """Layers that read the same tensor, as a key and a value do, share S and M."""
    with inputs_noted(layers) as inputs, trying(net, problem) as x, torch.no_grad():
        net(x)
    if len(inputs) < len(layers):
        raise cl_bench.NotApplicable(
            "it watches its targets' inputs, and this network never calls some of those layers"
        )
    groups: dict[torch.Tensor, list[Any]] = {}
    for layer, h in inputs.items():
        groups.setdefault(h, []).append(layer)
    return list(groups.values())
