"""The record of one run. docs/records.md describes it for readers; a change here is a change of format."""

import math
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from cl_bench.files import digest_of

FORMAT = 3
REPORT = "report"  # The name and identity under which a learner's own numbers are kept.
LOG = "log"  # The same for the curves of `cl_bench.log`.
ADDED_LATER = "added later"  # Why a metric has no value at a task that was learned before the suite listed it.
WARNING = "warning: "  # Begins each of a record's `data_notes` that is a doubt.
FROZEN = "frozen features of "  # Begins the name of a network that its learner does not train or hold.
IN_DATA_DIR = "<data>/"  # Begins the name of a file in the data folder, which is elsewhere on every machine.
_ALL_ROWS_UP_TO, _ROWS_PER_DOUBLING = 100, 4


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Protocol(_Model):
    """How a stream's tasks are learned and tested. docs/suites.md describes each field."""

    epochs: int = 1
    steps: int | None = None
    drop_last: bool = False
    task_labels: bool = False
    classes: Literal["all", "seen"] = "all"
    augment: list[dict[str, Any]] = []
    max_stored: int | None = None
    precision: Literal["float32", "bfloat16"] = "float32"


class Published(_Model):
    """A row's score as others have published it."""

    mean: float
    standard_error: float | None
    seeds: int
    source: str


class Component(_Model):
    """A stream, learner, network or metric with its resolved settings."""

    use: str
    version: str
    identity: str
    settings: dict[str, Any] = {}
    passed: list[str] = []  # The settings that are not left to the constructor's defaults.
    public: list[str] = []  # Those of them that hold no word of the user's, and so can be published.
    files: dict[str, str] = {}  # The digest of each file that a setting names.
    former_defaults: dict[str, Any] = {}  # What its class's earlier records ran with, where a default has changed.
    code: dict[str, str] = {}  # The digest of each of the user's modules that it imports.
    reads: dict[str, str] = {}  # The digest of each other file of the user's that it ran or read.
    package: str = ""
    replaces_built_in: bool = False
    summary: str = ""  # The first line of its docstring.
    source: str = ""  # The paper that its docstring cites.
    plugin: str | None = None
    split_off: float = 0.0  # In tuning, the share of a stream's training examples that is scored in place of its own.
    protocol: Protocol | None = None  # A stream's, unless it is the default one.
    error: str | None = None  # Why it could not be imported.
    network: "Component | None" = None  # A stream's encoder, or a learner's network.

    def under(self, protocol: Protocol) -> "Component":
        """A stream with this protocol in its identity. What is left at its default adds nothing."""
        if not (changes := protocol.model_dump(exclude_defaults=True)):
            return self
        return self.replace(protocol=protocol, identity=digest_of([self.identity, "protocol", changes]))

    @property
    def is_built_in(self) -> bool:
        return self.package.partition(" ")[0] == "cl-bench" and not self.plugin

    @property
    def has_fixed_version(self) -> bool:
        """Its class gives a `version`, and so its author decides which edits change its results."""
        return not self.version.startswith("code-")


class Schedule(_Model):
    """The tasks that a suite evaluates, apart from each run's last."""

    every: int | None = 1
    also: list[int] = []

    def includes(self, t: int) -> bool:
        return (self.every is not None and t % self.every == 0) or t in self.also

    def latest(self, t: int) -> int:
        """The last scheduled task that is no later than `t`, or 0."""
        return max([t - t % self.every if self.every else 0, *(task for task in self.also if task <= t)])

    def up_to(self, t: int) -> set[int]:
        regular = range(self.every, t + 1, self.every) if self.every else ()
        return {*regular, *(task for task in self.also if task <= t)}


class Sweep(_Model):
    """A row's place in a sweep of another."""

    of: str
    values: dict[str, Any]
    by_flag: bool = False


