"""How LoRA and merging methods train a head."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

import cl_bench
from cl_bench_plugins.learners.common.layers import inputs_noted, layers_in_order, layers_of, trying
from cl_bench_plugins.learners.common.parameters import LossOver
from cl_bench_plugins.learners.common.pretrained import VIT_B, Network


class AmongOwnClasses(cl_bench.GradientLearner):
    """A task trains among its own classes, and predictions are among all classes so far.

    Under `loss_over: task` it is as if each task had a head of its own: not even weight decay moves the others' rows.
    A regression, or a stream that does not give each task's classes, has its usual loss.
    """

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        network: Network = VIT_B,
        loss_over: LossOver = "task",
        renew_optimizer: bool = True,
        **training: Any,
    ) -> None:
        if problem.kind == "regression" and loss_over == "task":
            loss_over = "all"
        super().__init__(
            problem, seed, network=network, loss_over=loss_over, renew_optimizer=renew_optimizer, **training
        )
        self.seen = torch.zeros(problem.outputs, dtype=torch.bool, device=problem.device)
        self.other_classes: torch.Tensor | None = None
        self.head_weights = list(head_of(self.net, problem).parameters())

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        if task.classes is None:
            every = list(range(self.problem.outputs))
            task = dataclasses.replace(task, classes=every, seen_classes=every)
        super().on_task_start(task)
        self.seen[task.classes] = True
        if self.optimizer_settings()["loss_over"] == "task":
            self.other_classes = torch.ones_like(self.seen)
            self.other_classes[task.classes] = False

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        if not y.is_floating_point():  # Without boundaries, only the labels tell.
            self.seen.index_fill_(0, y, True)
        super().learn(x, y)

    def descend(self, loss: torch.Tensor) -> None:
        if self.other_classes is None:
            return super().descend(loss)
        by_class = [weight.detach() for weight in self.head_weights if weight.shape[:1] == self.seen.shape]
        before = [weight.clone() for weight in by_class]
        super().descend(loss)
        for weight, kept in zip(by_class, before, strict=True):
            weight.copy_(kept.where(self.other_classes.view(-1, *[1] * (weight.dim() - 1)), weight))

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.among_seen(self.net(x))

    def final_layer(self, x: torch.Tensor, support: Any) -> tuple[tuple[torch.Tensor, ...], Callable]:
        parameters, scores = super().final_layer(x, support)
        return parameters, lambda *values: self.among_seen(scores(*values))

    def among_seen(self, scores: torch.Tensor) -> torch.Tensor:
        """Before anything is learned, all classes compete."""
        return scores.masked_fill(~self.seen & self.seen.any(), -math.inf)


def head_of(net: nn.Module, problem: cl_bench.Problem) -> nn.Module:
    """Its `head`, or else its last dense layer with any that read the same input."""
    if isinstance(head := getattr(net, "head", None), nn.Module):
        return head
    last = layers_in_order(net, problem)[-1]
    with inputs_noted(layers_of(net)) as inputs, trying(net, problem) as x, torch.no_grad():
        net(x)
    return nn.ModuleList(layer for layer, h in inputs.items() if h is inputs[last])
