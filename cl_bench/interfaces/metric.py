"""Metrics, and the view of a run that they are given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, Protocol

import torch

from cl_bench.interfaces.problem import Problem
from cl_bench.interfaces.stream import Task

Support = tuple[torch.Tensor, torch.Tensor]
Scorer = Callable[[torch.Tensor, torch.Tensor], float]
FinalLayer = tuple[tuple[torch.Tensor, ...], Callable[..., torch.Tensor]]


class Context(Protocol):
    """A run at the moment of a measurement. Asking for what the learner or the stream lacks raises NotApplicable."""

    @property
    def problem(self) -> Problem:
        """The stream's problem."""

    @property
    def t(self) -> int:
        """The current task, counted from 1."""

    @property
    def batch(self) -> int:
        """How many of this task's batches have been learned."""

    @property
    def batches(self) -> int:
        """How many batches this task has, over all its passes."""

    @property
    def examples(self) -> int:
        """How many of this task's examples have been learned, each pass counted. The first is in the task's order."""

    def task(self, t: int, examples: int | None = None) -> Task:
        """A copy of any task up to the current one, or of its first examples. Each tensor is made on first use."""

    def support(self, t: int) -> Support | None:
        """Task `t`'s last training examples, as many as the learner's `support_size`; None if it takes no support."""

    def predict(self, x: torch.Tensor, support: Support | None = None, *, task: int | None = None) -> torch.Tensor:
        """The learner's prediction: from its own state, or from the given `support`.

        The classes that the protocol rules out get minus infinity. Under task labels, give the `task` that `x` is
        from, unless `x` is a tensor that `task()` gave, or a range of its rows.
        """

    def held_out_predictions(
        self,
        t: int,
        examples: int | None = None,
        *,
        support: Support | None = None,
        task_labels: bool = False,
        untrained: bool = False,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The prediction for task `t`'s held-out examples, made a block at a time, and their targets.

        With `task_labels`, only that task's classes compete. With `untrained`, it is `predict_untrained`'s.
        """

    def held_out_score(
        self, t: int, examples: int | None = None, *, task_labels: bool = False, score: Scorer | None = None
    ) -> float:
        """`score`, or else the problem's, on task `t`'s held-out examples, or the first so many. The work is shared."""

    def predict_untrained(self, x: torch.Tensor, *, task: int | None = None) -> torch.Tensor:
        """What the learner would have predicted before it learned anything."""

    def online_predictions(self) -> torch.Tensor:
        """What was predicted for this task's training examples so far in the first pass, each before it was learned."""

    def features(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        """Each hidden layer's activations."""

    def weights(self) -> list[torch.Tensor]:
        """Copies of the parameters of the learner's torch modules."""

    def final_layer(self, x: torch.Tensor, support: Support | None = None) -> FinalLayer:
        """The final layer's parameters, and the prediction as a function of them."""


class Metric(ABC):
    """Built as `Metric(**parameters)`. Its attributes are saved and restored as a learner's are."""

    when: Literal["start", "end"] | int = "end"
    """In an evaluated task: at its start, at its end, or after every so many batches."""
    every_task: bool = False
    """Measure in every task, whatever the suite's `evaluate` says."""
    every_examples: int | None = None
    """In place of `when`, with `every_task`: after each batch that completes so many more examples, counted across
    tasks. A row's score is then the mean of all its values, whatever the benchmark's `score` says."""
    role: Literal["score", "diagnostic"] = "score"
    """Diagnostics are never ranked on."""
    needs_predictions: bool = False
    """Whether it calls `context.online_predictions()`."""
    needs_held_out: bool = False
    """If true, a suite whose stream holds nothing out is refused before it runs."""

    def better(self, problem: Problem) -> Literal["higher", "lower"]:
        """Which direction is better. By default that of `problem.score`."""
        return "higher" if problem.kind == "classification" else "lower"

    def unit(self, problem: Problem) -> str:
        """What the values are, for axis labels. Values in the unit "accuracy" are shown as percentages."""
        return ""

    def unit_and_direction(self, problem: Problem, key: str) -> tuple[str, Literal["higher", "lower"] | None]:
        """Those of an extra value that `measure` gives under `key`. Without a direction it is never called best."""
        return "", None

    def watches(self, batches: int) -> Iterable[int]:
        """Where `watch` is called in a task of so many batches, as counts of batches learned: 0 is its start."""
        return ()

    def watch(self, context: Context) -> None:  # noqa: B027 (optional)
        """Notes what `measure` will need. It is called in every task, evaluated or not, and before `measure`.

        A metric that watches changes its attributes here, and never in `measure`.
        """

    @abstractmethod
    def measure(self, context: Context) -> float | Mapping[str, float | list[float]]:
        """A number, or a dict whose first number is recorded under the metric's name and the others as `name/key`.

        One of the others may be a list with a number for each task so far. It is a row of the task-by-task matrix,
        which `plot` and `export` give, and tables do not. A score that is not finite ends the run as diverged.
        """
