"""Bias correction."""

import math
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import nn

import cl_bench
from cl_bench_plugins.learners.common.exemplars import MAIN, ExemplarLearner
from cl_bench_plugins.learners.common.layers import in_eval_mode
from cl_bench_plugins.learners.common.parameters import Positive, Rate


class Bic(ExemplarLearner):
    """Replay with distillation, after which two numbers correct the new classes' outputs on held-out examples.

    Source: Wu et al. (2019), "Large Scale Incremental Learning" (BiC).

    From task 2 it holds out as many examples of every class, old and new, as are the fraction `held_out` of what an old
    class has stored. It trains on the rest as `herded-replay` does. The loss is (1 - rho) x cross-entropy + rho x
    distillation at `temperature`, where rho is the old classes' share of those so far. The teacher is corrected.

    Then the network is frozen, and the new classes' outputs z become alpha z + beta. From 1 and 0, these are fitted to
    the held-out examples by cross-entropy + `penalty` x beta squared, in `correction_epochs` or the protocol's passes.
    A few updates with momentum overshoot, as far as to turn alpha negative. So the outputs of each pass, which cost
    nothing more, are gone over often enough to make at least so many `sweeps` in all.

    Departure: the schedule is PyCIL's, and the rule is the authors'. PyCIL keeps every task's correction in force, and
    in fitting one it takes the softmax twice and lets batch statistics move. Here at least one example of a class is
    held out, and at most half. A task has no correction if that leaves none of an old class, or of a new one. A class
    that comes again counts as new.
    """

    version = 1
    has_teacher = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.1,
        temperature: Positive = 2.0,
        penalty: Rate = 0.05,
        correction_epochs: PositiveInt | None = None,
        sweeps: PositiveInt = 170,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, **training)
        if self.store.quota(problem.outputs) < 2:
            raise cl_bench.InputError("it must store two examples of each class: one to train on, and one to hold out")
        self.held_out, self.temperature, self.penalty = held_out, temperature, penalty
        self.correction_epochs, self.sweeps, self.rng = correction_epochs, sweeps, np.random.default_rng(seed)
        # In the network, so that the optimiser and the teacher have them.
        self.net.correction = nn.Parameter(torch.tensor([1.0, 0.0], device=problem.device))
        self.net.register_buffer("is_corrected", torch.zeros(problem.outputs, dtype=torch.bool, device=problem.device))
        self.reset_optimizer()
        self.is_held = np.zeros(0, bool)  # For each of the task's examples, and then each stored one.

    @torch.no_grad()
    def prepare(self, task: cl_bench.TrainingTask) -> None:
        correction, is_corrected = self.net.get_parameter("correction"), self.net.get_buffer("is_corrected")
        correction[0], correction[1] = 1, 0
        is_corrected.zero_()[self.new] = True
        self.is_held = np.zeros(task.examples + len(self.store), bool)
        if len(self.old) and (stored := self.store.examples()):
            labels = torch.cat([*(y for _, y in task.plain_batches()), stored[1]]).cpu().numpy()
            is_old = np.isin(labels, self.old.tolist())
            count = max(1, int(self.held_out * is_old.sum() / len(self.old) + 1e-9))
            for label in np.unique(labels):
                rows = np.flatnonzero(labels == label)
                self.is_held[self.rng.choice(rows, min(count, len(rows) // 2), replace=False)] = True
            self.is_held &= self.is_held[is_old].any() and self.is_held[~is_old].any()

    def batches(self, task: cl_bench.TrainingTask) -> Any:
        own, kept = np.split(~self.is_held if self.stage == MAIN else self.is_held, [task.examples])
        stored, rows = self.store.examples(), np.flatnonzero(kept).tolist()
        return task.batches(extra=stored and (stored[0][rows], stored[1][rows]), only=np.flatnonzero(own).tolist())

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.teacher is None:
            return super().loss(x, y)
        return self.distilling_loss(_corrected(self.teacher, self.teacher(x)), self.net(x), y, self.temperature)

    def end_stage(self, task: cl_bench.TrainingTask) -> None:
        if self.stage == MAIN and self.is_held.any():
            self.begin_stage("correction", task, self.correction_epochs, weight_decay=0.0)
            sweeps = self.passes_due * self._sweeps_in_a_pass()
            self.span_schedule(sweeps * len(self.batches(task)), sweeps)

    def make_pass(self, task: cl_bench.TrainingTask) -> None:
        if self.stage == MAIN:
            super().make_pass(task)
            return
        with torch.no_grad(), in_eval_mode(self.net):
            held = [(self.net(x), y) for x, y in self.batches(task)]
        count, correction = self._sweeps_in_a_pass(), self.net.get_parameter("correction")
        for sweep in range(self.passes_made * count, (self.passes_made + 1) * count):
            cl_bench.GradientLearner.on_epoch(self, sweep + 1)  # The schedule counts sweeps.
            for outputs, y in held:
                self.descend(self.problem.loss(_corrected(self.net, outputs), y) + self.penalty * correction[1] ** 2)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.among_seen(_corrected(self.net, self.net(x)))

    def final_layer(self, x: torch.Tensor, support: Any) -> Any:
        parameters, outputs = cl_bench.GradientLearner.final_layer(self, x, support)
        return parameters, lambda *values: self.among_seen(_corrected(self.net, outputs(*values)))

    def _sweeps_in_a_pass(self) -> int:
        return math.ceil(self.sweeps / self.passes_due)


def _corrected(net: nn.Module, outputs: torch.Tensor) -> torch.Tensor:
    (alpha, beta), outputs = net.get_parameter("correction"), outputs.float()
    return torch.where(net.get_buffer("is_corrected"), alpha * outputs + beta, outputs)
