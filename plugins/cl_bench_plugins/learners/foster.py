"""FOSTER."""

import copy
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.branches import BranchedNetwork
from cl_bench_plugins.learners.common.exemplars import COSINE, ExemplarLearner
from cl_bench_plugins.learners.common.parameters import Decay, Positive, Rate, Schedule
from cl_bench_plugins.learners.common.teachers import distillation, frozen_copy

_BETA1 = (0.98, 0.975, 0.97, 0.965, 0.96, 0.955, 0.95, 0.945, 0.94)
_COMPRESSION = "compression"


class Foster(ExemplarLearner):
    """Each task boosts the frozen model with a second backbone, and then distils the two into one.

    Source: Wang et al. (2022), "FOSTER: Feature Boosting and Compression for Class-Incremental Learning".

    A class with n training examples, stored ones included, has a weight of (1 - beta) / (1 - beta^n), scaled so that
    the mean is 1. From the second task there are two stages:

    1. Boosting. A new head reads both backbones. The loss is the cross-entropy of its outputs over the weights for
       `beta1`, plus that of a second head on the new backbone alone, plus `strength` times distillation from the frozen
       model on the earlier classes.
    2. Compression. A student starts from the frozen model. It learns the boosted model's probabilities times the
       weights for `beta2`, with no labels and no weight decay. It begins the next task.

    By default the boosted model predicts, as in the curves that the authors' code and PyCIL print, and both models are
    stored. With `predicts: student`, only the student is kept. Training is the same either way.

    Departure: the authors make 170 passes of boosting and 130 of compression, and add AutoAugment and Cutout, which are
    for the protocol to give. The first task is like the rest unless `first_task` is set.

    Args:
        beta1: One value, or one for each task from the second, of which the last goes on. These are the authors' for
            ten tasks of CIFAR-100. With 50 classes first they have 0.94, and PyCIL has 0.96.
        temperature: Of both distillations.
        compression_epochs: By default, the protocol's passes.
    """

    version = 1
    net: BranchedNetwork

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        beta1: Decay | Annotated[Sequence[Decay], Field(min_length=1)] = _BETA1,
        beta2: Decay = 0.97,
        strength: Rate = 1.0,
        temperature: Positive = 2.0,
        compression_epochs: PositiveInt | None = None,
        predicts: Literal["boosted", "student"] = "boosted",
        weight_decay: Rate = 5e-4,
        schedule: Schedule = COSINE,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, weight_decay=weight_decay, schedule=schedule, **training)
        self.beta1, self.beta2 = list(beta1) if isinstance(beta1, Sequence) else [beta1], beta2
        self.strength, self.temperature = strength, temperature
        self.compression_epochs, self.predicts = compression_epochs, predicts
        self.student: BranchedNetwork | None = None  # While it is not `net`. In boosting it is the frozen model.
        self.boosting_weights = self.compression_weights = torch.ones(problem.outputs, device=problem.device)

    def fresh_network(self, seed: int) -> BranchedNetwork:
        return BranchedNetwork(super().fresh_network(seed), self.problem)

    def prepare(self, task: cl_bench.TrainingTask) -> None:
        if not (stored := self.store.examples()):
            return
        self.student = self.student or self.net
        self.net = copy.deepcopy(self.student)
        self.net.expand(self.earlier, auxiliary_outputs=self.problem.outputs)

        labels = torch.cat([stored[1], *(y for _, y in task.plain_batches())])
        counts = labels.bincount(minlength=self.problem.outputs)
        self.boosting_weights = class_weights(counts, self.beta1[min(task.number - 2, len(self.beta1) - 1)])
        self.compression_weights = class_weights(counts, self.beta2)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if not len(self.store):
            return super().loss(x, y)
        return self.compression_loss(x) if self.stage == _COMPRESSION else self.boosting_loss(x, y)

    def boosting_loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        assert self.student and self.net.auxiliary
        features = self.net.features(x)
        outputs, (old, new) = self.net.head(features), features.chunk(2, dim=1)
        taught = self.student.head(old).detach()
        return (
            self.problem.loss(outputs / self.boosting_weights, y)
            + self.problem.loss(self.net.auxiliary(new), y)
            + self.strength * distillation(outputs[:, self.earlier], taught[:, self.earlier], self.temperature)
        )

    def compression_loss(self, x: torch.Tensor) -> torch.Tensor:
        assert self.teacher
        targets = (self.teacher(x).float() / self.temperature + self.compression_weights.log())[:, self.seen].softmax(1)
        return functional.cross_entropy(self.net(x)[:, self.seen].float() / self.temperature, targets)

    def end_stage(self, task: cl_bench.TrainingTask) -> None:
        if self.stage == _COMPRESSION:  # The boosted model chooses the exemplars.
            assert isinstance(self.teacher, BranchedNetwork)
            self.student, self.net = self.net, self.teacher
        elif self.student:
            self.net.auxiliary = None
            self.teacher, self.net, self.student = frozen_copy(self.net), self.student, None
            self.net.renew_head(self.earlier)
            self.begin_stage(_COMPRESSION, task, self.compression_epochs, weight_decay=0.0)

    def on_task_end(self) -> None:
        if self.student and self.predicts == "student":
            self.net, self.student = self.student, None


def class_weights(counts: torch.Tensor, beta: float) -> torch.Tensor:
    """The inverse of each class's effective number of examples, with a mean of 1. A class that has none gets 1."""
    weights = (1 - beta) / (1 - beta ** counts.clamp(min=1))
    return (weights / weights[counts > 0].mean()).where(counts > 0, 1)
