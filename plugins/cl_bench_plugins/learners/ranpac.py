"""RanPAC."""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

import cl_bench
from cl_bench_plugins.learners.common.adapters import COSINE_BY_PASS, AdapterLearner
from cl_bench_plugins.learners.common.layers import in_eval_mode
from cl_bench_plugins.learners.common.parameters import Decay, LossOver, Optimizer, Positive, Rate, Schedule
from cl_bench_plugins.learners.common.ridge import Ridge
from cl_bench_plugins.learners.common.task_store import Batches

RIDGES = [10.0**power for power in range(-8, 9)]
_FITTED_SHARE = 0.8
_WIDEST_IN_FLOAT64 = 4096


class Training(BaseModel, extra="forbid", strict=True):
    """The adapters' settings. They lie under one key, so a benchmark's defaults reach no row that trains nothing."""

    bottleneck: PositiveInt = 64
    dropout: Decay = 0.1
    optimizer: Optimizer = "sgd"
    lr: Rate = 0.01
    head_lr: Rate | None = None
    momentum: Decay = 0.9
    weight_decay: Rate = 5e-4
    clip: Positive | None = None
    schedule: Schedule = COSINE_BY_PASS
    loss_over: LossOver = "task"


class Ranpac(cl_bench.Learner):
    """Ridge regression on a wide random projection of a pretrained network's features, or else of the inputs.

    Source: McDonnell et al. (2023), "RanPAC: Random Projections and Pre-trained Models for Continual Learning".

    h = max(0, f W), with W standard normal and `features` wide. With `features: null`, h = f. The sums H'H and H'Y
    grow at each task's end. The ridge is then chosen from 1e-8, 1e-7, ..., 1e8: the one that, fitted on a random four
    fifths of that task alone, has the least squared error on the rest.

    With `adapter: true`, task 1 first trains adapters on `network`, which must be a ViT, as `aper` does. f is then the
    adapted features alone, in task 1 too. A mapping, as in `adapter: {lr: 0.05}`, changes that training. It takes
    `aper`'s settings of the adapters and the optimiser. The authors make 20 passes in batches of 48.

    Departures, from bugs. The authors take the ridge from a task of any size, and two examples then set it to 1e8. Here
    it stays as it was unless `min_scored` of the rest are of classes that were fitted. Until a task has that many, it
    is a tenth of the mean of H'H's diagonal. Also, sums wider than 4,096 are in single precision, as the authors' are,
    and a ridge so small that it would be lost in their rounding is passed over.
    """

    version = 1
    former_defaults: ClassVar = {"min_scored": 0}
    example_attributes = ()
    needs_boundaries = True

    @classmethod
    def on_frozen_features(cls, settings: dict[str, Any]) -> bool:
        return settings.get("adapter", False) is False

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        features: PositiveInt | None = 10_000,
        min_scored: NonNegativeInt = 20,
        network: cl_bench.NetworkSetting = None,
        adapter: bool | dict[str, Any] = False,
    ) -> None:
        self.tuner = None if adapter is False else _tuner(problem, seed, network, {} if adapter is True else adapter)
        self.augments = self.tuner is not None
        inputs = self.tuner.width if self.tuner else problem.inputs
        width = features or inputs
        self.sums = Ridge(problem, width, torch.float64 if width <= _WIDEST_IN_FLOAT64 else torch.float32)
        self.ridge, self.rng, self.projection = 1.0, np.random.default_rng(seed), None
        self.min_scored, self.is_chosen = min_scored, False
        if features:
            generator = torch.Generator().manual_seed(seed)
            self.projection = torch.randn(inputs, features, generator=generator).to(problem.device)

    @property
    def needs_batches(self) -> bool:
        return self.tuner.needs_batches if self.tuner else True

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        if self.tuner:
            if not self.tuner.adapters:
                self.tuner.add_adapters()
            self.tuner.on_task_start(task)

    def on_epoch(self, epoch: int) -> None:
        if self.tuner:
            self.tuner.on_epoch(epoch)

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        """All but the adapters is learned from the whole task."""
        if self.tuner:
            self.tuner.learn(x, y)

    def embed(self, x: torch.Tensor) -> torch.Tensor:
        return x.flatten(1) if self.projection is None else (x.flatten(1) @ self.projection).relu_()

    @torch.no_grad()
    def review_task(self, batches: Batches) -> None:
        if self.tuner:
            self.tuner.freeze_adapters()
            with in_eval_mode(self.tuner.net):
                batches = [(self.tuner.embed(x, 0), y) for x, y in batches]
        x, y = map(torch.cat, zip(*batches, strict=True))
        with torch.autocast(x.device.type, enabled=False):
            self.fit(self.embed(x), y)

    def fit(self, h: torch.Tensor, y: torch.Tensor) -> None:
        self.sums.add(h, y)
        self.sums.add_waiting()
        order = torch.from_numpy(self.rng.permutation(len(h)))
        fitted, scored = order.tensor_split([max(1, int(_FITTED_SHARE * len(h)))])
        if len(scored) and torch.isin(y[scored], y[fitted]).sum() >= self.min_scored:
            ridges = [ridge for ridge in RIDGES if ridge >= self.sums.least_ridge()] or RIDGES[-1:]
            h, targets = h.double(), self.sums.targets(y).double()
            errors = held_out_errors(h[fitted], targets[fitted], h[scored], targets[scored], ridges)
            self.ridge, self.is_chosen = ridges[int(np.argmin(errors))], True
        elif self.min_scored and not self.is_chosen:
            self.ridge = float(self.sums.gram.diagonal().mean()) / 10

    def on_task_end(self) -> None:
        if self.tuner:
            self.tuner.on_task_end()

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        if self.tuner:
            x = self.tuner.embed_once(x, 0) if self.sums.seen.any() else x.new_zeros(len(x), self.tuner.width)
        with torch.autocast(x.device.type, enabled=False):  # The weights are large, and nearly cancel.
            return self.sums.scores(self.embed(x), self.ridge)

    def report(self) -> dict[str, float]:
        return {"ridge": self.ridge}


def _tuner(
    problem: cl_bench.Problem, seed: int, network: cl_bench.NetworkSetting, settings: dict[str, Any]
) -> AdapterLearner:
    if network is None:
        raise cl_bench.InputError("adapter needs a ViT to adapt. Give this row or its benchmark's defaults a network")
    try:
        training = Training(**settings)
    except ValidationError as error:
        fault = error.errors()[0]
        raise cl_bench.InputError(f"adapter's {fault['loc'][0]!r}: {fault['msg']}") from None
    return AdapterLearner(problem, seed, network=network, **training.model_dump())


def held_out_errors(
    h: torch.Tensor, y: torch.Tensor, other_h: torch.Tensor, other_y: torch.Tensor, ridges: list[float]
) -> list[float]:
    """Each ridge's mean squared error, from one decomposition: of HH', the dual form, unless H'H is the smaller."""
    is_dual = len(h) < h.shape[1]
    values, vectors = torch.linalg.eigh(h @ h.T if is_dual else h.T @ h)
    left, right = ((other_h @ h.T) @ vectors, vectors.T @ y) if is_dual else (other_h @ vectors, vectors.T @ (h.T @ y))
    return [float((left @ (right / (values.clamp(min=0)[:, None] + r)) - other_y).square().mean()) for r in ridges]
