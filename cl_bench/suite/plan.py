"""The plan: every row of a suite, resolved against the plugins."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cl_bench.errors import InputError, closest, one_line
from cl_bench.files import file_name
from cl_bench.records.model import REPORT, Component, Row, Schedule
from cl_bench.registry import components
from cl_bench.registry.catalog import Catalog, Kind
from cl_bench.registry.parameters import ParameterError
from cl_bench.suite.document import Document, Place, read_document
from cl_bench.suite.options import Options
from cl_bench.suite.schema import SUITE_WORDS, Benchmark, Entry, check_suite
from cl_bench.suite.selection import Choice, choose_rows

MAX_RUNS = 100_000


@dataclass(frozen=True)
class PlannedRow:
    row: Row
    selected: bool
    rerun: bool
    limit: int | None  # The least of the stream's `tasks`, the learner's and --tasks.
    sources: Mapping[str, str]  # Where its "stream", "learner" and "metrics" are written, for messages.

    def horizon(self, stream_length: int | None) -> int:
        """The last task, once the stream has said how long it is."""
        if stream_length is not None and (self.row.stream_tasks or 0) > stream_length:
            raise InputError(
                f"{self.sources['stream']}: 'tasks' is {self.row.stream_tasks}, but the stream has only {stream_length}"
            )
        bounds = [bound for bound in (self.limit, stream_length) if bound is not None]
        if not bounds:
            raise InputError(f"{self.sources['stream']}: this stream is endless. Give it 'tasks', or pass --tasks.")
        return min(bounds)


@dataclass(frozen=True)
class Plan:
    name: str
    seeds: tuple[int, ...]
    rows: list[PlannedRow]
    streams: dict[str, Component]  # By benchmark.
    limits: dict[str, int | None]  # The horizon asked of each benchmark.
    catalog: Catalog
    out: Path
    shard: tuple[int, int] | None

    def seeds_of(self, planned: PlannedRow) -> list[int]:
        """The seeds that this command runs for a row. A run's shard depends on its identity alone."""
        index, count = self.shard or (1, 1)
        return [
            seed
            for seed in self.seeds
            if planned.selected and (count == 1 or int(planned.row.run_identity(seed), 16) % count == index - 1)
        ]


def make_plan(given: str | Path, options: Options) -> Plan:
    """Reads and checks a suite, named by path or by its registered name. Nothing is built or written yet."""
    catalog = Catalog(options.plugins, options.debug)
    path = _locate(given, catalog)
    document = read_document(path)
    suite = check_suite(document)
    for index, plugin in enumerate(suite.plugins):
        try:
            catalog.add_paths([path.parent / Path(plugin).expanduser()])
        except InputError as error:
            raise document.error(("plugins", index), str(error)) from None

    name, seeds = suite.name or path.stem, options.seeds or tuple(suite.seeds)
    choices = choose_rows(suite, options, catalog)
    if len(choices) * len(seeds) > MAX_RUNS:
        raise document.error(("seeds",), f"{len(choices) * len(seeds):,} runs are past the limit of {MAX_RUNS:,}")

    resolver = _Resolver(document, path.parent, catalog, options.debug)
    rows, streams, limits = [], {}, {}
    for index, benchmark in enumerate(suite.benchmarks):
        place = ("benchmarks", index)
        streams[benchmark.title] = resolver.resolve("stream", benchmark.stream, (*place, "stream"))
        limits[benchmark.title] = _least(benchmark.stream.tasks, options.tasks)
        metrics = resolver.metrics(benchmark, place)
        for choice in (choice for choice in choices if choice.position[0] == index):
            entry_place = (*place, "learners", choice.position[1])
            learner = resolver.resolve("learner", choice.entry, entry_place, choice)
            row = Row(
                suite=name,
                benchmark=benchmark.title,
                name=choice.entry.name,
                position=choice.position,
                stream=streams[benchmark.title],
                stream_tasks=benchmark.stream.tasks,
                learner=learner,
                boundaries=choice.entry.boundaries,
                metrics=metrics,
                schedule=_schedule(benchmark),
                added_by_flag=choice.added_by_flag,
                overrides=[f"{key}={text}" for key, text in choice.overrides.items()],
                chosen="by hand" if learner.passed else "default",
            )
            sources = {part: document.where((*place, part)) for part in ("stream", "metrics")}
            sources["learner"] = resolver.where(entry_place, choice)
            limit = _least(limits[benchmark.title], choice.entry.tasks)
            rows.append(PlannedRow(row, choice.selected, choice.rerun, limit, sources))

    out = options.out.expanduser() if options.out else Path("results", _folder_name(name))
    if options.shard:
        out /= "shard-{}-of-{}".format(*options.shard)
    return Plan(name, seeds, rows, streams, limits, catalog, out, options.shard)


