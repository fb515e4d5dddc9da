"""What the methods that merge fine-tuned models share."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import torch

import cl_bench
from cl_bench_plugins.learners.common.own_classes import AmongOwnClasses
from cl_bench_plugins.learners.common.parameters import Optimizer, Positive, Rate, Schedule

_WARMED_COSINE: dict[str, Any] = {"use": "cosine", "warmup": 500}


class Merging(AmongOwnClasses):
    """Fine-tunes `net` on each task, and predicts with theta_0 + `factor()` x the tasks' vectors, merged by `combine`.

    A task's vector is theta - theta_0, over all trained weights but the head's, and over batch statistics. The present
    task's is merged in at each prediction, so that no merged copy is stored.

    The defaults are those of MagMax's code, which has no `head_lr`.
    """

    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        optimizer: Optimizer = "adamw",
        lr: Rate = 1e-5,
        head_lr: Rate | None = 1e-3,
        weight_decay: Rate = 0.1,
        clip: Positive | None = 1.0,
        schedule: Schedule = _WARMED_COSINE,
        **training: Any,
    ) -> None:
        super().__init__(
            problem,
            seed,
            optimizer=optimizer,
            lr=lr,
            head_lr=head_lr,
            weight_decay=weight_decay,
            clip=clip,
            schedule=schedule,
            **training,
        )
        head = set(self.head_weights)
        trained = ((name, p) for name, p in self.net.named_parameters() if p.requires_grad)
        self.theta: dict[str, torch.Tensor] = {name: p for name, p in trained if p not in head}
        if not self.theta:
            raise cl_bench.NotApplicable("it merges what lies before the head, and this network trains nothing there")
        self.theta |= {
            name: b for name, b in self.net.named_buffers() if name.endswith(("running_mean", "running_var"))
        }
        self.theta_0 = {name: theta.detach().clone() for name, theta in self.theta.items()}
        self.earlier: dict[str, torch.Tensor] = {}  # The merged vector of the tasks before this one.
        self.tasks = 1

    @abstractmethod
    def combine(self, earlier: torch.Tensor, tau: torch.Tensor) -> torch.Tensor:
        """The merged vector, once one more task's has joined it."""

    @abstractmethod
    def factor(self) -> float:
        """On the merged vector of the `tasks` so far."""

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        if task.number > 1:
            self.earlier = {name: self.vector(name) for name in self.theta}
        self.tasks = task.number
        super().on_task_start(task)

    def vector(self, name: str) -> torch.Tensor:
        tau = self.theta[name].detach() - self.theta_0[name]
        return self.combine(self.earlier[name], tau) if self.earlier else tau

    @contextlib.contextmanager
    def merged(self) -> Iterator[None]:
        """Within this, `net` has the merged weights. Training never goes on from them."""
        own = {name: theta.data for name, theta in self.theta.items()}
        try:
            for name, theta in self.theta.items():
                value = self.theta_0[name].add(self.vector(name), alpha=self.factor())
                # A large coefficient may overshoot, and a negative variance has no root.
                theta.data = value.clamp_(min=0) if name.endswith("running_var") else value
            yield
        finally:
            for name, theta in self.theta.items():
                theta.data = own[name]

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        with self.merged():
            return super().predict(x)

    def activations(self, x: torch.Tensor) -> list[torch.Tensor]:
        with self.merged():
            return super().activations(x)

    def final_layer(self, x: torch.Tensor, support: Any) -> tuple[tuple[torch.Tensor, ...], Callable]:
        with self.merged():
            parameters, function = super().final_layer(x, support)
        return parameters, self.merged()(function)  # It may run the whole network again.
