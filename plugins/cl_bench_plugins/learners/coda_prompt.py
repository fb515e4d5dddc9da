"""CODA-Prompt."""

from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.parameters import Rate, Schedule
from cl_bench_plugins.learners.common.prompting import Blocks, PromptLearner, as_prefixes


class CodaPrompt(PromptLearner):
    """A frozen ViT gets prefixes that are weighted sums of components, of which each task adds and trains some.

    Source: Smith et al. (2023), "CODA-Prompt: COntinual Decomposed Attention-based Prompting for Rehearsal-Free
    Continual Learning", with the settings of their code.

    Each of `blocks` has `pool` components, which the tasks share out evenly, unless each has `per_task`. A component is
    a prompt P of `length` rows, a key K and an attention vector A. With q the image's features without prefixes, a
    block's prompt is the sum of cos(q * A, K) P. Half of its rows go before the block's keys, and half before its
    values. A task's components start as random unit vectors, less their projections on all earlier ones, which are
    frozen. The loss is the cross-entropy among the task's classes. `orthogonality` weighs the paper's penalty, the mean
    of (X X' - I) squared for each of P, K and A, which their code now leaves out.

    The authors make 20 passes in batches of 128. Their schedule is `quarter-cosine`: of E passes, the first two have
    the full rate, and pass e has cos(0.495 pi (e - 2) / (E - 1)) of it.

    Departure: their code cannot make a single pass, which here has the full rate. Nor can it have more components than
    the ViT's width. Those beyond it are here left as they were drawn.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        blocks: Annotated[Blocks, Field(min_length=1)] = (0, 1, 2, 3, 4),
        pool: PositiveInt = 100,
        per_task: PositiveInt | None = None,
        length: PositiveInt = 8,
        orthogonality: Rate = 0.0,
        lr: Rate = 1e-3,
        schedule: Schedule = "quarter-cosine",
        **training: Any,
    ) -> None:
        if length % 2:
            raise cl_bench.InputError(f"length must be even, since keys and values each get half, and it is {length}")
        super().__init__(problem, seed, lr=lr, schedule=schedule, **training)
        self.require_blocks("blocks", blocks)
        self.blocks, self.pool, self.per_task, self.orthogonality = blocks, pool, per_task, orthogonality
        self.prompts, self.keys, self.attention = parts = [
            Components(len(blocks), size, problem.device) for size in (length * self.width, self.width, self.width)
        ]
        self.net.add_module("components", nn.ModuleList(parts))

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        if not (count := self.per_task or (task.count and self.pool // task.count)):
            tasks = task.count or "an endless stream's"
            raise cl_bench.NotApplicable(f"a pool of {self.pool} cannot be shared among {tasks} tasks. Give per_task")
        for part in (self.prompts, self.keys, self.attention):
            part.grow(torch.randn(len(self.blocks), count, part.old.shape[2], generator=self.generator))
        super().on_task_start(task)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        loss = self.problem.loss(self.head(self.prompted(x, self.query(x))), y)
        if not self.orthogonality:
            return loss
        return loss + self.orthogonality * sum(part.overlap() for part in (self.prompts, self.keys, self.attention))

    def prompted(self, x: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        prompts = (self.weights(query) @ self.prompts()).transpose(0, 1).unflatten(2, (2, -1, self.width))
        return cl_bench.vit_features(self.net, x, prefixes=as_prefixes(self.blocks, prompts))

    def weights(self, query: torch.Tensor) -> torch.Tensor:
        """cos(q * A, K), as `(blocks, images, components)`."""
        attention, keys = self.attention(), functional.normalize(self.keys(), dim=2)
        with torch.autocast(query.device.type, enabled=False):
            lengths = (query.square() @ attention.square().mT).clamp_min(1e-24).sqrt()
            return query @ (attention * keys).mT / lengths


class Components(nn.Module):
    """One part of every component so far, as `(blocks, components, size)`. Only the latest task's are trained."""

    def __init__(self, blocks: int, size: int, device: torch.device) -> None:
        super().__init__()
        self.old = nn.Parameter(torch.empty(blocks, 0, size, device=device), requires_grad=False)
        self.new = nn.Parameter(torch.empty(blocks, 0, size, device=device))

    def forward(self) -> torch.Tensor:
        return torch.cat([self.old, self.new], dim=1)

    @torch.no_grad()
    def grow(self, drawn: torch.Tensor) -> None:
        """Gram-Schmidt. Trained vectors are no longer orthogonal, so the new ones are only nearly so to them."""
        self.old = nn.Parameter(self(), requires_grad=False)
        units = functional.normalize(self.old.cpu().double(), dim=2)
        for vector in drawn.double().split(1, dim=1):
            is_room = units.shape[1] < units.shape[2]
            rest = vector - vector @ units.mT @ units if is_room else vector
            units = torch.cat([units, functional.normalize(rest, dim=2)], dim=1)
        self.new = nn.Parameter(units[:, self.old.shape[1] :].float().contiguous().to(self.old.device))

    def overlap(self) -> torch.Tensor:
        """The penalty, summed over the blocks."""
        vectors = self()
        with torch.autocast(vectors.device.type, enabled=False):
            return (
                (vectors @ vectors.mT - torch.eye(vectors.shape[1], device=vectors.device)).square().mean((1, 2)).sum()
            )
