"""SLCA."""

import copy
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.layers import generator_for, in_eval_mode, inputs_noted, layers_in_order, trying
from cl_bench_plugins.learners.common.parameters import Decay, LossOver, Optimizer, Positive, Rate, Schedule
from cl_bench_plugins.learners.common.pretrained import VIT_B, Network
from cl_bench_plugins.learners.common.refusals import require_classes
from cl_bench_plugins.learners.common.task_store import Batches

_FALL_AT_PASS_18: dict[str, Any] = {"use": "step", "milestones": [18], "unit": "epoch"}


@dataclass
class Gaussian:
    """Of one class's features, at the end of `task`."""

    example_attributes = ()

    task: int
    mean: torch.Tensor
    root: torch.Tensor  # The Cholesky factor of the covariance.

    @classmethod
    def of(cls, features: torch.Tensor, task: int) -> "Gaussian":
        features = features.double()
        centred = features - features.mean(0)
        covariance = centred.T @ centred / max(1, len(features) - 1)
        covariance.diagonal().add_(1e-4)
        return cls(task, features.mean(0).float(), torch.linalg.cholesky(covariance).float())


class Slca(cl_bench.GradientLearner):
    """It tunes the whole network slowly, and aligns a copy of the head on features drawn from each class's Gaussian.

    Source: Zhang et al. (2023), "SLCA: Slow Learner with Classifier Alignment for Continual Learning on a Pre-trained
    Model", and the authors' code.

    A task trains the body at `lr`, and its own classes' rows of the head at `head_lr`. At its end, each of its classes
    keeps the mean and covariance of its features. It takes any network that ends in a linear head.

    From task 2, a copy of the head is then trained for `align_epochs`, by SGD at `align_lr` with a cosine schedule,
    momentum 0.9 and decay 5e-4. Each pass draws `samples` features for each class, in batches of as many. After task t,
    a class of task s is drawn around its mean times 0.9 + 0.1 s/t. The loss is the cross-entropy of the logits, divided
    by `temperature` and by the mean length of each task's part of them. The copy predicts, and the next task goes on
    from the head that was not aligned.

    The authors make 20 passes in batches of 128. On ImageNet-R and CUB they make 50, and the rates fall at 40.

    Departure: the source has no class that comes again. Here it then counts as new, and its Gaussian is replaced.
    """

    version = 1
    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        network: Network = VIT_B,
        align_epochs: NonNegativeInt = 5,
        align_lr: Rate = 0.01,
        samples: PositiveInt = 256,
        temperature: Positive = 0.1,
        optimizer: Optimizer = "sgd",
        lr: Rate = 1e-4,
        head_lr: Rate | None = 0.01,
        momentum: Decay = 0.9,
        weight_decay: Rate = 5e-4,
        schedule: Schedule = _FALL_AT_PASS_18,
        loss_over: LossOver = "task",
        renew_optimizer: bool = True,
        **training: Any,
    ) -> None:
        require_classes(problem)
        super().__init__(
            problem,
            seed,
            network=network,
            optimizer=optimizer,
            lr=lr,
            head_lr=head_lr,
            momentum=momentum,
            weight_decay=weight_decay,
            schedule=schedule,
            loss_over=loss_over,
            renew_optimizer=renew_optimizer,
            **training,
        )
        self.align_epochs, self.align_lr, self.samples, self.temperature = align_epochs, align_lr, samples, temperature
        self.rng, self.head = np.random.default_rng(seed), layers_in_order(self.net, problem)[-1]
        with trying(self.net, problem) as x, torch.no_grad():
            if not torch.allclose(self.head(self.embed(x)), self.net(x), atol=1e-4):
                raise cl_bench.NotApplicable("it needs a network whose outputs are those of one nn.Linear")
        nn.init.normal_(self.head.weight, std=0.02, generator=generator_for(seed, problem.device))
        if self.head.bias is not None:
            nn.init.zeros_(self.head.bias)
        self.seen = torch.zeros(problem.outputs, dtype=torch.bool, device=problem.device)
        self.in_task = torch.ones_like(self.seen)
        self.task, self.renews_optimizer = 0, renew_optimizer
        self.gaussians: dict[int, Gaussian] = {}
        self.aligned: nn.Module | None = None
        self.aligner: torch.optim.SGD | None = None
        self.passes_aligned = 0

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        super().on_task_start(task)
        self.task = task.number
        if task.classes is not None:
            self.in_task.fill_(False)[task.classes] = True

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.seen[y], self.aligned = True, None
        before = [parameter.detach().clone() for parameter in self.head.parameters()]
        super().learn(x, y)
        with torch.no_grad():  # Other tasks' rows are frozen, so weight decay must not reach them either.
            for parameter, old in zip(self.head.parameters(), before, strict=True):
                parameter.copy_(parameter.t().where(self.in_task, old.t()).t())

    @torch.no_grad()
    def review_task(self, batches: Batches) -> None:
        if not self.align_epochs:
            return
        with in_eval_mode(self.net):
            features, labels = map(torch.cat, zip(*((self.embed(x), y) for x, y in batches), strict=True))
        self.gaussians |= {c: Gaussian.of(features[labels == c], self.task) for c in labels.unique().tolist()}
        if self.task > 1:
            self.aligned, self.passes_aligned = copy.deepcopy(self.head), 0
            self.aligner = torch.optim.SGD(self.aligned.parameters(), self.align_lr, momentum=0.9, weight_decay=5e-4)

    def on_task_end(self) -> None:
        if self.renews_optimizer:  # Its momentum is as large as the network, and of no further use.
            self.reset_optimizer()

    def train_more(self) -> bool:
        """One pass of the alignment."""
        if self.aligned is None or self.aligner is None:
            return False
        fall = (1 + math.cos(math.pi * self.passes_aligned / self.align_epochs)) / 2
        self.aligner.param_groups[0]["lr"] = self.align_lr * fall
        classes = sorted(self.gaussians, key=lambda c: self.gaussians[c].task)
        sizes = list(Counter(self.gaussians[c].task for c in classes).values())
        columns = torch.tensor(classes, device=self.problem.device)
        with torch.autocast(self.problem.device.type, enabled=False):
            features = torch.cat([self.draw(self.gaussians[c]) for c in classes])
            for rows in torch.from_numpy(self.rng.permutation(len(features))).to(columns).split(self.samples):
                logits = normalized(self.aligned(features[rows])[:, columns], sizes) / self.temperature
                functional.cross_entropy(logits, rows // self.samples).backward()
                self.aligner.step()
                self.aligner.zero_grad()
        self.passes_aligned += 1
        if self.passes_aligned == self.align_epochs:
            self.aligner = None
        return self.aligner is not None

    def draw(self, gaussian: Gaussian) -> torch.Tensor:
        noise = torch.from_numpy(self.rng.standard_normal((self.samples, len(gaussian.mean)), dtype=np.float32))
        return gaussian.mean * (0.9 + 0.1 * gaussian.task / self.task) + noise.to(gaussian.root) @ gaussian.root.T

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        scores = self.net(x) if self.aligned is None else self.aligned(self.embed(x))
        return scores.masked_fill(~self.seen & self.seen.any(), -math.inf)

    def embed(self, x: torch.Tensor) -> torch.Tensor:
        with inputs_noted([self.head]) as inputs:
            self.net(x)
        return inputs[self.head].clone()  # A view of the class token would keep every token alive.

    def final_layer(self, x: torch.Tensor, support: Any) -> Any:
        raise cl_bench.NotApplicable("no final layer")


def normalized(logits: torch.Tensor, sizes: list[int]) -> torch.Tensor:
    """Divided by the mean length of their parts, which have these sizes."""
    lengths = torch.stack([part.norm(dim=1, keepdim=True) for part in logits.split(sizes, dim=1)])
    return logits / (lengths.mean(0) + 1e-7)
