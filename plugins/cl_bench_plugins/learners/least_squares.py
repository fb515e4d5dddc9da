"""Recursive least squares."""

import torch
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.buffer import label_vectors
from cl_bench_plugins.learners.common.parameters import Positive, Probability


class RecursiveLeastSquares(cl_bench.Learner):
    """A reference: the exact ridge regression on all examples so far, each weighted by `decay` to the power of its age.

    Source: Haykin, "Adaptive Filter Theory", the chapter on recursive least squares.

    Classes are regressed one-hot. With a `decay` of 1 it is the textbook filter.

    Departure, from a bug: below 1, that filter's inverse grows without bound along any direction in which the inputs
    do not vary, such as a blank pixel. This solves the normal equations to predict, so the ridge does not decay.
    """

    version = 1
    on_frozen_features = True
    example_attributes = ()

    def __init__(self, problem: cl_bench.Problem, seed: int, decay: Probability = 0.999, ridge: Positive = 1.0) -> None:
        self.problem, self.decay, self.ridge = problem, decay, ridge
        self.gram = torch.zeros(problem.inputs + 1, problem.inputs + 1, dtype=torch.float64, device=problem.device)
        self.moments = self.gram.new_zeros(problem.inputs + 1, problem.outputs)

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        z = with_bias(x)
        weighted = z.T * self.decay ** torch.arange(len(z) - 1, -1, -1).to(z)
        self.gram.addmm_(weighted, z, beta=self.decay ** len(z))
        self.moments.addmm_(weighted, label_vectors(self.problem, y).double(), beta=self.decay ** len(z))

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        ridged = self.gram.clone()
        ridged.diagonal().add_(self.ridge)
        return (with_bias(x) @ torch.linalg.solve(ridged, self.moments)).float()


def with_bias(x: torch.Tensor) -> torch.Tensor:
    return functional.pad(x.flatten(1).double(), (0, 1), value=1.0)
