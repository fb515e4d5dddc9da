"""Self-Normalized Resets."""

from collections import Counter
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveInt

import cl_bench
from cl_bench_plugins.learners.parameters import Channels, Engine, Hidden, Init, Optimizer, Probability, Rate
from cl_bench_plugins.learners.recycling import Recycling

SHORTEST_THRESHOLD = 100


class SelfNormalizedResets(Recycling):
    """A ReLU unit is made new when it has been silent for improbably long, by its own history.

    Source: Farias and Jozefiak (2024), "Self-Normalized Resets for Plasticity in Continual Learning".

    Silences and thresholds are counted in examples. At the end of each `period`, a unit's threshold falls to the
    `percentile` of its silences or, if that is no lower, doubles.

    Departures: the period is a number of examples, where the authors count 16 tasks, since the learner is told of
    none. The defaults of `threshold` and `longest_threshold` are this project's.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        hidden: Hidden = (100, 100),
        channels: Channels = (),
        init: Init = "xavier",
        optimizer: Optimizer = "adam",
        lr: Rate = 1e-3,
        percentile: Probability = 0.99,
        period: PositiveInt = 160_000,
        threshold: PositiveInt = 1000,
        longest_threshold: Annotated[int, Field(ge=SHORTEST_THRESHOLD)] = 20_000,
        engine: Engine = "auto",
    ) -> None:
        net = cl_bench.network(problem, seed, hidden, "relu", init, channels)
        super().__init__(problem, seed, net, "relu", init, optimizer, lr, engine)
        self.percentile, self.period, self.longest_threshold, self.seen = percentile, period, longest_threshold, 0
        # All hidden units are in one row, layer after layer.
        self.widths = [*channels, *hidden]
        self.silences = np.zeros(sum(self.widths), np.int64)
        self.thresholds = np.full(sum(self.widths), threshold)
        self.histories: list[Counter[int]] = [Counter() for _ in self.silences]

    def step(self, x: torch.Tensor, y: torch.Tensor, g: torch.Tensor) -> None:
        with torch.no_grad():
            hidden = self.activations(x)[1:-1]
        self.update(g)
        if not hidden:
            return
        fired = torch.cat([h.amax([0, *range(2, h.dim())]) for h in hidden]).cpu().numpy() > 0
        self.end_silences(fired & (self.silences > 0))
        self.silences[~fired] += len(x)
        if (stale := self.silences >= self.thresholds).any():
            self.end_silences(stale)
            self.recycle(list(torch.from_numpy(stale).to(self.problem.device).split(self.widths)))
        self.seen += len(x)
        if self.seen % self.period < len(x):
            self.adapt_thresholds()

    def end_silences(self, units: np.ndarray) -> None:
        for unit in units.nonzero()[0].tolist():
            self.histories[unit][int(self.silences[unit])] += 1
        self.silences[units] = 0

    def adapt_thresholds(self) -> None:
        for unit, history in enumerate(self.histories):
            usual = np.quantile([*history.elements()] or [1], self.percentile, method="inverted_cdf")
            threshold = usual if usual < self.thresholds[unit] else 2 * self.thresholds[unit]
            self.thresholds[unit] = min(max(threshold, SHORTEST_THRESHOLD), self.longest_threshold)
            history.clear()
