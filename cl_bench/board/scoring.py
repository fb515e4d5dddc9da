"""From one row's records to its scores at a horizon."""

import bisect
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from statistics import fmean, stdev

from cl_bench.board.numbers import ACCURACY, size
from cl_bench.records.model import ADDED_LATER, Failure, Measurements, Published, Record, Row, Series

_HALF_A_POINT = 0.005
_ROUNDING, _MOST_EXAMPLES = 1e-7, 100_000  # float32 cannot show a finer grid than this.
_SAME_SIZE = 0.999  # States differ by a few bytes when their counters have more digits.


@dataclass(frozen=True)
class Column:
    """One of a metric's series."""

    name: str
    metric: str  # Its identity.
    key: str
    role: str
    better: str | None
    unit: str
    spans_stream: bool = False

    @property
    def direction(self) -> str | None:
        """Which way is better, if rows may be judged on it."""
        return self.better if self.role == "score" else None


@dataclass(frozen=True)
class Cell:
    """A score for each seed, or the reason that there is none."""

    scores: tuple[float, ...] = ()
    reason: str = ""
    examples: int = 0  # For an accuracy, the predictions behind each seed's score.

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def std(self) -> float | None:
        return stdev(self.scores) if len(self.scores) > 1 else None


@dataclass(eq=False)
class Entrant:
    """A row with its record for each seed."""

    name: str
    records: dict[int, Record]
    notes: dict[str, str] = field(default_factory=dict)  # Each as a word or two, and in full.
    look: int = 0  # Which colour and marker it has.
    sweep_name: str = ""  # What its sweep is shown as, if that has been changed.

    @cached_property
    def row(self) -> Row:
        return next(iter(self.records.values())).row

    @property
    def method(self) -> str:
        """A user's learner is not the built-in one whose name it has."""
        return self.row.learner.use + " (not the built-in one)" * self.row.learner.replaces_built_in

    @cached_property
    def started_seeds(self) -> list[int]:
        return sorted(seed for seed, record in self.records.items() if record.tasks or record.failure)

    @property
    def full_length(self) -> int | None:
        """The tasks that the suite asks for or, where it gives no number, that the stream has."""
        return self.row.stream_tasks or self.stream_length

    @property
    def stream_length(self) -> int | None:
        return next(iter(self.records.values())).stream_length

    def reach(self, seeds: Collection[int]) -> int:
        """The last task that all these seeds have finished."""
        return min(self.records[seed].tasks for seed in seeds)

    def failure(self, seeds: Collection[int], limit: int | None) -> tuple[int, Failure] | None:
        """The seed that failed first, of those that did so within the limit."""
        failures = [(seed, r.failure) for seed, r in self.records.items() if r.failure and seed in seeds]
        within = [(seed, failure) for seed, failure in failures if limit is None or failure.task <= limit]
        return min(within, key=lambda found: found[1].task, default=None)

    def evaluated(self, seeds: Collection[int], metric: str) -> set[int]:
        """The tasks at which a metric was asked in all these seeds."""
        found = [self.records[seed].measurements.get(metric) for seed in seeds]
        return set.intersection(*(measurements.tasks() if measurements else set() for measurements in found))

    def cell(self, column: Column, seeds: Sequence[int], window: Sequence[int]) -> Cell:
        """Each seed's mean over the window, whose last task is the horizon."""
        scores = []
        for seed in seeds:
            score = _mean_over(self.records[seed].measurements.get(column.metric), column.key, window)
            if isinstance(score, str):
                return Cell(reason=score)
            scores.append(score)
        if column.unit != ACCURACY or not scores:
            return Cell(tuple(scores))
        found = [self.records[seed].measurements[column.metric] for seed in seeds]
        each = min(measured.examples for measured in found)
        series = (measured.series[column.key] for measured in found)
        latest = (value for own in series for value in own.values[: _span(own, window[-1]).stop][-len(window) :][-9:])
        return Cell(tuple(scores), examples=(each or _least_count(latest)) * len(window))

    def train_seconds(self, seeds: Collection[int], horizon: int) -> float | None:
        """The mean over the seeds, up to the horizon."""
        seconds = [self.records[seed].train_seconds_by_task.points().get((horizon, 0)) for seed in seeds]
        return None if None in seconds else fmean(value or 0.0 for value in seconds)

    def state_bytes(self, seeds: Collection[int]) -> int | None:
        """The largest over the seeds. A run that can no longer be saved keeps an old size, which does not count."""
        sizes = [None if self.records[seed].cannot_resume else self.records[seed].state_bytes for seed in seeds]
        return None if None in sizes else max((size or 0 for size in sizes), default=None)

    def largest_runs(self, seeds: Collection[int]) -> list[Record]:
        """The runs whose state is the largest. Older records may lack its parts, so any of the same size will do."""
        if (largest := self.state_bytes(seeds)) is None:
            return []
        return [self.records[seed] for seed in seeds if (self.records[seed].state_bytes or 0) >= _SAME_SIZE * largest]

    def counts_floats(self, seeds: Collection[int]) -> bool:
        """Whether its size is from a record that counted any stored inputs as float32, whatever they came in."""
        return any(run.value_bytes is None and run.example_bytes != 0 for run in self.largest_runs(seeds))

    def was_lent(self, column: Column) -> bool:
        return any(found.was_lent for found in self._measured(column))

    def lacks_for_being_late(self, column: Column) -> set[int]:
        """The tasks that it had passed, with no state kept, when the suite gained this metric."""
        return {t for found in self._measured(column) for t in found.not_applicable.get(ADDED_LATER, ())}

    def _measured(self, column: Column) -> list[Measurements]:
        return [r.measurements[column.metric] for r in self.records.values() if column.metric in r.measurements]

    def stores_too_much(self, seeds: Collection[int]) -> str | None:
        """Why it is not within the protocol's `max_stored`."""
        limit, stored = getattr(self.row.stream.protocol, "max_stored", None), self.state_bytes(seeds)
        if limit and stored is None:
            return f"its state cannot be saved, so it is not known to be within the limit of {size(limit)}"
        return (
            f"stores {size(stored)} at task {self.reach(seeds)}, over the limit of {size(limit)}"
            if limit and stored and stored > limit
            else None
        )


