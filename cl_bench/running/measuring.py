"""Calling metrics, and collecting what they return."""

import bisect
import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from cl_bench import clock
from cl_bench.activity import Activity
from cl_bench.errors import BrokenContract, Diverged, NotApplicable
from cl_bench.interfaces.metric import Metric
from cl_bench.interfaces.problem import Problem
from cl_bench.records.model import LOG, REPORT, Measurements, Series, thinned
from cl_bench.running.context import RunContext
from cl_bench.running.wrapper import LearnerWrapper

OWN_LOOP = "runs its own loop"  # Why a learner cannot be measured within a task.


@dataclass
class Log:
    """One metric's results within a turn."""

    name: str
    role: Literal["score", "diagnostic"]
    better: Literal["higher", "lower"] | None
    unit: str = ""
    spans_stream: bool = False
    extras: dict[str, Any] = field(default_factory=dict)
    was_lent: bool = False
    examples: int = 0
    points: dict[str, dict[tuple[int, int], float]] = field(default_factory=lambda: defaultdict(dict))
    not_applicable: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    matrix: dict[int, list[float]] = field(default_factory=dict)

    def add(self, t: int, batch: int, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            try:
                number = float(value.detach() if isinstance(value, torch.Tensor) else value)
            except (TypeError, ValueError, RuntimeError):
                raise BrokenContract(f"{self.name} gave a {type(value).__name__}, not a number") from None
            if math.isfinite(number):
                self.points[key][t, batch] = number
            elif self.role == "score":
                raise Diverged(f"{self.name} is {number}")
            else:
                self.decline(t, "not finite")

    def add_row(self, t: int, row: list[Any]) -> None:
        if len(row) != t or not all(isinstance(value, int | float) for value in row):
            raise BrokenContract(f"{self.name} gave a list that is not a number for each of the {t} tasks so far")
        if all(map(math.isfinite, row)):
            self.matrix = thinned(self.matrix | {t: [float(f"{value:.6g}") for value in row]})

    def decline(self, t: int, reason: str) -> None:
        if t not in self.not_applicable[reason][-1:]:
            self.not_applicable[reason].append(t)

    def latest(self) -> tuple[float, str] | None:
        values = self.points.get("")  # These are only this turn's, so a mean over the stream is not among them.
        return (next(reversed(values.values())), self.unit) if values and not self.spans_stream else None

    def measurements(self) -> Measurements:
        series = {key: Series.of(points) for key, points in self.points.items()}
        reasons = dict(self.not_applicable)
        names = "name", "role", "better", "unit", "spans_stream", "extras", "was_lent", "examples"
        declared = {name: getattr(self, name) for name in names}
        return Measurements(**declared, series=series, not_applicable=reasons, matrix=self.matrix)


class Recorder:
    """A metric with its log."""

    def __init__(self, name: str, metric: Metric, problem: Problem, activity: Activity | None = None) -> None:
        if not isinstance(metric, Metric):
            raise BrokenContract(f"metric {name!r} must be a subclass of cl_bench.Metric")
        self.metric, self._activity = metric, activity or Activity()
        self.log = Log(name, metric.role, metric.better(problem), metric.unit(problem), bool(metric.every_examples))
        self.when = None if metric.every_examples else metric.when
        if (every := metric.every_examples) is not None and not (every >= 1 and metric.every_task):
            raise BrokenContract(f"metric {name!r}: `every_examples` must be at least 1, and needs `every_task = True`")
        if metric.when not in ("start", "end") and not (isinstance(metric.when, int) and metric.when >= 1):
            raise BrokenContract(f"metric {name!r}: `when` must be 'start', 'end' or a number of batches")
        if self.log.role not in ("score", "diagnostic") or self.log.better not in ("higher", "lower"):
            raise BrokenContract(
                f"metric {name!r}: `role` must be 'score' or 'diagnostic', `better` 'higher' or 'lower'"
            )

    @property
    def runs_in_every_task(self) -> bool:
        return self.metric.every_task or type(self.metric).watch is not Metric.watch

    @property
    def needs_only_a_state(self) -> bool:
        """Whether the learner as it was at a task's end is all that it looks at."""
        return self.metric.when == "end" and not (self.runs_in_every_task or self.metric.needs_predictions)

    def watch(self, context: RunContext) -> None:
        loans = context.loans
        with contextlib.suppress(NotApplicable), self._activity:  # `measure` gives the reason.
            self.metric.watch(context)
        self.log.was_lent |= context.loans > loans

    def measure(self, context: RunContext, batch: int = 0) -> None:
        loans, predicted = context.loans, context.predicted
        try:
            with self._activity:
                result = self.metric.measure(context)
        except NotApplicable as reason:
            self.log.decline(context.t, " ".join(str(reason).split()) or "not applicable")
            return
        items = list(result.items()) if isinstance(result, Mapping) else [("", result)]
        if not items:
            raise BrokenContract(f"{self.log.name} gave an empty dict. Raise cl_bench.NotApplicable(reason) instead")
        self.log.was_lent |= context.loans > loans
        self.log.examples = max(self.log.examples, context.predicted - predicted)
        for index, (_, value) in enumerate(items[1:], 1):
            if isinstance(value, list):
                self.log.add_row(context.t, value)
                del items[index]
                break
        for key in (str(key) for key, _ in items[1:] if str(key) not in self.log.extras):
            unit, better = self.metric.unit_and_direction(context.problem, key)
            if not isinstance(unit, str) or better not in ("higher", "lower", None):
                raise BrokenContract(
                    f"{self.log.name}: unit_and_direction must give text, and 'higher', 'lower' or None"
                )
            self.log.extras |= {key: (unit, better)} if unit or better else {}
        self.log.add(context.t, batch, {"": items[0][1], **{str(key): value for key, value in items[1:]}})


class Results:
    """All that a turn has measured, and how long that took."""

    def __init__(self, recorders: Mapping[str, Recorder]) -> None:
        self.recorders, self.report, self.seconds = recorders, Log(REPORT, "diagnostic", None), 0.0
        self.curves = Log(LOG, "diagnostic", None)
        self.examples_before = [0]  # Each task, as far as a metric has needed it.

    def measurements(self) -> dict[str, Measurements]:
        logs = {identity: recorder.log for identity, recorder in self.recorders.items()}
        logs |= {REPORT: self.report, LOG: self.curves}
        return {key: log.measurements() for key, log in logs.items() if log.points or log.not_applicable}

    def add_curves(self, t: int, curves: Mapping[str, Mapping[int, float]]) -> None:
        for name, points in curves.items():
            for call, value in points.items():
                self.curves.add(t, call, {name: value})

    def of_task(self, t: int) -> dict[str, Any]:
        """An unfinished task's are saved with the state, since a record holds only whole tasks."""
        return {
            identity: {
                "points": [
                    (key, batch, value)
                    for key, points in recorder.log.points.items()
                    for (task, batch), value in points.items()
                    if task == t
                ],
                "reasons": [reason for reason, tasks in recorder.log.not_applicable.items() if t in tasks],
                "row": recorder.log.matrix.get(t),
            }
            for identity, recorder in self.recorders.items()
        }

    def add_task(self, t: int, saved: Mapping[str, Any]) -> None:
        for identity, recorder in self.recorders.items():
            for key, batch, value in saved[identity]["points"]:
                recorder.log.points[key][t, batch] = value
            for reason in saved[identity]["reasons"]:
                recorder.log.decline(t, reason)
            if row := saved[identity].get("row"):
                recorder.log.add_row(t, row)


class Evaluation:
    """Calls each metric at its moments in one task. All may watch, and those that are `due` measure."""

    def __init__(
        self,
        results: Results,
        due: list[Recorder],
        wrapper: LearnerWrapper,
        context: RunContext,
        batches: int,
        reports: bool,
        own_loop: bool = False,
    ) -> None:
        self._watches = {recorder: set(recorder.metric.watches(batches)) for recorder in results.recorders.values()}
        self._declined = []
        if own_loop:
            within = {r for r, at in self._watches.items() if r.when not in ("start", "end") or at - {0, batches}}
            self._watches = {recorder: moments for recorder, moments in self._watches.items() if recorder not in within}
            self._declined, due = [r for r in due if r in within], [r for r in due if r not in within]
        self._results, self._due, self._wrapper, self._context = results, due, wrapper, context
        self._batches, self._reports = batches, reports and hasattr(wrapper.learner, "report")
        self._moments = {r: self._moments_of(r) for r in due if r.when not in ("start", "end")}
        self.pauses: set[int] = set().union(*self._watches.values(), *self._moments.values())
        self.needs_predictions = any(recorder.metric.needs_predictions for recorder in due)

    def _moments_of(self, recorder: Recorder) -> Collection[int]:
        """The counts of batches after which it measures."""
        if isinstance(recorder.when, int):
            return range(recorder.when, self._batches + 1, recorder.when)
        context, before, every = self._context, self._results.examples_before, recorder.metric.every_examples or 1
        while len(before) < context.t:
            before.append(before[-1] + context.examples_after(len(before)))
        learned = functools.partial(context.examples_after, context.t)
        marks = range(every - before[context.t - 1] % every, learned(self._batches) + 1, every)
        return {bisect.bisect_left(range(self._batches), mark, key=learned) for mark in marks}

    def at_start(self) -> None:
        self._watch()
        self.measure(recorder for recorder in self._due if recorder.when == "start")

    def after_batch(self, batch: int) -> None:
        self._context.batch = batch
        if batch in self.pauses or batch == self._batches:
            self._watch()
            self.measure((recorder for recorder, moments in self._moments.items() if batch in moments), batch)

    def at_end(self) -> None:
        self.measure(recorder for recorder in self._due if recorder.when == "end")
        for recorder in (recorder for recorder, moments in self._moments.items() if not moments):
            needed = f"{recorder.when} batches" if recorder.when else f"{recorder.metric.every_examples} examples"
            recorder.log.decline(self._context.t, f"needs {needed}")
        for recorder in self._declined:
            recorder.log.decline(self._context.t, OWN_LOOP)
        if self._reports:
            with self._wrapper.observed():
                reported = {str(key): value for key, value in self._wrapper.report().items()}
                self._results.report.add(self._context.t, 0, reported)

    def measure(self, recorders: Iterable[Recorder], batch: int = 0) -> None:
        for recorder in recorders:
            with self._evaluating():
                recorder.measure(self._context, batch)

    def _watch(self) -> None:
        for recorder in (recorder for recorder, batches in self._watches.items() if self._context.batch in batches):
            with self._evaluating():
                recorder.watch(self._context)

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        started = clock.seconds()
        with self._wrapper.observed():
            yield
            self._wrapper.set_task(self._context.t)
        self._results.seconds += clock.seconds() - started
