"""LUCIR."""

import math
from typing import Any

import torch
from pydantic import PositiveInt
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.cosine import CosineLearner, turning
from cl_bench_plugins.learners.common.exemplars import falling_at
from cl_bench_plugins.learners.common.parameters import Rate, Schedule

_STEPS = falling_at(80, 120, out_of=160)


class Lucir(CosineLearner):
    """Replay with a cosine head, features that keep their direction, and a margin between old and new classes.

    Source: Hou et al. (2019), "Learning a Unified Classifier Incrementally via Rebalancing" (LUCIR).

    It trains as `herded-replay` does, with no ReLU in front of the head. Old classes' rows are frozen. A new class's
    row starts as the direction of its mean features, at the old rows' mean length.

    The loss is cross-entropy + lambda x mean(1 - cos(features, teacher's)) + `ranking` x a ranking term, where lambda
    is `strength` x sqrt(old classes / new classes). For an example of an old class and each of its `negatives` highest
    cosines s with new classes, that term is max(0, `margin` - true class's cosine + s), averaged over all such pairs.

    Departure: the store is PyCIL's. The authors have `per_class: 20`, and their ResNet's shortcuts have weights. A ReLU
    stays if it is a function, or a module that is used twice. A class that comes again is new, but keeps its row.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        strength: Rate = 5.0,
        ranking: Rate = 1.0,
        margin: Rate = 0.5,
        negatives: PositiveInt = 2,
        schedule: Schedule = _STEPS,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, schedule=schedule, **training)
        self.strength, self.ranking, self.margin, self.negatives = strength, ranking, margin, negatives
        with cl_bench.own_randomness(seed):
            self.use_head(cl_bench.CosineHead(self.head_of(self.net).in_features, problem.outputs))

    def first_rows(self, features: torch.Tensor) -> torch.Tensor:
        return functional.normalize(features.mean(0, keepdim=True))

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.teacher is None:
            return super().loss(x, y)
        taught = self.through(self.teacher, x)[0]
        features, outputs = self.through(self.net, x)
        less_forget = self.strength * math.sqrt(len(self.old) / len(self.new)) * turning(features, taught)
        cosines = self.head_of(self.net).cosines(features).float()
        return self.problem.loss(outputs, y) + less_forget + self.ranking * self.ranking_term(cosines, y)

    def ranking_term(self, cosines: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        hardest = cosines[:, self.new].topk(min(self.negatives, len(self.new))).values
        shortfalls = (self.margin - cosines.gather(1, y[:, None]) + hardest).relu().mean(1)
        is_old = (y[:, None] == self.old).any(1)
        return (shortfalls * is_old).sum() / is_old.sum().clamp(min=1)
