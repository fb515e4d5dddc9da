"""Dynamically expandable representation."""

from typing import Any, ClassVar

import torch
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.branches import BranchedNetwork
from cl_bench_plugins.learners.common.exemplars import ExemplarLearner, falling_at
from cl_bench_plugins.learners.common.parameters import Rate, Schedule

_STEPS = falling_at(80, 120, 150, out_of=170)


class DynamicExpansion(ExemplarLearner):
    """Each task adds a copy of the latest backbone and freezes the earlier ones. One head reads them all.

    Source: Yan, Xie and He (2021), "DER: Dynamically Expandable Representation for Class Incremental Learning", in the
    form of Zhou et al. (2023), "PyCIL: A Python Toolbox for Class-Incremental Learning", its `der`.

    It is not dark experience replay, which is `der` here.

    The new head starts with the old one's weights in its corner. From the second task, the loss adds `auxiliary` times
    the cross-entropy of a second head, which reads the new backbone alone and has one output for all the old classes.
    At the task's end that head is dropped, and the new classes' rows are scaled as in `weight-aligning`. A backbone is
    all that comes before the network's head. It grows without limit, so compare it by stored bytes.

    Departure: as in PyCIL, nothing is pruned, and that scaling takes the place of training the head again on a balanced
    sample. The first task is like the rest unless `first_task` is set. A class that comes again counts as new.
    """

    version = 1
    shares_trunk: ClassVar[bool] = False
    net: BranchedNetwork

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        auxiliary: Rate = 1.0,
        schedule: Schedule = _STEPS,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, schedule=schedule, **training)
        self.auxiliary = auxiliary

    def fresh_network(self, seed: int) -> BranchedNetwork:
        return BranchedNetwork(super().fresh_network(seed), self.problem, self.shares_trunk)

    def prepare(self, task: cl_bench.TrainingTask) -> None:
        if len(self.earlier):
            self.net.expand(self.earlier, auxiliary_outputs=1 + len(self.new))

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        features = self.net.features(x)
        loss = self.problem.loss(self.net.head(features), y)
        if self.net.auxiliary is None:
            return loss
        outputs = self.net.auxiliary(features[:, -self.net.width :])
        return loss + self.auxiliary * functional.cross_entropy(outputs, auxiliary_labels(y, self.new))

    def end_stage(self, task: cl_bench.TrainingTask) -> None:
        self.net.auxiliary = None
        self.follow_network()  # So that the optimiser does not keep that head.
        if len(self.old):
            rows = self.net.head.weight.detach()
            rows[self.new] *= rows[self.old].norm(dim=1).mean() / rows[self.new].norm(dim=1).mean()


def auxiliary_labels(y: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    """A new class's place among the new ones, from 1. Any other class is 0."""
    return ((y[:, None] == new) * torch.arange(1, len(new) + 1, device=y.device)).sum(1)
