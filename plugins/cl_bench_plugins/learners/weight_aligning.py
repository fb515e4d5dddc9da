"""Weight aligning."""

from typing import Any

import torch

import cl_bench
from cl_bench_plugins.learners.common.exemplars import ExemplarLearner
from cl_bench_plugins.learners.common.layers import head_name
from cl_bench_plugins.learners.common.parameters import Positive


class WeightAligning(ExemplarLearner):
    """Replay with distillation, after which the new classes' rows of the head are scaled to the old ones' length.

    Source: Zhao et al. (2020), "Maintaining Discrimination and Fairness in Class Incremental Learning" (WA), in the
    form of PyCIL.

    It trains as `herded-replay` does. The loss is (1 - rho) x cross-entropy + rho x distillation at `temperature`,
    where rho is the old classes' share of those so far. At a task's end the new rows are multiplied by the old rows'
    mean length over their own. Biases stay. The aligned network predicts, and is the next teacher.

    Departure: as in PyCIL, the head's weights are not clipped at zero. The first task is like the rest unless
    `first_task` is set. A class that comes again counts as new.
    """

    version = 1
    has_teacher = True

    def __init__(self, problem: cl_bench.Problem, seed: int, *, temperature: Positive = 2.0, **training: Any) -> None:
        super().__init__(problem, seed, **training)
        self.temperature, self.head_name = temperature, head_name(self.net, problem)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.teacher is None:
            return super().loss(x, y)
        return self.distilling_loss(self.teacher(x), self.net(x), y, self.temperature)

    def end_stage(self, task: cl_bench.TrainingTask) -> None:
        if len(self.old):
            rows = self.net.get_submodule(self.head_name).get_parameter("weight").detach()
            lengths = rows.norm(dim=1)
            rows[self.new] *= lengths[self.old].mean() / lengths[self.new].mean()
