"""The plan: every row of a suite, resolved against the plugins."""

import math
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from cl_bench.errors import InputError, closest
from cl_bench.files import digest_of, file_name
from cl_bench.interfaces.data import data_dir
from cl_bench.records.model import Component, Protocol, Published, Row, Schedule, Sweep
from cl_bench.registry.boundaries import wants_boundaries
from cl_bench.registry.catalog import Catalog
from cl_bench.registry.parameters import signature_of
from cl_bench.registry.summaries import opening_comment
from cl_bench.suite.choice import Choice
from cl_bench.suite.document import Document, read_document
from cl_bench.suite.grid_edges import at_grid_edge
from cl_bench.suite.options import Options
from cl_bench.suite.resolver import Resolver
from cl_bench.suite.schema import MAX_RUNS, Benchmark, Suite, check_suite
from cl_bench.suite.selection import choose_rows

Given = str | Path | dict


@dataclass(frozen=True)
class PlannedRow:
    row: Row
    selected: bool
    rerun: bool
    limit: int | None  # The least of the stream's `tasks`, the learner's and --tasks.
    sources: Mapping[str, str]  # Where its "stream", "protocol", "learner" and "metrics" are written, for messages.
    keeps: Schedule | None = None  # The tasks whose states are kept.
    has_unused_grid: bool = False
    withholds_boundaries: bool = False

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
    data_dir: Path

    def limits_up_to(self, horizon: int) -> dict[str, int | None]:
        return {name: _least(limit, horizon) for name, limit in self.limits.items()}

    def seeds_of(self, planned: PlannedRow) -> list[int]:
        """The seeds that this command runs for a row. A run's shard depends on its identity alone."""
        index, count = self.shard or (1, 1)
        return [
            seed
            for seed in self.seeds
            if planned.selected
            and (count == 1 or int(planned.row.as_planned.run_identity(seed), 16) % count == index - 1)
        ]

    def with_boundaries(self, methods: Container[tuple]) -> "Plan":
        """The rows of these methods are given boundaries, unless they withhold them."""
        rows = [
            replace(planned, row=planned.row.replace(boundaries=True, needs_boundaries=True))
            if planned.row.method in methods and not planned.withholds_boundaries
            else planned
            for planned in self.rows
        ]
        return replace(self, rows=rows)


@dataclass(frozen=True)
class Source:
    """A suite file that has been read and checked, with the plugins that it can name."""

    path: Path
    document: Document
    suite: Suite
    catalog: Catalog
    resolver: Resolver


def read_suite(given: Given, options: Options) -> Source:
    """A suite, named by path or by its registered name, or given as its data."""
    catalog = Catalog(options.plugins, options.debug)
    if isinstance(given, dict):
        path, document = Path("suite"), Document("suite", given, is_a_file=False)
    else:
        document = read_document(path := _locate(given, catalog))
    return source_of(document, path, catalog, options)


def source_of(document: Document, path: Path, catalog: Catalog, options: Options) -> Source:
    suite = check_suite(document)
    for index, plugin in enumerate(suite.plugins):
        try:
            catalog.add_paths([path.parent / Path(plugin).expanduser()])
        except InputError as error:
            raise document.error(("plugins", index), str(error)) from None
    return Source(path, document, suite, catalog, Resolver(document, path.parent, catalog, options.debug))


def make_plan(given: Given, options: Options) -> Plan:
    """Nothing is built or written yet."""
    return plan_from(read_suite(given, options), options)


