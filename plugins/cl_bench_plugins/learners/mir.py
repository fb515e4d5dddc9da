"""Maximally interfered retrieval."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.layers import in_eval_mode
from cl_bench_plugins.learners.common.parameters import Optimizer, Rate
from cl_bench_plugins.learners.common.update_rule import UpdateRule


class Mir(UpdateRule):
    """Replay of the stored examples whose loss the new batch would raise most, from a reservoir of `buffer`.

    Source: Aljundi et al. (2019), "Online Continual Learning with Maximally Interfered Retrieval", algorithm 1.

    A trial step of plain SGD is made on the batch. Of so many stored `candidates`, the `replay` whose loss it raises
    most are replayed. The real step starts from the weights before the trial, on the sum of the two batches' mean
    losses. A batch enters the reservoir after its step. Candidates are augmented once, before they are scored.

    Departure: the authors draw candidates only from earlier tasks, which is `earlier_tasks: true` and needs boundaries.
    The default draws from the whole store, as Mai et al. (2022) do. Candidates are scored with their batch's
    statistics, as in both, but without dropout and without moving the running statistics. The authors' variant for
    MNIST, which remembers each example's best loss, is left out.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        buffer: PositiveInt = 1000,
        replay: PositiveInt = 10,
        candidates: PositiveInt = 50,
        earlier_tasks: bool = False,
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.1,
        **training: Any,
    ) -> None:
        if candidates < replay:
            raise cl_bench.InputError(f"it replays {replay} of its candidates, so {candidates} candidates are too few")
        super().__init__(problem, seed, optimizer=optimizer, lr=lr, **training)
        self.memory, self.replay, self.candidates = cl_bench.Reservoir(buffer, seed), replay, candidates
        self.earlier_tasks, self.task = earlier_tasks, 0
        if earlier_tasks:
            self.needs_boundaries = True

    def on_boundary(self) -> None:
        super().on_boundary()
        self.task += 1

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        g = self.gradient(self.loss(self.problem.augment(x), y))
        rate = self.lr * self.advance_schedule()
        if drawn := self.draw():
            old_x, old_y = self.problem.augment(drawn[0]), drawn[1]
            if len(old_y) > self.replay:
                chosen = self.interference(old_x, old_y, g, rate).topk(self.replay).indices
                old_x, old_y = old_x[chosen], old_y[chosen]
            g += self.gradient(self.loss(old_x, old_y))
        self.theta.sub_(self.at_own_rates(self.direction(g)), alpha=rate)
        tasks = [torch.full((len(x),), self.task, device=x.device)] if self.earlier_tasks else []
        self.memory.add(x, y, *tasks)

    def draw(self) -> list[torch.Tensor]:
        """The candidates' columns, or none if there is no candidate."""
        if not len(self.memory):
            return []
        if not self.earlier_tasks:
            return self.memory.sample(self.candidates)
        rows = (self.memory.columns[2][: len(self.memory)] != self.task).nonzero()[:, 0]
        rows = rows[self.memory.rng.permutation(len(rows))[: self.candidates]]
        return [column[rows] for column in self.memory.columns] if len(rows) else []

    @torch.no_grad()
    def interference(self, x: torch.Tensor, y: torch.Tensor, g: torch.Tensor, rate: float) -> torch.Tensor:
        """How much a step against `g` would raise each example's loss."""
        present = self.theta.clone()
        with _scoring(self.net):
            before = self.losses(x, y)
            self.theta.sub_(self.at_own_rates(g), alpha=rate)
            after = self.losses(x, y)
        self.theta.copy_(present)
        return after - before

    def losses(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        outputs = self.net(x).float()
        if self.problem.kind == "classification":
            return functional.cross_entropy(self.problem.within_task(outputs, y), y, reduction="none")
        return (outputs - y).square().mean(1)


@contextlib.contextmanager
def _scoring(net: nn.Module) -> Iterator[None]:
    """Eval mode, except that a batch norm which is in training uses the batch's statistics, and keeps none."""
    norms = {
        module: module.track_running_stats
        for module in net.modules()
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training
    }
    with in_eval_mode(net):
        for norm in norms:
            norm.training, norm.track_running_stats = True, False
        try:
            yield
        finally:
            for norm, tracks in norms.items():
                norm.track_running_stats = tracks
