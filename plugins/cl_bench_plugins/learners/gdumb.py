"""GDumb."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.parameters import Decay, Optimizer, Positive, Probability, Rate
from cl_bench_plugins.learners.common.refusals import require_classes
from cl_bench_plugins.learners.common.retraining import Retraining


class Gdumb(Retraining):
    """It only keeps a class-balanced store of `buffer` examples. A new network is trained on that alone.

    Source: Prabhu, Torr and Dokania (2020), "GDumb: A Simple Approach that Questions Our Progress in Continual
    Learning", algorithm 1.

    It trains at the end of every `every`-th task, and has no score in between. With `epochs: null` it makes as many
    updates as the other rows have had batches. Examples are offered to the store in a task's first pass only.

    It trains as the authors' code does. `momentum` is 0.9 under SGD. With `warm_restarts` and no `schedule`, the first
    pass has a tenth of `lr`, which then falls along a cosine towards a hundredth over 1, 2, 4, ... passes. `cutmix` is
    the chance that a batch has patches swapped between its images: a half for colour images, and otherwise 0.

    Departure: the authors report the best pass, which needs the held-out examples. This scores the last.
    """

    version = 1
    former_defaults: ClassVar = {
        "epochs": None,
        "batch": None,
        "optimizer": "adam",
        "lr": 1e-3,
        "momentum": 0.0,
        "weight_decay": 0.0,
        "clip": None,
        "warm_restarts": False,
        "cutmix": 0.0,
    }
    example_attributes = ("x", "labels")

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        buffer: PositiveInt = 500,
        epochs: PositiveInt | None = 256,
        batch: PositiveInt | None = 16,
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.05,
        momentum: Decay | None = None,
        weight_decay: Rate = 1e-6,
        clip: Positive | None = 10.0,
        warm_restarts: bool = True,
        cutmix: Probability | None = None,
        **training: Any,
    ) -> None:
        require_classes(problem)
        is_image = len(problem.input_shape) == 3
        if cutmix and not is_image:
            raise cl_bench.NotApplicable(f"cutmix needs images, but inputs are {problem.input_shape}")
        super().__init__(
            problem,
            seed,
            epochs=epochs,
            batch=batch,
            optimizer=optimizer,
            lr=lr,
            momentum=0.9 * (optimizer == "sgd") if momentum is None else momentum,
            weight_decay=weight_decay,
            clip=clip,
            **training,
        )
        self.warm_restarts = warm_restarts and not self.optimizer_settings()["is_scheduled"]
        self.cutmix = 0.5 * (is_image and problem.input_shape[0] == 3) if cutmix is None else cutmix
        self.x = torch.zeros(buffer, *problem.input_shape, dtype=problem.input_dtype, device=problem.device)
        self.labels, self.count = np.full(buffer, -1), 0
        self.seen = np.zeros(problem.outputs, bool)
        self.rng, self.is_first_pass = np.random.default_rng(seed), True

    def on_epoch(self, epoch: int) -> None:
        self.is_first_pass = epoch == 1

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        super().learn(x, y)
        for image, label in zip(x, y.tolist(), strict=True) if self.is_first_pass else ():
            self.seen[label] = True
            if self.count < len(self.labels):
                slot, self.count = self.count, self.count + 1
            elif (counts := np.bincount(self.labels, minlength=len(self.seen)))[label] < self.count // self.seen.sum():
                slot = self.rng.choice((self.labels == counts.argmax()).nonzero()[0])
            else:
                continue
            self.x[slot], self.labels[slot] = image, label

    def begin_pass(self, number: int) -> None:
        super().begin_pass(number)
        if self.warm_restarts:
            share = number / 2 ** (number.bit_length() - 1) - 1  # How much of the present fall is over.
            factor = 0.01 + 0.99 * (1 + math.cos(math.pi * share)) / 2 if number else 0.1
            settings = self.optimizer_settings()
            for place, group in enumerate(self.optimizer.param_groups):  # Under `head_lr`, the second is the head's.
                is_head = place == 1 and settings["head_lr"] is not None
                group["lr"] = settings["head_lr" if is_head else "lr"] * factor

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """With CutMix (Yun et al., 2019), an image's two labels count by their areas."""
        if not self.cutmix or self.rng.random() >= self.cutmix:
            return super().loss(x, y)
        side, patch = math.sqrt(self.rng.random()), torch.zeros_like(x[0, 0], dtype=torch.bool)
        spans = [(int(self.rng.integers(size)), int(size * side) // 2) for size in patch.shape]
        patch[tuple(slice(max(0, centre - half), centre + half) for centre, half in spans)] = True
        others, area = self.rng.permutation(len(x)), patch.float().mean()
        outputs = self.net(x[others].where(patch, x))
        return (1 - area) * self.problem.loss(outputs, y) + area * self.problem.loss(outputs, y[others])

    def stored(self) -> int:
        return self.count

    def examples(self, rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        return self.x[rows], torch.from_numpy(self.labels[rows]).long().to(self.x.device)