def plan_from(source: Source, options: Options) -> Plan:
    suite, document, catalog, resolver = source.suite, source.document, source.catalog, source.resolver
    name, seeds = suite.name or source.path.stem, options.seeds or tuple(suite.seeds)
    choices = choose_rows(suite, options, catalog)
    if len(choices) * len(seeds) > MAX_RUNS:
        raise document.error(("seeds",), f"{len(choices) * len(seeds):,} runs are past the limit of {MAX_RUNS:,}")

    is_shipped = any(
        found.provider.is_built_in and found.target.resolve() == source.path.resolve()
        for found in catalog.registrations("suite")
    )
    rows, streams, limits = [], {}, {}
    for index, benchmark in enumerate(suite.benchmarks):
        place = ("benchmarks", index)
        protocol = Protocol(**benchmark.protocol.model_dump())
        streams[benchmark.title] = resolver.resolve("stream", benchmark.stream, (*place, "stream")).under(protocol)
        limits[benchmark.title] = _least(benchmark.stream.tasks, options.tasks)
        stream = streams[benchmark.title]
        can_tell = bool(stream.error) or getattr(catalog.find("stream", stream.use).load(), "has_boundaries", True)
        if protocol.task_labels and not can_tell:
            raise document.error((*place, "protocol"), f"{stream.use} has no boundaries, so it has no task_labels.")
        metrics = resolver.metrics(benchmark, place)
        resolver.check_defaults(benchmark, place)
        for choice in (choice for choice in choices if choice.position[0] == index):
            entry_place = (*place, "learners", choice.position[1])
            try:
                learner = resolver.resolve("learner", choice.entry, entry_place, choice)
            except InputError:
                if choice.has_sweep:  # It may have no value of its own. Its sweep's rows raise any other fault.
                    continue
                raise
            boundaries = choice.entry.boundaries
            if boundaries and not can_tell:
                raise document.error(entry_place, f"{stream.use} has no boundaries. Take out boundaries: true.")
            if boundaries is None:
                boundaries = can_tell and not learner.error and wants_boundaries(catalog.find("learner", learner.use))
            row = Row(
                suite=name,
                benchmark=benchmark.title,
                name=choice.entry.name,
                position=choice.position,
                stream=streams[benchmark.title],
                stream_tasks=benchmark.stream.tasks,
                learner=learner,
                boundaries=boundaries,
                is_reference=_is_reference(choice, benchmark, learner, catalog),
                compiled=(options.compile and choice.selected)
                or (choice.sweep_of or choice.entry.name) in benchmark.compile,
                metrics=metrics,
                schedule=_schedule(benchmark),
                score=benchmark.score,
                about=opening_comment(document.text),
                note=" ".join(benchmark.note.split()),
                added_by_flag=choice.added_by_flag or choice.is_swept_by_flag,
                sweep=Sweep(of=choice.sweep_of, values=choice.swept, by_flag=choice.is_swept_by_flag)
                if choice.swept
                else None,
                overrides=[f"{key}={text}" for key, text in choice.overrides.items()],
            )
            row = row.replace(chosen=_how_chosen(row, benchmark, is_shipped), published=_published(row, benchmark))
            if row.chosen == "paper":
                row = row.replace(paper=benchmark.paper or "")
            if row.chosen.startswith("tuned"):
                signature = signature_of(catalog.find("learner", row.learner.use).load(), "learner")
                row = row.replace(at_grid_edge=at_grid_edge(choice.entry.grid, row.learner.settings, signature))
            if choice.selected and row.chosen.startswith("tuned") and set(seeds) & set(benchmark.tuned[row.name].seeds):
                message = f"{row.label} was tuned on seeds {benchmark.tuned[row.name].seeds}, so it cannot report them."
                raise document.error((*place, "tuned", row.name), message)
            sources = {part: document.where((*place, part)) for part in ("stream", "protocol", "metrics")}
            sources["learner"] = resolver.where(entry_place, choice)
            limit = _least(limits[benchmark.title], choice.entry.tasks)
            keeps = Schedule(**benchmark.keep_state.model_dump()) if benchmark.keep_state else None
            has_unused_grid = bool(choice.selected and choice.entry.grid) and row.name not in benchmark.tuned
            withholds = choice.entry.boundaries is False or not can_tell
            rows.append(
                PlannedRow(row, choice.selected, choice.rerun, limit, sources, keeps, has_unused_grid, withholds)
            )

    datasets = options.data_dir.expanduser() if options.data_dir else data_dir()
    return Plan(name, seeds, rows, streams, limits, catalog, results_folder(name, options), options.shard, datasets)


def results_folder(suite: str, options: Options) -> Path:
    out = options.out.expanduser() if options.out else Path("results", _folder_name(suite))
    return out / "shard-{}-of-{}".format(*options.shard) if options.shard else out


def tuning_seal(row: Row) -> str:
    return digest_of(row.method)[:12]


def _published(row: Row, benchmark: Benchmark) -> dict[str, Published]:
    """They are about the row as the suite gives it, and not as a flag or another plugin has changed it."""
    found = {}
    for table in () if row.overrides or row.learner.replaces_built_in else benchmark.published:
        if row.name in table.values:
            mean, *spread = (value / 100 if table.percent else value for value in table.values[row.name])
            divisor = math.sqrt(table.seeds) if table.spread == "standard-deviation" else 1
            error = spread[0] / divisor if spread else None
            metric = row.metrics[table.metric or next(iter(row.metrics))]
            found[metric.identity] = Published(mean=mean, standard_error=error, seeds=table.seeds, source=table.source)
    return found


def _is_reference(choice: Choice, benchmark: Benchmark, learner: Component, catalog: Catalog) -> bool:
    """The benchmark's list is about the suite's own rows, and not about one that `--learner` adds."""
    if benchmark.reference is not None and not choice.added_by_flag:
        return (choice.sweep_of or choice.entry.name) in benchmark.reference
    return not learner.error and getattr(catalog.find("learner", learner.use).load(), "keeps_every_example", False)


def _how_chosen(row: Row, benchmark: Benchmark, is_shipped: bool) -> str:
    """What a shipped suite says of a row is about the built-in learner, and not about another of its name."""
    tuned = benchmark.tuned.get(row.name)
    if not (is_shipped and row.learner.replaces_built_in):
        if tuned and tuned.seal == tuning_seal(row):
            return f"tuned on {tuned.settings}"
        if row.name in benchmark.from_paper and not row.overrides:
            return "paper"
    return "by hand" if row.learner.passed else "default"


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
