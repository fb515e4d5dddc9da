"""Supervised contrastive replay."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.layers import in_eval_mode
from cl_bench_plugins.learners.common.parameters import LossOver, Optimizer, Positive, Rate
from cl_bench_plugins.learners.common.refusals import refuse_setting, require_classes
from cl_bench_plugins.learners.common.together import through

_JITTER = {"use": "ColorJitter", "brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}


class Scr(cl_bench.GradientLearner):
    """A contrastive loss on each batch with `replay` stored examples, and prediction by the store's nearest class mean.

    Source: Mai et al. (2021), "Supervised Contrastive Replay: Revisiting the Nearest Class Mean Classifier in Online
    Class-Incremental Continual Learning".

    Each example has two views. The features that the network's head would read go through a hidden layer to unit
    vectors of length `projection`, and views of one class are drawn together. That projection is what `head_lr` trains.
    It is not used at test, and the network's own head never is. Nothing is trained while the reservoir is empty.

    The first view is the image after the benchmark's `augment`, if it has one. The second is made from the first by
    `view`, a list of transforms like `augment`. By default that is the authors': a resized crop of 0.2 to 1 of the
    area, a flip, colour jitter and grey. Inputs that are no images need `view: []`, and their two views are the same.

    `review: true` adds a pass over the store after each task, with a tenth of the gradient. It needs boundaries.

    Departure: the authors' configurations for the paper turn `review` on. A class that has no stored example is ruled
    out, where they give it a random mean.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        buffer: PositiveInt = 1000,
        replay: PositiveInt = 100,
        temperature: Positive = 0.1,
        projection: PositiveInt = 128,
        view: Sequence[str | dict[str, Any]] | None = None,
        review: bool = False,
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.1,
        loss_over: LossOver = "all",
        **training: Any,
    ) -> None:
        require_classes(problem)
        refuse_setting("loss_over", loss_over, "its loss compares examples, so no classes compete")
        view = _usual_view(problem) if view is None else view
        try:
            self.second_view = cl_bench.make_transforms(view, problem, seed) if view else None
        except cl_bench.InputError as error:
            raise cl_bench.InputError(f"view is a list like the protocol's augment, and {error}") from error
        super().__init__(problem, seed, optimizer=optimizer, lr=lr, **training)
        with torch.no_grad(), in_eval_mode(self.net):
            blank = torch.zeros(1, *problem.input_shape, dtype=problem.input_dtype, device=problem.device)
            width = self.embed(blank).shape[1]
        with cl_bench.own_randomness(seed):
            layers = nn.Linear(width, width), nn.ReLU(), nn.Linear(width, projection)
        self.projection = nn.Sequential(*layers).to(problem.device)
        self.reset_optimizer()
        self.memory, self.replay, self.temperature = cl_bench.Reservoir(buffer, seed), replay, temperature
        self.review, self.steps, self.worked_out = review, 0, _WorkedOut()
        if review:
            self.needs_boundaries = True

    def optimizer_for_net(self) -> Any:
        optimizer, settings = super().optimizer_for_net(), self.optimizer_settings()
        if hasattr(self, "projection"):  # Its width is not known until there is a network.
            rate = settings["lr" if settings["head_lr"] is None else "head_lr"]
            optimizer.add_param_group({"params": list(self.projection.parameters()), "lr": rate})
        return optimizer

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        old_x, old_y = self.memory.sample(self.replay) if len(self.memory) else (x[:0], y[:0])
        both = self.problem.augment(torch.cat([old_x, x]))
        if len(old_y):
            self.descend(self.loss(both, torch.cat([old_y, y])))
        self.memory.add(x, y)
        self.worked_out.means = None

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        self.steps += 1
        views = x, self.second_view(x, self.steps) if self.second_view else x
        features = torch.cat(list(through(self.net, *views, forward=self.embed)))
        return contrastive_loss(self.projection(features), y.repeat(2), self.temperature)

    def on_task_end(self) -> None:
        if self.review and len(self.memory):
            x, y = self.memory.sample(len(self.memory))
            for start in range(0, len(y) - self.replay + 1, self.replay):  # A short last batch is left out.
                rows = slice(start, start + self.replay)
                self.descend(self.loss(self.problem.augment(x[rows]), y[rows]) / 10)
            self.worked_out.means = None

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        """The cosine to each class's mean, which orders them as the distance between unit vectors does."""
        if not len(self.memory):
            return torch.zeros(len(x), self.problem.outputs, device=x.device)
        features, stored_y = self.unit_features(x), self.memory.columns[1][: len(self.memory)]
        members = functional.one_hot(stored_y, self.problem.outputs).T.float()
        if self.worked_out.means is None:
            pieces = self.memory.columns[0][: len(self.memory)].split(self.replay)
            stored = torch.cat([self.unit_features(piece) for piece in pieces])
            with torch.autocast(x.device.type, enabled=False):
                self.worked_out.means = functional.normalize(members @ stored)
        with torch.autocast(x.device.type, enabled=False):
            return (features @ self.worked_out.means.T).masked_fill(~members.any(1), -math.inf)

    def embed(self, x: torch.Tensor) -> torch.Tensor:
        return self.activations(x)[-2].flatten(1)

    def unit_features(self, x: torch.Tensor) -> torch.Tensor:
        return functional.normalize(self.embed(x).detach().float())

    def final_layer(self, x: torch.Tensor, support: Any) -> Any:
        raise cl_bench.NotApplicable("no final layer")


def contrastive_loss(projected: torch.Tensor, y: torch.Tensor, temperature: float) -> torch.Tensor:
    """For each view, the mean negative log of the softmax over all other views, on those of its class."""
    v, is_itself = functional.normalize(projected.float()), torch.eye(len(y), dtype=torch.bool, device=y.device)
    with torch.autocast(v.device.type, enabled=False):
        log_p = (v @ v.T / temperature).masked_fill(is_itself, -math.inf).log_softmax(1)
    is_positive = (y[:, None] == y) & ~is_itself
    return -(log_p.masked_fill(~is_positive, 0).sum(1) / is_positive.sum(1)).mean()


def _usual_view(problem: cl_bench.Problem) -> list[str | dict[str, Any]]:
    if len(problem.input_shape) != 3 or problem.input_shape[0] not in (1, 3):
        raise cl_bench.NotApplicable(
            f"its second view needs grey or colour images, and inputs are {problem.input_shape}. Give it view: []"
        )
    return [
        {"use": "RandomResizedCrop", "size": problem.input_shape[1:], "scale": (0.2, 1.0)},
        "RandomHorizontalFlip",
        {"use": "RandomApply", "transforms": [_JITTER], "p": 0.8},
        {"use": "RandomGrayscale", "p": 0.2},
    ]


class _WorkedOut:
    """The class means, from one prediction until the next step. They follow from the rest, so they are not saved."""

    def __init__(self) -> None:
        self.means: torch.Tensor | None = None

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.means = None
