"""Weighted nearest neighbours."""

from typing import Literal

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.kernels.attaching import Engine, attach_kernel
from cl_bench_plugins.learners.common.buffer import label_vectors
from cl_bench_plugins.learners.common.chunks import join, split
from cl_bench_plugins.learners.common.parameters import Rate
from cl_bench_plugins.learners.common.support import SupportFrom, support_store

DISTANCES_AT_ONCE = 2**20


class NearestNeighbours(cl_bench.Learner):
    """The weighted mean label of the `k` nearest of the latest `support` examples.

    Source: Bekal, Pujari and Kelly (2025), "Continual Learning with Query-Only Attention", equations 5 and 7 to 9.

    Distance is Euclidean, and of two examples equally near the newer comes first. With inverse-distance weights,
    neighbours at distance zero share all the weight. `alpha` is the rate of the exponential weights.

    With `support_from`, the examples are a uniform `reservoir` of all so far, or a `balanced` one of each class.
    """

    version = 1
    on_frozen_features = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        support: PositiveInt = 1000,
        k: PositiveInt = 5,
        weights: Literal["uniform", "inverse-distance", "exponential"] = "inverse-distance",
        alpha: Rate = 1.0,
        support_from: SupportFrom = "latest",
        engine: Engine = "auto",
    ) -> None:
        self.problem, self.support_size, self.k, self.weights, self.alpha = problem, support, k, weights, alpha
        self.buffer = support_store(problem, seed, support, support_from)
        attach_kernel(self, "knn", engine)

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.buffer.add(x, y)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.predict_with_support(x, *self.buffer.latest(self.support_size))

    def predict_with_support(self, x: torch.Tensor, support_x: torch.Tensor, support_y: torch.Tensor) -> torch.Tensor:
        if not len(support_x):
            return x.new_zeros(len(x), self.problem.outputs)
        newest_first, labels = support_x.flatten(1).flip(0), label_vectors(self.problem, support_y).flip(0)
        chunks = split(x.flatten(1), support_x, DISTANCES_AT_ONCE)
        return join((self.weighted_mean(chunk, newest_first, labels) for chunk in chunks), len(x))

    def weighted_mean(self, x: torch.Tensor, support_x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Equation 7."""
        distances, neighbours = self.nearest(x, support_x)
        weights = self.weigh(distances)
        return (weights[..., None] * labels[neighbours]).sum(1) / weights.sum(1, keepdim=True)

    def weigh(self, distances: torch.Tensor) -> torch.Tensor:
        least = distances[:, :1]
        if self.weights == "inverse-distance":
            return torch.where(least == 0, distances == 0, 1 / distances)  # Equation 8.
        if self.weights == "exponential":
            return (-self.alpha * (distances - least)).exp()  # Equation 9, scaled so that it cannot underflow.
        return torch.ones_like(distances)  # Equation 5.

    def nearest(self, x: torch.Tensor, support_x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The distances and indices of each query's `k` nearest support examples, nearest first."""
        # The faster route through a matrix product cannot tell an exact match from a near one.
        distances = torch.cdist(x, support_x, compute_mode="donot_use_mm_for_euclid_dist")
        distances, neighbours = distances.sort(dim=1, stable=True)
        return distances[:, : self.k], neighbours[:, : self.k]
