"""The shape of a suite file."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from cl_bench.errors import InputError, unknown
from cl_bench.suite.document import Document, Place

MAX_SEED = 2**32 - 1
MAX_TASKS = 10**9
MAX_RUNS = 100_000
SUITE_WORDS = ("name", "use", "tasks", "boundaries", "grid", "params")
_ERRORS_SHOWN = 5
_TYPE_WORDS = {
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "list_type": "a list",
    "int_type": "a whole number",
    "bool_type": "true or false",
    "string_type": "text",
}


def _printable(name: str) -> str:
    if not name.strip() or any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in name):
        raise ValueError("must be one line of text")
    return unicodedata.normalize("NFC", name)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _range(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value.keys() != {"from", "count"} or not all(type(number) is int for number in value.values()):
        raise ValueError("must be a list, or two whole numbers as in {from: 1, count: 10}")
    if not 1 <= value["count"] <= MAX_RUNS:
        raise ValueError(f"must have a count from 1 to {MAX_RUNS:,}")
    return list(range(value["from"], value["from"] + value["count"]))


def _size(value: Any) -> int:
    # pydantic would read the start of "1,500 kB" and leave the rest.
    if re.fullmatch(r"\s*\d+(\.\d+)?\s*[a-zA-Z]*\s*", str(value)):
        with contextlib.suppress(ValidationError):
            return int(TypeAdapter(ByteSize).validate_python(value))
    raise ValueError("must be a size, such as 2 MB")


def _transform(value: Any) -> Any:
    value = {"use": value} if isinstance(value, str) else value
    if not (isinstance(value, dict) and isinstance(value.get("use"), str)):
        raise ValueError("must be a transform's name, or a mapping with the name under 'use'")
    return value


Name = Annotated[str, Field(max_length=200), AfterValidator(_printable)]
TaskNumber = Annotated[int, BeforeValidator(_whole), Field(ge=1, le=MAX_TASKS)]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
Seeds = Annotated[list[Seed], Field(min_length=1), BeforeValidator(_range)]
Number = Annotated[float, Field(allow_inf_nan=False)]


class _Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Entry(_Section):
    """A use of a stream, learner or metric. Keys that are not the suite's are its parameters."""

    model_config = ConfigDict(extra="allow")
    use: Name
    params: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {"use": value}
        if not isinstance(value, dict) or "name" not in cls.model_fields:
            return value
        name = value.get("name", value.get("use"))
        return value if name is None else {"name": name, "use": name, **value}

    @property
    def inline(self) -> dict[str, Any]:
        return self.model_extra or {}


class StreamEntry(Entry):
    tasks: TaskNumber | None = None


class MetricEntry(Entry):
    name: Name

    @model_validator(mode="before")
    @classmethod
    def _name_with_top(cls, value: Any) -> Any:
        """So that no table can pass top-5 off as top-1."""
        if not (isinstance(value, dict) and isinstance(value.get("use"), str)):
            return value
        top = value.get("top", value["params"].get("top") if isinstance(value.get("params"), dict) else None)
        return {"name": f"{value['use']}-top-{top}", **value} if isinstance(top, int) and top > 1 else value