def scoring_window(
    horizon: int, entrants: Sequence[Entrant], evaluated: set[int], score: str = "last-tenth"
) -> list[int]:
    """The evaluation at H and, unless `score` is "last", the scheduled ones after task 0.9 H that all have."""
    late = [t for t in evaluated if 9 * horizon < 10 * t < 10 * horizon and score != "last"]
    return [*sorted(t for t in late if all(entrant.row.schedule.includes(t) for entrant in entrants)), horizon]


def agrees(cell: Cell, published: Published, unit: str) -> bool | None:
    """Within twice the standard error of the difference, or half a point. One seed is taken to spread as theirs do."""
    if cell.std is None and published.standard_error is None:  # Neither side has a spread to go by.
        return None
    theirs = published.standard_error or 0.0
    spread = theirs * math.sqrt(published.seeds) if cell.std is None else cell.std
    error = math.sqrt(spread**2 / len(cell.scores) + theirs**2)
    return abs(fmean(cell.scores) - published.mean) <= max(2 * error, _HALF_A_POINT if unit == ACCURACY else 0)


def _least_count(accuracies: Iterable[float]) -> int:
    """The fewest examples that could have given all these, for a record that does not say."""
    count = 1
    for value in accuracies:
        if abs(value * count - round(value * count)) > _ROUNDING * count:
            nearest = (Fraction(value).limit_denominator(10**digits) for digits in range(2, 6))
            count = math.lcm(
                count, next((f.denominator for f in nearest if abs(f - value) < _ROUNDING), _MOST_EXAMPLES)
            )
        if count >= _MOST_EXAMPLES or abs(value) > 1:
            return _MOST_EXAMPLES
    return count


def _span(series: Series, t: int) -> slice:
    return slice(bisect.bisect_left(series.tasks, t), bisect.bisect_right(series.tasks, t))


def _mean_over(measurements: Measurements | None, key: str, window: Sequence[int]) -> float | str:
    horizon = window[-1]
    if measurements is None:
        return "not measured"
    if series := measurements.series.get(key):
        spans = [_span(series, t) for t in window]
        spans = [slice(spans[-1].stop)] if measurements.spans_stream else spans
        if series.values[spans[-1]]:
            return fmean(fmean(values) for span in spans if (values := series.values[span]))
    return next((reason for reason, tasks in measurements.not_applicable.items() if horizon in tasks), "not measured")
