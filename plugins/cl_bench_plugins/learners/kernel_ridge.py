"""Kernel ridge regression on a window."""

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.buffer import label_vectors
from cl_bench_plugins.learners.common.chunks import join, split
from cl_bench_plugins.learners.common.parameters import Positive
from cl_bench_plugins.learners.common.support import SupportFrom, support_store

PAIRS_AT_ONCE = 2**20


class KernelRidge(cl_bench.Learner):
    """A reference: ridge regression with a Gaussian kernel, on the latest `support` examples.

    Source: Saunders, Gammerman and Vovk (1998), "Ridge Regression Learning Algorithm in Dual Variables".

    Classes are regressed one-hot. The kernel is exp(-gamma * squared distance), and `gamma` defaults to one over the
    number of inputs times the variance of the window's values. All its work is done when it predicts, so its
    training time is next to nothing.

    With `support_from`, the examples are a uniform `reservoir` of all so far, or a `balanced` one of each class.
    """

    version = 1
    on_frozen_features = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        support: PositiveInt = 500,
        ridge: Positive = 0.1,
        gamma: Positive | None = None,
        support_from: SupportFrom = "latest",
    ) -> None:
        self.problem, self.support_size, self.ridge, self.gamma = problem, support, ridge, gamma
        self.buffer = support_store(problem, seed, support, support_from)

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.buffer.add(x, y)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.predict_with_support(x, *self.buffer.latest(self.support_size))

    def predict_with_support(self, x: torch.Tensor, support_x: torch.Tensor, support_y: torch.Tensor) -> torch.Tensor:
        if not len(support_x):
            return x.new_zeros(len(x), self.problem.outputs)
        window = support_x.flatten(1).double()
        gamma = self.gamma or 1 / (self.problem.inputs * (float(window.var(correction=0)) or 1))

        def kernel(queries: torch.Tensor) -> torch.Tensor:
            return torch.cdist(queries.double(), window).square_().mul_(-gamma).exp_()

        gram = kernel(window)
        gram.diagonal().add_(self.ridge)
        coefficients = torch.cholesky_solve(
            label_vectors(self.problem, support_y).double(), torch.linalg.cholesky(gram)
        )
        return join(
            (kernel(chunk) @ coefficients for chunk in split(x.flatten(1), window, PAIRS_AT_ONCE)), len(x)
        ).float()