class LearnerEntry(Entry):
    name: Name
    """The row's name, by default that of its learner."""
    tasks: TaskNumber | None = None
    """A shorter horizon for this row."""
    boundaries: bool | None = None
    """Whether it is told where tasks end. By default, only if its learner asks."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """For `clbench tune`, a list of values for each of some parameters."""

    def with_parameters(self, values: Mapping[str, Any]) -> "LearnerEntry":
        fields = {key: value for key, value in self.model_dump().items() if key not in values or key in SUITE_WORDS}
        return LearnerEntry.model_validate(fields | {"params": self.params | dict(values)})


class Evaluate(_Section):
    every: TaskNumber | None = None
    also: list[TaskNumber] = []


class Tuning(_Section):
    budget: Annotated[int, Field(ge=1, le=10_000)] = 8
    """How many settings each row tries."""
    seeds: Seeds | None = None
    """By default 1001 and 1002. They must differ from the suite's."""
    held_out: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The share of the training examples that is scored, and not learned."""


class Tuned(_Section):
    """What `clbench tune` notes of a row. The seal no longer matches once the row or its stream is changed."""

    settings: Annotated[int, Field(ge=1)]
    seeds: list[Seed]
    tasks: TaskNumber
    seal: str


class ProtocolSection(_Section):
    epochs: TaskNumber = 1
    """Passes over each task. The first is in the stream's order, and later ones are shuffled."""
    steps: TaskNumber | None = None
    """In place of `epochs`, exactly so many full batches in each task."""
    drop_last: bool = False
    """Leave out a short last batch."""
    task_labels: bool = False
    """Only the classes of an example's task compete, at test and in `problem.loss`."""
    classes: Literal["all", "seen"] = "all"
    """With `seen`, the classes of tasks that have not begun are ruled out at test."""
    augment: list[Annotated[dict[str, Any], BeforeValidator(_transform)]] = []
    """torchvision's v2 transforms, each a name or a mapping of `use` and arguments. They must keep the shape."""
    max_stored: Annotated[int, Field(gt=0), BeforeValidator(_size)] | None = None
    """A size, such as `2 MB`. A row whose final stored size is larger, or unknown, is not ranked."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """With `bfloat16`, the learner is called under autocast. Its weights stay float32."""


class PublishedValues(_Section):
    """One source's values of one metric. Each is a mean and, if it is known, a spread, by the row's name."""

    source: Name
    metric: Name | None = None
    seeds: Annotated[int, Field(ge=1)]
    spread: Literal["standard-deviation", "standard-error"]
    percent: bool = False
    values: dict[Name, Annotated[list[Number], Field(min_length=1, max_length=2)]]


class Benchmark(_Section):
    name: Name | None = None
    """By default the stream's."""
    note: Annotated[str, Field(max_length=500)] = ""
    """A caveat, which stands under every table and figure of this benchmark."""
    stream: StreamEntry
    """`use`, the stream's parameters, and `tasks`: the horizon, by default a finite stream's length."""
    protocol: ProtocolSection = ProtocolSection()
    """How tasks are learned and tested."""
    evaluate: Evaluate | None = None
    """Each multiple of `every`, the tasks in `also`, and a run's last. By default every task."""
    score: Literal["last-tenth", "last"] = "last-tenth"
    """With `last`, rank on the last evaluation alone, as most papers do."""
    defaults: dict[str, Any] = {}
    """Parameters for every row whose learner has them and does not set them, even one that `--learner` adds."""
    metrics: Annotated[list[MetricEntry], Field(min_length=1)]
    """Each has `use`, its parameters, and a `name` if it is listed twice. The first score is ranked on."""
    learners: list[LearnerEntry] = []
    """The rows. Each has `use` and its learner's parameters."""
    sweep: dict[Name, Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], Field(min_length=1)]] = {}
    """Further values to run a row with, as in `{replay: {buffer: [50, 200]}}`. They get a table of their own."""
    keep_state: Evaluate | None = None
    """The tasks whose saved states are kept, written as `evaluate` is. By default the last alone."""
    compile: list[Name] = []
    """The rows that run as under `--compile`."""
    reference: list[Name] | None = None
    """Rows that bound the others, and so are shown apart with no rank. By default those that keep every example."""
    from_paper: list[Name] = []
    """The rows whose settings are a paper's."""
    paper: Name | None = None
    """That paper, if it is one for all those rows."""
    tuned: dict[Name, Tuned] = {}
    """Written by `clbench tune`."""
    published: list[PublishedValues] = []
    """Other people's results, to show beside the rows."""

    @property
    def title(self) -> str:
        return self.name or self.stream.use


class Suite(_Section):
    name: Name | None = None
    """Names the results folder. By default the file's name."""
    seeds: Seeds = [1, 2, 3]
    """A list, or `{from: 1, count: 10}`. Every row runs on each."""
    plugins: list[str] = []
    """Plugin files or package folders."""
    tuning: Tuning = Tuning()
    """For `clbench tune`."""
    benchmarks: Annotated[list[Benchmark], Field(min_length=1)]
    """Each is a stream with its protocol, metrics and rows."""


_SECTIONS: dict[str, type[_Section]] = {
    "benchmarks": Benchmark,
    "evaluate": Evaluate,
    "keep_state": Evaluate,
    "protocol": ProtocolSection,
    "published": PublishedValues,
    "tuning": Tuning,
}


