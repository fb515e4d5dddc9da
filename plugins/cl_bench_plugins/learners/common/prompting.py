"""What the methods that learn prompts for a frozen ViT have in common."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from pydantic import NonNegativeInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.frozen_features import FrozenFeatures
from cl_bench_plugins.learners.common.parameters import LossOver, Rate
from cl_bench_plugins.learners.common.pretrained import VIT_B, Network
from cl_bench_plugins.learners.common.refusals import require_classes

Blocks = Sequence[NonNegativeInt]


class PromptLearner(cl_bench.GradientLearner):
    """The ViT is frozen. An image's query, its features without prompts, decides which prompts it gets.

    A subclass registers its parameters on `net`, so that they are trained with the head.
    """

    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        network: Network = VIT_B,
        lr: Rate | None = None,
        loss_over: LossOver = "task",
        **training: Any,
    ) -> None:
        require_classes(problem)
        self.lr, self.batch_size = lr, 0
        super().__init__(problem, seed, network=network, lr=lr or 0.0, loss_over=loss_over, **training)
        vit = cl_bench.require_vit(self.net, problem)
        if len({weight.requires_grad for weight in vit.blocks.parameters()}) > 1:
            raise cl_bench.InputError("it freezes the ViT, so it cannot train a part of it. Take out `lora`")
        vit.requires_grad_(False).eval()
        self.head.requires_grad_(True)
        self.width, self.depth = vit.embed_dim, len(vit.blocks)
        self.generator = torch.Generator().manual_seed(seed)
        self.queries = FrozenFeatures()
        self.unseen = torch.zeros(problem.outputs, dtype=torch.bool, device=problem.device)

    @abstractmethod
    def prompted(self, x: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        """What the head reads at test."""

    @property
    def head(self) -> nn.Module:
        return self.net.get_submodule("head")

    @torch.no_grad()
    def query(self, x: torch.Tensor) -> torch.Tensor:
        return cl_bench.vit_features(self.net, x).float()

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        self.queries.is_paused = True
        if task.seen_classes is not None:
            self.unseen.fill_(True)[task.seen_classes] = False
        if task.batch_size != self.batch_size:
            self.batch_size = task.batch_size
            self.reset_optimizer()
        super().on_task_start(task)

    def on_task_end(self) -> None:
        self.queries.is_paused = False

    def optimizer_settings(self) -> dict[str, Any]:
        """Without `lr`, the rate is that of L2P's and DualPrompt's authors, which grows with the batch."""
        return super().optimizer_settings() | ({"lr": 0.03 * self.batch_size / 256} if self.lr is None else {})

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.activations(x)[-1]

    def activations(self, x: torch.Tensor) -> list[torch.Tensor]:
        features = self.prompted(x, self.queries("query", x, self.query))
        return [x, features, self.head(features).masked_fill(self.unseen, -math.inf)]

    def final_layer(self, x: torch.Tensor, support: Any) -> tuple[tuple[torch.Tensor, ...], Callable]:
        features, own = self.activations(x)[1], dict(self.head.named_parameters())

        def scores(*values: torch.Tensor) -> torch.Tensor:
            found = torch.func.functional_call(self.head, dict(zip(own, values, strict=True)), features)
            return found.masked_fill(self.unseen, -math.inf)

        return tuple(own.values()), scores

    def uniform(self, *shape: int, within: tuple[float, float] = (0.0, 0.01)) -> nn.Parameter:
        """A new parameter, in the ViT's width."""
        drawn = torch.rand(*shape, self.width, generator=self.generator).to(self.problem.device)
        return nn.Parameter(within[0] + (within[1] - within[0]) * drawn)

    def require_blocks(self, name: str, blocks: Blocks) -> None:
        if len(set(blocks)) < len(blocks):
            raise cl_bench.InputError(f"a block takes one prefix, and is named twice in {name}")
        if max(blocks, default=0) >= self.depth:
            raise cl_bench.NotApplicable(
                f"it puts a prefix in block {max(blocks)}, and this ViT's last is {self.depth - 1}. Change {name}"
            )


def cosines(queries: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
    """Of each query with each key. In bfloat16, many would tie."""
    with torch.autocast(queries.device.type, enabled=False):
        return functional.normalize(queries) @ functional.normalize(keys).T


def as_prefixes(blocks: Blocks, values: torch.Tensor) -> dict[int, tuple[torch.Tensor, torch.Tensor]]:
    """From `(images, blocks, 2, length, width)`, where the two are for keys and for values."""
    return {block: (pair[:, 0], pair[:, 1]) for block, pair in zip(blocks, values.unbind(1), strict=True)}
