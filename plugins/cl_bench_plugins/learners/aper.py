"""APER, with adapters."""

from typing import Any

import torch
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.adapters import AdapterLearner
from cl_bench_plugins.learners.common.class_means import ClassMeans
from cl_bench_plugins.learners.common.layers import in_eval_mode
from cl_bench_plugins.learners.common.task_store import Batches


class Aper(AdapterLearner):
    """Class means of a ViT's features, joined to those that it gives with adapters trained on the first task.

    Source: Zhou et al. (2024), "Revisiting Class-Incremental Learning with Pre-Trained Models: Generalizability and
    Adaptivity are All You Need", where it was first called ADAM.

    Task 1 trains an adapter beside each block's MLP, through a cosine head that is then dropped. Nothing is trained
    after that. At each task's end, a class's prototype is the mean of its joined features. The prototype with the
    largest cosine wins, so a class is not predicted until its task has ended.

    The authors make 20 passes in batches of 48. On ImageNet-R they have `lr: 0.05` and `weight_decay: 0.005`.
    """

    version = 1

    def __init__(self, problem: cl_bench.Problem, seed: int, **training: Any) -> None:
        super().__init__(problem, seed, **training)
        self.prototypes = ClassMeans(problem, 2 * self.width)

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        if not self.adapters:
            self.add_adapters()
        super().on_task_start(task)

    @torch.no_grad()
    def review_task(self, batches: Batches) -> None:
        self.freeze_adapters()
        with in_eval_mode(self.net):
            for x, y in batches:
                self.prototypes.add(torch.cat([self.embed(x, None), self.embed(x, 0)], dim=1), y)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        if not self.prototypes.counts.any():
            return x.new_zeros(len(x), self.problem.outputs)
        features = torch.cat([self.embed_once(x, None), self.embed_once(x, 0)], dim=1).double()
        return self.prototypes.among_seen(
            functional.normalize(features) @ functional.normalize(self.prototypes.means).T
        )
