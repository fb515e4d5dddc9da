"""RanDumb."""

import math
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.class_means import ClassMeans
from cl_bench_plugins.learners.common.parameters import Positive
from cl_bench_plugins.learners.common.ridge import ROWS_AT_ONCE

FITTED_ON = 1000


class RanDumb(cl_bench.Learner):
    """A reference: linear discriminant analysis on fixed random Fourier features.

    Source: Prabhu et al. (2024), "RanDumb: Random Representations Outperform Online Continually Learned
    Representations".

    The features approximate the Gaussian kernel exp(-squared distance / (inputs * s ** 2)), where s is the standard
    deviation of all the input values, unless `input_std` gives it. The pooled covariance is streamed exactly, and is
    shrunk by the OAS estimator and then by `shrinkage`. It takes 800 MB at 10,000 `features`.

    Departure: the authors take s from the whole dataset, which a row is not given. Here it is that of the first 1,000
    examples. They are held until then, and s is fitted again each time that their number has doubled.
    """

    version = 1
    on_frozen_features = True
    former_defaults: ClassVar = {"features": 2000, "input_std": 0.3081}
    example_attributes = ("first",)

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        features: PositiveInt = 10_000,
        input_std: Positive | None = None,
        shrinkage: Annotated[float, Field(gt=0, le=1)] = 1e-4,
    ) -> None:
        self.classes, self.shrinkage, self.seed = ClassMeans(problem, features), shrinkage, seed
        self.scatter = self.classes.means.new_zeros(features, features)  # The covariance times the examples seen.
        self.waiting: list[torch.Tensor] = []  # Rows whose products are not yet in it.
        self.weights: torch.Tensor | None = None  # Solved for when first needed after a batch.
        self.first: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.is_fitted, self.fitted_on = input_std is not None, 0
        self.draw_features(problem.inputs, input_std or 1.0)

    def draw_features(self, inputs: int, std: float) -> None:
        generator, gamma, features = torch.Generator().manual_seed(self.seed), 1 / (inputs * std**2), len(self.scatter)
        frequencies = math.sqrt(2 * gamma) * torch.randn(inputs, features, generator=generator)
        self.frequencies = frequencies.to(self.scatter.device)
        self.phases = 2 * math.pi * torch.rand(features, generator=generator).to(self.scatter.device)

    def embed(self, x: torch.Tensor) -> torch.Tensor:
        return math.sqrt(2 / len(self.phases)) * torch.addmm(self.phases, x.flatten(1), self.frequencies).cos()

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        if not self.is_fitted:
            self.first.append((x.clone(), y.clone()))
            if sum(len(labels) for _, labels in self.first) >= min(2 * self.fitted_on, FITTED_ON):
                x, y = map(torch.cat, zip(*self.first, strict=True))
                self.fit_width(x)
        deviations, counts = self.classes.add(self.embed(x), y)
        self.waiting.append(deviations * (counts / (counts + 1)).sqrt()[:, None])
        if sum(map(len, self.waiting)) >= ROWS_AT_ONCE:
            self.scatter, self.waiting = self.with_waiting(self.scatter), []
        self.weights = None

    def fit_width(self, x: torch.Tensor) -> None:
        """Forgets all that was learned at the last width."""
        self.draw_features(len(self.frequencies), float(x.std(correction=0)) or 1.0)
        for sums in (self.scatter, self.classes.means, self.classes.counts):
            sums.zero_()
        self.waiting, self.fitted_on = [], len(x)
        if len(x) >= FITTED_ON:
            self.is_fitted, self.first = True, []

    def with_waiting(self, scatter: torch.Tensor) -> torch.Tensor:
        rows = torch.cat([scatter[:0], *self.waiting])
        return scatter.addmm_(rows.T, rows)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        if self.weights is None:
            self.weights = self.classes.discriminants(self.covariance(), self.shrinkage)
        return self.classes.discriminate(self.embed(x), self.weights)

    def covariance(self) -> torch.Tensor:
        """With oracle approximating shrinkage (Chen et al., 2010)."""
        n = max(float(self.classes.counts.sum()), 1)
        pooled = self.with_waiting(self.scatter.clone()).div_(n)
        nu, q = float(pooled.diagonal().mean()), float(pooled.norm() / len(pooled)) ** 2
        spread = (n + 1) * (q - nu**2 / len(pooled))
        share = min(1.0, (q + nu**2) / spread) if spread > 0 else 1.0
        pooled.mul_(1 - share).diagonal().add_(share * nu)
        return pooled
