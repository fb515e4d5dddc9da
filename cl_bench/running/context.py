"""The `cl_bench.Context` that metrics are given."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from cl_bench.data.lazy import TaskOnDemand, in_pieces, subset
from cl_bench.data.passes import Position
from cl_bench.data.tasks import Tasks
from cl_bench.errors import BrokenContract, NotApplicable
from cl_bench.interfaces.metric import FinalLayer, Scorer, Support
from cl_bench.interfaces.problem import Problem
from cl_bench.interfaces.stream import Task
from cl_bench.running.wrapper import LearnerWrapper


@dataclass
class RunContext:
    _tasks: Tasks
    _wrapper: LearnerWrapper
    t: int
    _predictions: list[torch.Tensor] | None
    _untrained: Callable[[], LearnerWrapper] | None = None
    batch: int = 0
    _position: Position = field(default_factory=Position)
    loans: int = 0  # How often the learner has been given an earlier task's examples.
    predicted: int = 0  # How many predictions metrics have been given.
    _shared: dict[tuple[int, int, int], tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)
    # Under task labels, the task of each copy that a metric has got, by its address, which holding it reserves.
    _origins: dict[int, tuple[int, torch.Tensor]] = field(default_factory=dict)

    @property
    def problem(self) -> Problem:
        return self._tasks.problem

    @property
    def batches(self) -> int:
        return self._tasks.passes(self.t).batches

    @property
    def examples(self) -> int:
        return self.examples_after(self.t, self.batch)

    def examples_after(self, t: int, batch: int | None = None) -> int:
        """Those in so many of task t's batches, or in all."""
        passes, size = self._tasks.passes(t), self._tasks.batch_size
        finished, rest = divmod(passes.batches if batch is None else batch, passes.batches_in_each or 1)
        return finished * min(passes.batches_in_each * size, len(self._tasks[t].train_y)) + rest * size

    def task(self, t: int, examples: int | None = None) -> Task:
        self._seen(t)

        def copy(number: int) -> torch.Tensor:
            pair = self._tasks.held_out(t) if number > 1 else (self._tasks[t].train_x, self._tasks[t].train_y)
            values = pair[number % 2][:examples].clone()
            if self.problem.task_labels:
                self._origins[values.untyped_storage().data_ptr()] = t, values
            return values

        return TaskOnDemand(*(functools.partial(copy, number) for number in range(4)))

    def support(self, t: int) -> Support | None:
        self._seen(t)
        if not (size := self._wrapper.support_size):
            return None
        self.loans += t < self.t
        return self._tasks[t].train_x[-size:].clone(), self._tasks[t].train_y[-size:].clone()

    def predict(self, x: torch.Tensor, support: Support | None = None, *, task: int | None = None) -> torch.Tensor:
        return self._predicted(self._wrapper, x, support, task)

    def held_out_predictions(
        self,
        t: int,
        examples: int | None = None,
        *,
        support: Support | None = None,
        task_labels: bool = False,
        untrained: bool = False,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        x, y = self._tasks.held_out(self._seen(t))
        if not len(y := y[:examples]):
            raise NotApplicable("nothing held out")
        outside = self._tasks.outside(t) if task_labels else None
        predict = self.predict_untrained if untrained else functools.partial(self.predict, support=support)
        pieces = [predict(piece, task=t) for piece in in_pieces(subset(x, slice(examples)))]
        return ruled_out(torch.cat(pieces), outside), y.clone()

    def held_out_score(
        self, t: int, examples: int | None = None, *, task_labels: bool = False, score: Scorer | None = None
    ) -> float:
        key = self.batch, t, len(self._tasks.held_out(self._seen(t))[1][:examples])
        if key not in self._shared:
            if self._shared and next(iter(self._shared))[0] != self.batch:
                self._shared.clear()
            with self._wrapper.observed():  # So that a random predictor's score does not depend on who asked first.
                self._shared[key] = self.held_out_predictions(t, examples)
        else:
            self.predicted += key[-1]
        prediction, y = self._shared[key]
        prediction = ruled_out(prediction, self._tasks.outside(t) if task_labels else None)
        return score(prediction.clone(), y.clone()) if score else self.problem.score(prediction, y)

    def predict_untrained(self, x: torch.Tensor, *, task: int | None = None) -> torch.Tensor:
        if self._untrained is None:
            raise NotApplicable("no untrained learner")
        untrained = self._untrained()
        with untrained.observed():
            return self._predicted(untrained, x, None, task)

    def online_predictions(self) -> torch.Tensor:
        if self._predictions is None:
            raise BrokenContract("a metric that calls online_predictions() must set needs_predictions = True")
        if self._position.no_predictions or not self._predictions:
            raise NotApplicable(self._position.no_predictions or "nothing learned yet")
        self.predicted += sum(map(len, self._predictions))
        return ruled_out(torch.cat(self._predictions), self._tasks.ruled_out(self.t))

    def features(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        self._wrapper.set_task(self._origin(x) or self.t)
        return self._wrapper.features(x)

    def weights(self) -> list[torch.Tensor]:
        return self._wrapper.weights()

    def final_layer(self, x: torch.Tensor, support: Support | None = None) -> FinalLayer:
        self._wrapper.set_task(self._origin(x) or self.t)
        return self._wrapper.final_layer(x, support)

    def _predicted(
        self, wrapper: LearnerWrapper, x: torch.Tensor, support: Support | None, task: int | None
    ) -> torch.Tensor:
        t = self._origin(x) if task is None else self._seen(task)
        if t is None and self.problem.task_labels:
            raise BrokenContract("under task_labels, a metric must say whose examples it predicts: predict(x, task=t)")
        try:
            wrapper.set_task(t or self.t)
            prediction = wrapper.predict(x, support)
        except (AttributeError, LookupError, TypeError) as error:
            awaits_its_loop = (self.t, self.batch) == (1, 0) and hasattr(wrapper.learner, "learn_task")
            if awaits_its_loop or (wrapper is not self._wrapper and wrapper.is_given_tasks):  # It has no head yet.
                raise NotApplicable("cannot predict before its first task") from error
            raise
        self.predicted += len(x)
        return ruled_out(prediction, self._tasks.ruled_out(t or self.t))

    def _origin(self, x: torch.Tensor) -> int | None:
        return self._origins.get(x.untyped_storage().data_ptr(), (None,))[0] if len(x) else self.t

    def _seen(self, t: int) -> int:
        if not 1 <= t <= self.t:
            raise BrokenContract(f"a metric asked for task {t}, and may see only tasks 1 to {self.t}")
        return t


def ruled_out(prediction: torch.Tensor, classes: torch.Tensor | None) -> torch.Tensor:
    """Where the learner has itself ruled out all that are left, they are level, and the others still lose."""
    if classes is None:
        return prediction
    prediction = prediction.masked_fill(classes, -math.inf)
    return prediction.masked_fill(prediction.isneginf().all(1, keepdim=True) & ~classes, 0)
