"""Training adapters on a frozen ViT."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import nn

import cl_bench
from cl_bench_plugins.learners.common.frozen_features import FrozenFeatures
from cl_bench_plugins.learners.common.parameters import Decay, LossOver, Optimizer, Rate, Schedule
from cl_bench_plugins.learners.common.pretrained import VIT_B, Network
from cl_bench_plugins.learners.common.refusals import require_classes

COSINE_BY_PASS: dict[str, Any] = {"use": "cosine", "unit": "epoch"}


class AdapterLearner(cl_bench.GradientLearner):
    """From `add_adapters` until `freeze_adapters`, it trains an adapter for each block, through a cosine head.

    Args:
        bottleneck: The hidden units of an adapter.
        dropout: The share of them that are dropped in training.
    """

    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        network: Network = VIT_B,
        bottleneck: PositiveInt = 64,
        dropout: Decay = 0.1,
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.01,
        momentum: Decay = 0.9,
        weight_decay: Rate = 5e-4,
        schedule: Schedule = COSINE_BY_PASS,
        loss_over: LossOver = "task",
        **training: Any,
    ) -> None:
        require_classes(problem)
        super().__init__(
            problem,
            seed,
            network=network,
            optimizer=optimizer,
            lr=lr,
            momentum=momentum,
            weight_decay=weight_decay,
            schedule=schedule,
            loss_over=loss_over,
            renew_optimizer=False,  # New adapters get a new optimiser in any case.
            **training,
        )
        vit = cl_bench.require_vit(self.net, problem)
        self.width, self.depth = vit.embed_dim, len(vit.blocks)
        self.bottleneck, self.dropout = bottleneck, dropout
        self.adapters = self.net.adapters = nn.ModuleList()  # Each entry is a set, with one for each block.
        self.frozen = FrozenFeatures()
        self.freeze_adapters()

    def add_adapters(self) -> None:
        added = (cl_bench.Adapter(self.width, self.bottleneck, dropout=self.dropout) for _ in range(self.depth))
        self.adapters.append(nn.ModuleList(added).to(self.problem.device))
        self.net.head = cl_bench.CosineHead(self.width, self.problem.outputs).to(self.problem.device)
        self.needs_batches = True

    def freeze_adapters(self) -> None:
        """The head and the optimiser's state are dropped."""
        self.net.head = nn.Identity()
        self.net.requires_grad_(False)
        self.reset_optimizer()
        self.needs_batches = False

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        self.frozen.is_paused = True
        super().on_task_start(task)

    def on_task_end(self) -> None:
        self.frozen.is_paused = False

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        if self.needs_batches:
            super().learn(x, y)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self.problem.loss(self.net.get_submodule("head")(self.embed(x, -1)), y)

    def embed(self, x: torch.Tensor, index: int | None) -> torch.Tensor:
        """The features under one set of adapters, or with None under none."""
        adapters: Any = () if index is None else self.adapters[index]
        return cl_bench.vit_features(self.net, x, adapters=adapters).float()

    def embed_once(self, x: torch.Tensor, index: int | None) -> torch.Tensor:
        """The same, for test images and a set that is frozen."""
        return self.frozen(index, x, lambda x: self.embed(x, index))

    def features(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"hidden-1": self.embed(x, -1 if self.adapters else None)}

    def final_layer(self, x: torch.Tensor, support: Any) -> Any:
        raise cl_bench.NotApplicable("no final layer")