def _locate(given: str | Path, catalog: Catalog) -> Path:
    path = Path(given).expanduser()
    if path.exists() and not path.is_dir():
        return path
    if str(given) in catalog.names("suite"):
        return catalog.find("suite", str(given)).target
    neighbours = [str(file) for file in path.parent.glob("*.y*ml")]
    hint = closest(str(given), neighbours) or closest(path.stem, catalog.names("suite"))
    raise InputError(f"no suite {str(given)!r}: it is neither a file nor a registered name.{hint} See clbench list.")


def _folder_name(suite: str) -> str:
    """The name itself wherever it can be a folder's."""
    return suite if re.fullmatch(r"\w([\w .+-]{0,60}\w)?", suite) else file_name(suite)


def _least(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)


def _schedule(benchmark: Benchmark) -> Schedule:
    evaluate = benchmark.evaluate
    if not evaluate or not (evaluate.every or evaluate.also):
        return Schedule()
    return Schedule(every=evaluate.every, also=sorted(set(evaluate.also)))


@dataclass
class _Resolver:
    """Turns entries into components, and says where a wrong one is written."""

    document: Document
    folder: Path
    catalog: Catalog
    debug: bool

    def metrics(self, benchmark: Benchmark, place: Place) -> dict[str, Component]:
        metrics = {}
        for index, entry in enumerate(benchmark.metrics):
            if entry.name == REPORT:
                message = f"{REPORT!r} is kept for learners' own numbers. Give this metric another 'name'."
                raise self.document.error((*place, "metrics", index), message)
            metrics[entry.name] = self.resolve("metric", entry, (*place, "metrics", index))
        return metrics

    def resolve(self, kind: Kind, entry: Entry, place: Place, choice: Choice | None = None) -> Component:
        try:
            registration = self.catalog.find(kind, entry.use)
        except InputError as error:
            known = self.catalog.names(kind)
            if self.catalog.faults and not closest(entry.use, known, cutoff=0.85):
                return components.unloadable(entry.use, f"no {kind} {entry.use!r}; {'; '.join(self.catalog.faults)}")
            raise InputError(f"{self.where((*place, 'use'), choice)}: {error}") from None
        try:
            registration.load()
        except (Exception, SystemExit) as error:
            if self.debug:
                raise
            reason = f"{kind} {entry.use!r} of {registration.provider.name} failed to import: {one_line(error)}"
            return components.unloadable(entry.use, reason)

        given = entry.inline | entry.params
        folders = {name: self.folder for name in given if not (choice and name in choice.overrides)}
        try:
            for name in entry.inline:
                if name in SUITE_WORDS:
                    raise ParameterError(name, f"{name!r} has no use here. A parameter so named goes under 'params'.")
                if name in entry.params:
                    raise ParameterError(name, f"{name!r} is given twice, once under 'params'.")
            return components.resolve(registration, given, folders)
        except ParameterError as error:
            name = error.parameter
            where = self.where((*place, name) if name in entry.inline else (*place, "params", name), choice)
            if choice and name in choice.overrides:
                where = f"--set {choice.entry.name}.{name}={choice.overrides[name]}"
            raise InputError(f"{where}: {kind} {entry.use!r}: {error}") from None

    def where(self, place: Place, choice: Choice | None) -> str:
        return f"--learner {choice.entry.name}" if choice and choice.added_by_flag else self.document.where(place)