def check_suite(document: Document) -> Suite:
    if document.data is None:
        raise document.error((), "the file is empty. A suite needs at least 'benchmarks'.")
    data = document.data
    if isinstance(data, dict):  # Keys that begin "x-" are somewhere to keep anchors.
        data = {key: value for key, value in data.items() if not key.startswith("x-")}
    try:
        suite = Suite.model_validate(data)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the better message.
        faults = [fault for fault in error.errors() if fault["type"] == "extra_forbidden"] or error.errors()
        messages = [f"{document.where(fault['loc'])}: {describe(fault)}" for fault in faults]
        raise InputError("\n".join(list(dict.fromkeys(messages))[:_ERRORS_SHOWN])) from None

    _refuse_repeats(document, ("seeds",), "seed", suite.seeds)
    _refuse_repeats(document, ("tuning", "seeds"), "seed", suite.tuning.seeds or [])
    if reported := set(suite.seeds).intersection(suite.tuning.seeds or ()):
        raise document.error(("tuning", "seeds"), f"seed {min(reported)} is reported, so it cannot be tuned on.")
    _refuse_repeats(document, ("benchmarks",), "benchmark name", [benchmark.title for benchmark in suite.benchmarks])
    for index, benchmark in enumerate(suite.benchmarks):
        place = ("benchmarks", index)
        _refuse_repeats(document, (*place, "learners"), "row name", [entry.name for entry in benchmark.learners])
        _refuse_repeats(document, (*place, "metrics"), "metric name", [entry.name for entry in benchmark.metrics])
        rows = [entry.name for entry in benchmark.learners]
        for key in ("from_paper", "compile", "reference"):
            for name in (name for name in getattr(benchmark, key) or () if name not in rows):
                raise document.error((*place, key), unknown("row", name, rows))
        for name in (name for name in benchmark.sweep if name not in rows):
            raise document.error((*place, "sweep", name), unknown("row", name, rows))
        if benchmark.protocol.steps and "epochs" in benchmark.protocol.model_fields_set:
            raise document.error((*place, "protocol", "steps"), "give 'epochs' or 'steps', and not both.")
        metrics = [entry.name for entry in benchmark.metrics]
        for number, published in enumerate(benchmark.published):
            if published.metric and published.metric not in metrics:
                message = unknown("metric", published.metric, metrics)
                raise document.error((*place, "published", number, "metric"), message)
            for name in (name for name in published.values if name not in rows):
                raise document.error((*place, "published", number, "values", name), unknown("row", name, rows))
    return suite


def describe(fault: ErrorDetails) -> str:
    """One of pydantic's errors, in a suite's terms."""
    keys = [key for key in fault["loc"] if isinstance(key, str)]
    subject = (
        "a suite" if not keys else f"each item of {keys[-1]!r}" if keys[-1] != fault["loc"][-1] else repr(keys[-1])
    )
    if fault["type"] == "extra_forbidden":
        section = Suite if len(keys) == 1 else Tuned if len(keys) > 3 else _SECTIONS[keys[-2]]
        return unknown("key", keys[-1], section.model_fields)
    if fault["type"] == "missing":
        present = fault["input"] if isinstance(fault["input"], dict) else {}
        found = f" Found: {', '.join(present)}." if present else ""
        return f"the key {'use' if keys[-1] == 'name' else keys[-1]!r} is missing.{found}"
    if keys[-2:-1] == ["values"]:
        return f"{keys[-1]!r} must be a list of a mean and its spread, or of the mean alone."
    if fault["type"] == "too_short":
        return f"{subject} must not be empty."
    rule = fault["msg"].removeprefix("Value error, ").replace("Input should", "must").replace("String should", "must")
    rule = f"must be {_TYPE_WORDS[fault['type']]}" if fault["type"] in _TYPE_WORDS else rule
    return f"{subject} {rule}, not {json.dumps(fault['input'], ensure_ascii=False)[:80]}."


def _refuse_repeats(document: Document, place: Place, what: str, values: Sequence[str | int]) -> None:
    first: dict[str | int, int] = {}
    for index, value in enumerate(values):
        if first.setdefault(value, index) != index:
            earlier = document.where((*place, first[value]))
            advice = "" if what == "seed" else " Give each its own 'name'."
            raise document.error((*place, index), f"the {what} {value!r} is repeated; see {earlier}.{advice}")
