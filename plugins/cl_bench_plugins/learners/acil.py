"""Analytic class-incremental learning."""

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.parameters import Positive
from cl_bench_plugins.learners.common.ridge import Ridge


class Acil(cl_bench.Learner):
    """The exact ridge regression on all examples so far, after a fixed random layer.

    Source: Zhuang et al. (2022), "ACIL: Analytic Class-Incremental Learning with Absolute Memorization and Privacy
    Protection".

    h = max(0, W f), with `features` rows that are uniform within 1 / sqrt(inputs). It works in double precision.

    The authors update (H'H + ridge I)^-1 with each batch. This keeps H'H and solves when it predicts, which gives the
    same weights.

    Departure: they first train a network on a whole first task, which a row is not given. The inputs are meant to be
    frozen features, of an encoder or of a pretrained `network`.
    """

    version = 1
    on_frozen_features = True
    example_attributes = ()

    def __init__(
        self, problem: cl_bench.Problem, seed: int, *, features: PositiveInt = 8192, ridge: Positive = 0.1
    ) -> None:
        self.sums, self.ridge, bound = Ridge(problem, features, torch.float64), ridge, problem.inputs**-0.5
        projection = torch.empty(problem.inputs, features, dtype=torch.float64)
        self.projection = projection.uniform_(-bound, bound, generator=torch.Generator().manual_seed(seed))
        self.projection = self.projection.to(problem.device)

    def embed(self, x: torch.Tensor) -> torch.Tensor:
        return (x.flatten(1).double() @ self.projection).relu_()

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.sums.add(self.embed(x), y)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.sums.scores(self.embed(x), self.ridge)
