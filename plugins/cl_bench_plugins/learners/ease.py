"""EASE."""

from typing import Any

import torch
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.adapters import AdapterLearner
from cl_bench_plugins.learners.common.class_means import ClassMeans
from cl_bench_plugins.learners.common.layers import in_eval_mode
from cl_bench_plugins.learners.common.parameters import Rate
from cl_bench_plugins.learners.common.task_store import Batches


class Ease(AdapterLearner):
    """New adapters for each task on a frozen ViT, and a prototype of each class under each task's adapters.

    Source: Zhou et al. (2024), "Expandable Subspace Ensemble for Pre-Trained Model-Based Class-Incremental Learning".

    A task trains its adapters alone, through a cosine head that is then dropped. With f_j the features under task j's
    adapters, each of its classes c gets a prototype p(c, j), the mean of f_j, for every j so far. A class of an earlier
    task s has none for j > s. That one is made up, as a mean of p(r, j) over the classes r that have one, weighted by
    the softmax of cos(p(c, s), p(r, s)).

    After t tasks, c scores cos(f_s, p(c, s)), plus `alpha` / (t - 1) times the sum of that cosine for every other j.
    So a prediction takes t passes through the ViT, and a class is not predicted until its task has ended.

    The authors make 20 passes in batches of 48. On CUB they have `alpha: 0.05` and `lr: 0.008`.

    Departure: the source has no class that comes again. Here its s is its latest task, and p(c, j) is the mean over its
    examples from task j on.
    """

    version = 1

    def __init__(
        self, problem: cl_bench.Problem, seed: int, *, alpha: Rate = 0.1, lr: Rate = 0.025, **training: Any
    ) -> None:
        super().__init__(problem, seed, lr=lr, **training)
        self.alpha = alpha
        self.prototypes: list[ClassMeans] = []  # Under each finished task's adapters. A made-up one has a count of 0.
        self.task_of = torch.zeros(problem.outputs, dtype=torch.int64, device=problem.device)  # From 0, by class.

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        self.add_adapters()
        super().on_task_start(task)

    @torch.no_grad()
    def review_task(self, batches: Batches) -> None:
        self.freeze_adapters()
        self.prototypes.append(ClassMeans(self.problem, self.width))
        with in_eval_mode(self.net):
            for x, y in batches:
                self.task_of[y] = len(self.prototypes) - 1
                for j, prototypes in enumerate(self.prototypes):
                    prototypes.add(self.embed(x, j), y)
        self.make_up_prototypes()

    def make_up_prototypes(self) -> None:
        for s, own in enumerate(self.prototypes):
            classes = (self.task_of == s) & (own.counts > 0)
            similarities = _cosines(own.means[classes], own.means)
            for later in self.prototypes[s + 1 :]:
                known = later.counts > 0
                later.means[classes] = similarities[:, known].softmax(1) @ later.means[known]

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        scores = x.new_zeros(len(x), self.problem.outputs, dtype=torch.float64)
        others = self.alpha / max(1, len(self.prototypes) - 1)
        for j, prototypes in enumerate(self.prototypes):
            cosines = _cosines(self.embed_once(x, j).double(), prototypes.means)
            scores += cosines.where(self.task_of == j, others * cosines)
        return self.prototypes[0].among_seen(scores) if self.prototypes else scores.float()


def _cosines(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return functional.normalize(a) @ functional.normalize(b).T
