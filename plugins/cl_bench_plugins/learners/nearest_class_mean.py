"""Nearest class mean."""

from typing import Literal

import torch
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.class_means import ClassMeans


class NearestClassMean(cl_bench.Learner):
    """A reference: the class whose mean input is nearest.

    Source: Mensink et al. (2013), "Distance-Based Image Classification: Generalizing to New Classes at Near-Zero Cost".

    Departure: no metric is learned, which would need many classes' examples before the stream begins.
    """

    version = 1
    on_frozen_features = True

    def __init__(
        self, problem: cl_bench.Problem, seed: int, distance: Literal["euclidean", "cosine"] = "euclidean"
    ) -> None:
        self.classes, self.distance = ClassMeans(problem, problem.inputs), distance

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.classes.add(x.flatten(1), y)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        x, means = x.flatten(1).double(), self.classes.means
        if self.distance == "cosine":
            return self.classes.among_seen(functional.normalize(x) @ functional.normalize(means).T)
        return self.classes.among_seen(-torch.cdist(x, means).square())
