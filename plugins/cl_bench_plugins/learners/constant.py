"""The predictor that ignores its input."""

import torch

import cl_bench
from cl_bench_plugins.learners.common.buffer import label_vectors


class Constant(cl_bench.Learner):
    """A reference: the mean of all targets so far, or how often each class has come.

    A learner that does no better has learned nothing from its inputs.
    """

    version = 1
    takes_tokens = True

    def __init__(self, problem: cl_bench.Problem, seed: int) -> None:
        self.problem, self.count = problem, 0
        self.total = torch.zeros(problem.outputs, dtype=torch.float64, device=problem.device)

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.total += label_vectors(self.problem, y).sum(0, dtype=torch.float64)
        self.count += len(y)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return (self.total / max(self.count, 1)).float().repeat(len(x), 1)