class Row(_Model):
    """One learner on one benchmark."""

    suite: str
    benchmark: str
    name: str
    position: tuple[int, int]  # Of the benchmark in the suite, and of the learner in the benchmark.
    stream: Component
    stream_tasks: int | None  # What the suite asks of the stream.
    learner: Component
    boundaries: bool
    needs_boundaries: bool = False  # The suite said nothing of them, and the learner asked once it was built.
    is_reference: bool = False  # It bounds the other rows, and does not compete with them.
    compiled: bool = False  # As it was asked for. A record's `engine` says whether it could be.
    metrics: dict[str, Component]
    schedule: Schedule
    score: Literal["last-tenth", "last"] = "last-tenth"
    published: dict[str, Published] = {}  # By the metric's identity.
    about: str = ""  # The first sentence of its suite's opening comment.
    note: str = ""  # What its benchmark says under every table and figure.
    added_by_flag: bool = False
    sweep: Sweep | None = None
    overrides: list[str] = []
    chosen: str = ""  # How the learner's settings were chosen: "paper", "default", "tuned on N" or "by hand".
    paper: str = ""  # The one that those settings are from, if its benchmark says.
    at_grid_edge: list[str] = []  # The parameters whose tuned value is the least or the greatest that was tried.

    @property
    def label(self) -> str:
        return f"{self.benchmark}/{self.name}"

    @property
    def method(self) -> tuple[str, str, bool]:
        """All that decides how a run goes, but for its seed and its rounding."""
        return self.stream.identity, self.learner.identity, self.boundaries

    @property
    def identity(self) -> tuple[str | bool, ...]:
        """All that decides how a run goes, but for its seed."""
        return *self.method, *["compiled"] * self.compiled

    @property
    def as_planned(self) -> "Row":
        """As it was before its learner was built."""
        return self.replace(boundaries=False, needs_boundaries=False) if self.needs_boundaries else self

    @property
    def components(self) -> list[Component]:
        return [
            self.stream,
            self.learner,
            *filter(None, [self.stream.network, self.learner.network]),
            *self.metrics.values(),
        ]

    def with_components(self, change: Callable[[Component], Component]) -> "Row":
        metrics = {name: change(metric) for name, metric in self.metrics.items()}
        stream, learner = (p.replace(network=p.network and change(p.network)) for p in (self.stream, self.learner))
        return self.replace(stream=change(stream), learner=change(learner), metrics=metrics)

    def run_identity(self, seed: int) -> str:
        return digest_of([seed, *self.identity])


class Series(_Model):
    """Values in the order measured. `batches` is given only where they were measured within tasks."""

    tasks: list[int] = []
    batches: list[int] | None = None
    values: list[float] = []

    def points(self) -> dict[tuple[int, int], float]:
        """Each value by its task and batch. The batch is 0 where there is none."""
        return dict(zip(zip(self.tasks, self.batches or [0] * len(self.tasks), strict=True), self.values, strict=True))

    def up_to(self, t: int) -> "Series":
        if not self.tasks or self.tasks[-1] <= t:
            return self
        return Series.of({place: value for place, value in self.points().items() if place[0] <= t})

    def joined(self, other: "Series") -> "Series":
        """The points of both. Where both have one, this series' stands."""
        return Series.of(other.points() | self.points()) if other.tasks else self

    @staticmethod
    def of(points: dict[tuple[int, int], float]) -> "Series":
        places = sorted(points)
        batches = [batch for _, batch in places]
        tasks, values = [task for task, _ in places], [points[place] for place in places]
        return Series(tasks=tasks, batches=batches if any(batches) else None, values=values)


class Measurements(_Model):
    """All that one metric measured in one run."""

    name: str
    role: Literal["score", "diagnostic"]
    better: Literal["higher", "lower"] | None
    unit: str = ""
    spans_stream: bool = False  # Its score is the mean of all its values up to the horizon.
    extras: dict[str, tuple[str, Literal["higher", "lower"] | None]] = {}  # By key, its unit and better direction.
    was_lent: bool = False  # The metric gave the learner a support set from an earlier task.
    examples: int = 0  # The most predictions that one of its values rests on, if that is known.
    series: dict[str, Series] = {}  # By key. The metric's own value has the key "".
    not_applicable: dict[str, list[int]] = {}  # The tasks at which it gave each reason.
    matrix: dict[int, list[float]] = {}  # After a task, the value on each task up to it. It is `thinned`.

    def with_matrix(self) -> dict[str, Series]:
        """`series`, and the matrix's columns as `task-1`, `task-2` and so on."""
        columns: dict[str, dict[tuple[int, int], float]] = {}
        for t, row in self.matrix.items():
            for scored, value in enumerate(row, 1):
                columns.setdefault(f"task-{scored}", {})[t, 0] = value
        return {key: Series.of(points) for key, points in columns.items()} | self.series

    def as_written(self) -> dict[str, Any]:
        return self.model_dump(
            exclude={name for name in ("matrix", "spans_stream", "examples") if not getattr(self, name)}
        )

    def tasks(self) -> set[int]:
        """Where it was asked, whether or not it gave a value."""
        return set().union(*(series.tasks for series in self.series.values()), *self.not_applicable.values())

    def up_to(self, t: int) -> "Measurements":
        reasons = {reason: [task for task in tasks if task <= t] for reason, tasks in self.not_applicable.items()}
        return self.replace(
            series={key: series.up_to(t) for key, series in self.series.items()},
            not_applicable={reason: tasks for reason, tasks in reasons.items() if tasks},
            matrix={task: row for task, row in self.matrix.items() if task <= t},
        )

    def joined(self, other: "Measurements") -> "Measurements":
        mine, theirs = self.not_applicable, other.not_applicable
        return self.replace(
            extras=other.extras | self.extras,
            was_lent=self.was_lent or other.was_lent,
            examples=max(self.examples, other.examples),
            series={
                key: self.series.get(key, Series()).joined(other.series.get(key, Series()))
                for key in self.series | other.series
            },
            not_applicable={why: sorted({*mine.get(why, []), *theirs.get(why, [])}) for why in mine | theirs},
            matrix=thinned(other.matrix | self.matrix),
        )


