"""Streaming linear discriminant analysis."""

from typing import Annotated

import torch
from pydantic import Field

import cl_bench
from cl_bench_plugins.learners.class_means import ClassMeans


class StreamingLda(cl_bench.Learner):
    """A reference: a running mean for each class, and one running covariance that all share.

    Source: Hayes and Kanan (2020), "Lifelong Machine Learning with Deep Streaming Linear Discriminant Analysis".

    As in Avalanche's code, the covariance starts at zero, and a class's first example deviates from a mean of zero.
    Departure: it works on the inputs themselves, not on a pretrained network's features.
    """

    version = 1

    def __init__(
        self, problem: cl_bench.Problem, seed: int, shrinkage: Annotated[float, Field(gt=0, le=1)] = 1e-4
    ) -> None:
        self.classes, self.shrinkage, self.seen = ClassMeans(problem, problem.inputs), shrinkage, 0
        self.scatter = self.classes.means.new_zeros(problem.inputs, problem.inputs)  # The covariance times `seen`.

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        deviations, _ = self.classes.add(x.flatten(1), y)
        n = torch.arange(self.seen, self.seen + len(x)).to(deviations)
        self.scatter.addmm_(deviations.T * (n / (n + 1)), deviations)
        self.seen += len(x)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return linear_discriminant(x.flatten(1), self.classes, self.scatter / max(self.seen, 1), self.shrinkage)


def linear_discriminant(
    x: torch.Tensor, classes: ClassMeans, covariance: torch.Tensor, shrinkage: float
) -> torch.Tensor:
    shrunk = (1 - shrinkage) * covariance
    shrunk.diagonal().add_(shrinkage)
    weights = torch.cholesky_solve(classes.means.T, torch.linalg.cholesky(shrunk))
    return classes.among_seen(x.double() @ weights - (classes.means.T * weights).sum(0) / 2)
