"""Streaming linear discriminant analysis."""

from typing import Annotated

import torch
from pydantic import Field

import cl_bench
from cl_bench_plugins.learners.common.class_means import ClassMeans


class StreamingLda(cl_bench.Learner):
    """A reference: a running mean for each class, and one running covariance that all share.

    Source: Hayes and Kanan (2020), "Lifelong Machine Learning with Deep Streaming Linear Discriminant Analysis".

    As in the authors' code, a class's first example deviates from a mean of zero. The inputs are meant to be
    frozen features, of an encoder or of a pretrained `network`.

    Departure: the authors start from a fit to the whole first task, which needs boundaries. Here the covariance starts
    at zero, as in Avalanche.
    """

    version = 1
    on_frozen_features = True
    example_attributes = ()

    def __init__(
        self, problem: cl_bench.Problem, seed: int, shrinkage: Annotated[float, Field(gt=0, le=1)] = 1e-4
    ) -> None:
        self.classes, self.shrinkage, self.seen = ClassMeans(problem, problem.inputs), shrinkage, 0
        self.scatter = self.classes.means.new_zeros(problem.inputs, problem.inputs)  # The covariance times `seen`.
        self.weights: torch.Tensor | None = None  # Solved for when first needed after a batch.

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        deviations, _ = self.classes.add(x.flatten(1), y)
        n = torch.arange(self.seen, self.seen + len(x)).to(deviations)
        self.scatter.addmm_(deviations.T * (n / (n + 1)), deviations)
        self.seen += len(x)
        self.weights = None

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        if self.weights is None:
            self.weights = self.classes.discriminants(self.scatter / max(self.seen, 1), self.shrinkage)
        return self.classes.discriminate(x.flatten(1), self.weights)