def thinned(matrix: dict[int, list[float]]) -> dict[int, list[float]]:
    """Of late rows only the last in each of ever longer spans, so that the size grows as the tasks, not their square.

    The spans are fixed, so it does not matter when a run was saved, and the latest row is always there.
    """
    spans = {
        -t if t <= _ALL_ROWS_UP_TO else math.ceil(_ROWS_PER_DOUBLING * math.log2(t / _ALL_ROWS_UP_TO)): t
        for t in sorted(matrix)
    }
    return {t: matrix[t] for t in spans.values()}


def joined(first: dict[str, Measurements], second: dict[str, Measurements]) -> dict[str, Measurements]:
    """Two sets of one run's measurements as one."""
    both = {key: first[key].joined(second[key]) for key in first.keys() & second.keys()}
    return first | second | both


class Failure(_Model):
    task: int
    reason: str
    diverged: bool = False
    peeked: bool = False  # The learner went to the data by itself.
    traceback: str = ""


class UnfinishedTask(_Model):
    """What was asked of the task in which a state was saved. It can be finished only in the same way."""

    is_evaluated: bool
    metrics: list[str]  # Their identities.


class SavedState(_Model):
    """Where a run can continue from."""

    digest: str
    task: int  # The last that is finished.
    train_seconds: float
    evaluation_seconds: float
    unfinished: UnfinishedTask | None = None
    reads_ahead: bool = False  # This and the next are the record's, as they stood then.
    examples_drawn: int | None = None


class Network(_Model):
    """What a learner trains, as tables show it."""

    name: str  # "own" if the learner built it by itself, and empty if it has no weights.
    parameters: int


class Record(_Model):
    format: int = FORMAT
    run: str
    seed: int
    row: Row
    horizon: int
    tasks: int = 0
    failure: Failure | None = None
    # Set while this record is catching up with an earlier one of the same run. A forced one is never called off.
    restart: Literal["needed", "forced"] | None = None
    stream_length: int | None = None
    scenario: str = ""
    engine: str = ""
    reviews_tasks: bool = False  # The learner was shown each task once more at its end.
    reads_ahead: bool = False  # It read a task's examples before they came as batches.
    examples_drawn: int | None = None  # By a learner that runs its own loop over each task.
    network: Network | None = None
    environments: list[dict[str, str]] = []
    train_seconds: float = 0.0
    evaluation_seconds: float = 0.0
    state_bytes: int | None = None
    not_compiled: str = ""  # Why a row that was to be compiled is not, or is no longer.
    example_bytes: int | None = None  # The part of those that is stored examples, if that is known.
    frozen_bytes: int = 0  # The part of them that is frozen weights, still as the constructor made them.
    # What each value of a stored input counts for: 1 in an image of bytes. Without it, they were counted as float32.
    value_bytes: int | None = None
    state: SavedState | None = None
    kept_states: list[SavedState] = []  # Of earlier tasks, under `keep_state`.
    cannot_resume: str | None = None
    train_seconds_by_task: Series = Field(default_factory=Series)
    former_metrics: list[Component] = []  # Those that it has measured, and that the suite no longer lists.
    data_notes: list[str] = []  # What the stream said of how it read its data.
    edited: list[str] = []  # The plugins whose code has changed since it ran, while their versions have not.
    measurements: dict[str, Measurements] = {}  # By the metric's identity.

    @property
    def status(self) -> Literal["done", "unfinished", "failed", "diverged"]:
        if self.failure:
            return "diverged" if self.failure.diverged else "failed"
        return "done" if self.tasks >= self.horizon else "unfinished"

    @property
    def threads(self) -> int:
        counts = (environment.get("threads", "1") for environment in self.environments)
        return max((int(count) for count in counts if count.isdecimal()), default=1)

    @property
    def devices(self) -> set[str]:
        return {environment.get("device", "cpu") for environment in self.environments} or {"cpu"}

    @property
    def states(self) -> list[SavedState]:
        return [*self.kept_states, *filter(None, [self.state])]

    @property
    def has_begun(self) -> bool:
        """Whether it holds any work, if only part of the first task."""
        return self.tasks > 0 or self.state is not None

    @property
    def label(self) -> str:
        return f"{self.row.label} seed {self.seed}"

    @property
    def components(self) -> list[Component]:
        return [*self.row.components, *self.former_metrics]

    def named_measurements(self) -> dict[str, Measurements]:
        """Measurements by the names that the suite now gives them, then those that it no longer asks for."""
        listed = {name: metric.identity for name, metric in self.row.metrics.items()}
        named = {name: self.measurements[key] for name, key in listed.items() if key in self.measurements}
        for key, measurements in self.measurements.items():
            if key not in listed.values():
                taken = measurements.name in listed or measurements.name in named
                named[f"{measurements.name}@{key[:6]}" if taken else measurements.name] = measurements
        return named


def series_name(metric: str, key: str) -> str:
    return f"{metric}/{key}" if key else metric
