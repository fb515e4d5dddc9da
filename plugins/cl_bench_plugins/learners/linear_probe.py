"""The joint linear probe."""

from typing import Any, ClassVar

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.parameters import Decay, Optimizer, Rate
from cl_bench_plugins.learners.common.task_store import Batches
from cl_bench_plugins.learners.joint import Joint


class LinearProbe(Joint):
    """A reference for frozen features: it keeps every example, and one linear layer trains on them all together.

    Source: McDonnell et al. (2023), "RanPAC: Random Projections and Pre-trained Models for Continual Learning", whose
    settings are the defaults. They are for a ViT's features, and learn little from far smaller ones, such as a sentence
    model's. So with `scale_up`, inputs whose root mean square is below 1 are scaled up to that.

    It is `joint` with no hidden layer. Departure: the source augments its images, and a row is given only features.
    """

    version = 1
    on_frozen_features = True
    former_defaults: ClassVar = {"scale_up": False}

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        epochs: PositiveInt = 30,
        batch: PositiveInt | None = 128,
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.01,
        momentum: Decay = 0.9,
        weight_decay: Rate = 5e-4,
        scale_up: bool = True,
        **training: Any,
    ) -> None:
        super().__init__(
            problem,
            seed,
            network="mlp",
            hidden=(),
            channels=(),
            activation="linear",
            init="torch",
            epochs=epochs,
            batch=batch,
            optimizer=optimizer,
            lr=lr,
            momentum=momentum,
            weight_decay=weight_decay,
            **training,
        )
        self.squares, self.scale = 0.0, 1.0
        if scale_up:
            self.net.register_forward_pre_hook(self.scaled)

    def review_task(self, batches: Batches) -> None:
        super().review_task(batches)
        self.squares += sum(float(x.square().sum()) for x, _ in batches)
        self.scale = max(1.0, (self.stored() * self.problem.inputs / self.squares) ** 0.5) if self.squares else 1.0

    def scaled(self, net: torch.nn.Module, arguments: tuple[torch.Tensor, ...]) -> torch.Tensor:
        return self.scale * arguments[0]
