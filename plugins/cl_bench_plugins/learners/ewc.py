"""Elastic weight consolidation: as it was first given, online, and streaming."""

from functools import partial
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.averages import Average
from cl_bench_plugins.learners.common.directions import gradients_of
from cl_bench_plugins.learners.common.growth import KeepsWeightState, first_value, zero
from cl_bench_plugins.learners.common.layers import in_eval_mode
from cl_bench_plugins.learners.common.parameters import Decay, Optimizer, Probability, Rate
from cl_bench_plugins.learners.common.squared_gradients import summed_squared_gradients
from cl_bench_plugins.learners.common.task_store import Batches
from cl_bench_plugins.learners.common.update_rule import StepRule


class Ewc(KeepsWeightState):
    """Each finished task holds the weights where it left them, as firmly as its Fisher information says.

    Source: Kirkpatrick et al. (2017), "Overcoming catastrophic forgetting in neural networks", equation 3.

    The loss is L + strength / 2 * sum over earlier tasks s of F_s (theta - theta_s) ** 2. F_s is the true diagonal
    Fisher: the mean over the task's examples of sum over classes c of p(c | x) (d log p(c | x) / d theta) ** 2. With
    `fisher: own-label`, c is only the example's label, as in Buzzega et al. (2020). For regression it is that of a
    Gaussian of unit variance. `examples` limits it to so many of a task's first.

    The true Fisher takes a backward pass for each class, which is slow on a large network. `fisher: sampled` takes one,
    for a class that is drawn from p(c | x), and is the same on average.

    The tasks' penalties add up to one quadratic, so it stores two copies of the weights however many tasks there are.

    The query-only paper has `fisher: batch-gradient`, the mean square of each batch's gradient, and penalties for only
    the `last` five tasks. Each of those takes two more copies.
    """

    version = 1
    per_weight: ClassVar = {"importances": zero, "recent": zero, "anchors": first_value}
    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        strength: Rate = 100.0,
        fisher: Literal["all-classes", "sampled", "own-label", "batch-gradient"] = "all-classes",
        examples: PositiveInt | None = None,
        last: PositiveInt | None = None,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, **training)
        self.strength, self.fisher, self.examples, self.last = strength, fisher, examples, last
        self.lay_out()
        self.importances = [torch.zeros_like(theta) for theta in self.weights]
        self.anchors: list[torch.Tensor] = []
        self.recent: list[tuple[list[torch.Tensor], list[torch.Tensor]]] = []  # With `last`, each task's F and theta.

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        self.follow_network()
        held = zip(self.weights, self.importances, self.anchors, strict=False)
        penalty = sum((importance * (theta - anchor).square()).sum() for theta, importance, anchor in held)
        return super().loss(x, y) + self.strength / 2 * penalty

    def review_task(self, batches: Batches) -> None:
        self.follow_network()
        sums, count = [torch.zeros_like(theta) for theta in self.weights], 0
        with in_eval_mode(self.net):
            for x, y in batches:
                wanted = len(x) if self.examples is None else min(len(x), self.examples - count)
                if not wanted:
                    break
                sums, count = list(map(torch.add, sums, self.summed_squares(x[:wanted], y[:wanted]))), count + wanted
        task = [total / count for total in sums], [theta.detach().clone() for theta in self.weights]
        if self.last:
            self.recent = [*self.recent, task][-self.last :]
            self.importances, self.anchors = [torch.zeros_like(theta) for theta in self.weights], []
        for fisher, thetas in self.recent or [task]:
            self.consolidate(fisher, thetas)

    def summed_squares(self, x: torch.Tensor, y: torch.Tensor) -> list[torch.Tensor]:
        if self.fisher != "batch-gradient":
            return summed_squared_gradients(self.net, x, partial(self.fisher_terms, y))
        with torch.enable_grad():
            return [len(x) * g.square() for g in gradients_of(self.problem.loss(self.net(x), y), self.weights)]

    def fisher_terms(self, y: torch.Tensor, outputs: torch.Tensor, rows: slice) -> torch.Tensor:
        """For each class, a number with the value sqrt(p) and the gradient sqrt(p) d log p."""
        if self.problem.kind == "regression":
            return outputs - outputs.detach() + 1
        log_p = self.problem.within_task(outputs, y[rows]).log_softmax(1)
        if self.fisher == "sampled":  # The draw takes the place of the weight p.
            log_p = log_p.gather(1, log_p.detach().float().exp().multinomial(1))
            return log_p - log_p.detach() + 1
        log_p = log_p.gather(1, y[rows, None]) if self.fisher == "own-label" else log_p
        return (log_p.detach() / 2).exp() * (log_p - log_p.detach() + 1)

    def consolidate(self, fisher: list[torch.Tensor], thetas: list[torch.Tensor]) -> None:
        """The sum of two quadratics is least at the mean of their anchors, weighted by their importances."""
        self.importances = list(map(torch.add, self.importances, fisher))
        self.anchors = [
            anchor.lerp(theta, (new / total).nan_to_num())
            for anchor, theta, new, total in zip(self.anchors or thetas, thetas, fisher, self.importances, strict=True)
        ]


class OnlineEwc(Ewc):
    """EWC with one penalty, anchored at the end of the last task, whose importances decay by `gamma` in each task.

    Source: Schwarz et al. (2018), "Progress & Compress: A scalable framework for continual learning", equation 8.

    At a task's end G becomes gamma G + F, and the loss is L + strength / 2 * G (theta - theta*) ** 2. So `strength` is
    twice the lambda of Buzzega et al. (2020), and gamma times that of van de Ven and Tolias (2019).
    """

    version = 1

    def __init__(self, problem: cl_bench.Problem, seed: int, *, gamma: Probability = 1.0, **training: Any) -> None:
        super().__init__(problem, seed, **training)
        self.gamma = gamma

    def consolidate(self, fisher: list[torch.Tensor], thetas: list[torch.Tensor]) -> None:
        self.importances = [self.gamma * old + new for old, new in zip(self.importances, fisher, strict=True)]
        self.anchors = thetas


class StreamingEwc(StepRule):
    """Weights are held in place by the running average of their squared gradients.

    Source: Elsayed and Mahmood (2024), "Addressing Loss of Plasticity and Catastrophic Forgetting in Continual
    Learning", after Kirkpatrick et al. (2017).

    It needs no task boundaries. The anchor is a running average of the weights, with decay `weight_trace`, and
    importance has decay `importance_trace`.
    """

    version = 1
    per_weight: ClassVar = {"anchor": first_value, "trace": zero}

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        kappa: Rate = 1.0,
        weight_trace: Decay = 0.9999,
        importance_trace: Decay = 0.999,
        optimizer: Optimizer = "sgd",
        lr: Rate = 1e-2,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, optimizer=optimizer, lr=lr, **training)
        self.kappa, self.anchor = kappa, Average(self.theta, weight_trace)
        self.trace = Average(self.theta, importance_trace)

    def importance(self, g: torch.Tensor) -> torch.Tensor:
        return self.trace.add(g * g)

    def update(self, g: torch.Tensor) -> None:
        """Adds the gradient of the penalty, kappa / 2 * sum(importance * (theta - anchor) ** 2)."""
        drift = self.theta - self.anchor.add(self.theta)
        super().update(g.addcmul(self.importance(g), drift, value=self.kappa))
