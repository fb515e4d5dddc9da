"""Deciding who is ranked with whom, and in what order. docs/leaderboard.md states these rules."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cl_bench.board.numbers import counted, listed, listed_seeds
from cl_bench.board.scoring import Cell, Column, Entrant, agrees, scoring_window
from cl_bench.board.significance import corrected, paired_difference
from cl_bench.files import digest_of
from cl_bench.records.merge import Collection, row_run
from cl_bench.records.model import WARNING, Network, Published, Record, Row, series_name

OPTIONAL_COLUMNS = ("published", "time", "stored", "settings")  # What a row was given can never be left out.
AS_FLOATS = "stored inputs counted as float32"
ALL_AS_FLOATS = f"These sizes are from a release in which {AS_FLOATS}, whatever they came in."


@dataclass(eq=False)
class Line:
    entrant: Entrant
    tasks: int
    seeds: list[int]
    cells: dict[Column, Cell] = field(default_factory=dict)
    train_seconds: float | None = None
    rank: int | None = None
    reason: str = ""  # Why it is not ranked.
    separated_from_next: bool | None = None
    separated_from: set[Entrant] = field(default_factory=set)  # Of the rows below it.

    @property
    def engine(self) -> str:
        return ", ".join(sorted({record.engine for record in self.entrant.records.values() if record.engine}))

    @property
    def network(self) -> Network | None:
        """The largest, since one may grow. Records of format 1 do not say."""
        found = [record.network for record in self.entrant.records.values() if record.network]
        return max(found, key=lambda network: network.parameters, default=None)

    @property
    def ran_on(self) -> str:
        """Its network, or what it was given in place of one. Empty if its records do not say."""
        if not (network := self.network):
            return ""
        is_encoded = self.entrant.row.stream.settings.get("encoder")
        return network.name or ("the encoder's features" if is_encoded else "raw inputs")

    @property
    def state_bytes(self) -> int | None:
        return self.entrant.state_bytes(self.seeds)

    @property
    def example_bytes(self) -> int | None:
        sizes = (run.example_bytes for run in self.entrant.largest_runs(self.seeds))
        return max((size for size in sizes if size is not None), default=None)

    @property
    def frozen_bytes(self) -> int | None:
        return max((run.frozen_bytes for run in self.entrant.largest_runs(self.seeds)), default=None)

    @property
    def model_bytes(self) -> int | None:
        if self.state_bytes is None or self.example_bytes is None:
            return None
        return self.state_bytes - self.example_bytes - (self.frozen_bytes or 0)

    def published(self, column: Column) -> tuple[Published, bool | None] | None:
        """Others' value, and whether this line's agrees with it. A run that is not at its end cannot tell."""
        published, cell = None if column.key else self.entrant.row.published.get(column.metric), self.cells.get(column)
        is_final = cell and cell.scores and self.tasks == self.entrant.full_length
        if published is None:
            return None
        return published, agrees(cell, published, column.unit) if cell and is_final else None

    @property
    def note(self) -> str:
        return "; ".join(filter(None, [self.reason, *self.entrant.notes]))


@dataclass
class Table:
    horizon: int
    seeds: list[int]
    lines: list[Line]
    notes: list[str] = field(default_factory=list)
    scope: str = ""  # What sets it apart from its board's first table.

    @property
    def data_warnings(self) -> list[str]:
        """The doubts that its stream has about the data."""
        notes = (note for line in self.lines for record in line.entrant.records.values() for note in record.data_notes)
        return list(
            dict.fromkeys(f"Warning: {note.removeprefix(WARNING)}" for note in notes if note.startswith(WARNING))
        )

    @property
    def orders_on_one_seed(self) -> bool:
        return len(self.seeds) == 1 and sum(line.rank is not None for line in self.lines) > 1

    @property
    def networks_differ(self) -> bool:
        networks = {line.network for line in self.lines if line.cells}
        return len({network for network in networks if not network or network.parameters}) > 1

    @property
    def counts_floats(self) -> bool:
        """Whether all its sizes are in the earlier count. Among others, such a row has a note of its own."""
        is_earlier = all(run.value_bytes is None for line in self.lines for run in line.entrant.records.values())
        return is_earlier and any(line.entrant.counts_floats(line.seeds) for line in self.lines)

    def is_unlike(self, column: Column) -> bool:
        """Whether some rows were lent examples for this score, and others were not."""
        scored = (line for line in self.lines if line.cells.get(column, Cell()).scores)
        return len({line.entrant.was_lent(column) for line in scored}) > 1

    def includes(self, line: Line) -> bool:
        """Whether the line was scored at this horizon on these seeds, as opposed to listed below."""
        return bool(line.cells) and line.tasks == self.horizon and line.seeds == self.seeds


@dataclass
class Board:
    """One benchmark's tables, from the longest horizon through any milestones to the one that all reached."""

    benchmark: str
    columns: list[Column]
    ranked_on: Column | None
    entrants: list[Entrant]
    tables: list[Table]
    score: str = "last-tenth"
    chosen: Sequence[str] = ()  # The metrics that were asked for, if any were.
    shown: set[str] = field(default_factory=lambda: set(OPTIONAL_COLUMNS))
    headings: dict[Column, str] = field(default_factory=dict)

    def heading(self, column: Column) -> str:
        return self.headings.get(column, column.name)

    def line_name(self, entrant: Entrant, column: Column) -> str:
        """In a figure, where no cell can say that it was lent examples."""
        return entrant.name + " (lent)" * (self.tables[0].is_unlike(column) and entrant.was_lent(column))


def rank(
    collection: Collection,
    limits: Mapping[str, int | None] | int | None = None,
    seeds: Sequence[int] | None = None,
    milestones: bool = False,
    metrics: Sequence[str] = (),
) -> list[Board]:
    """`limits` is the horizon asked for, by benchmark or for all. Without them, the records decide.

    `milestones` adds a table wherever a row ends between a board's two horizons. `metrics` are the columns to keep, in
    order, and a benchmark that has none of them is left out.
    """
    boards = []
    for title, entrants in benchmarks(collection):
        limit = limits.get(entrants[0].row.benchmark) if isinstance(limits, Mapping) else limits
        if columns := _columns(entrants, metrics):
            boards.append(_Ranking(title, entrants, columns, limit, seeds).board(milestones))
            boards[-1].chosen = metrics
    return boards


def rank_pair(title: str, first: Entrant, second: Entrant, limit: int | None, seeds: Sequence[int]) -> Board:
    """Two rows as if they were alone. If they can be compared, the last table includes both."""
    return _Ranking(title, [first, second], _columns([first, second]), limit, seeds).board()


def benchmarks(collection: Collection) -> list[tuple[str, list[Entrant]]]:
    """Each benchmark's title and rows, in the suite's order."""
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in sorted(collection.records, key=lambda r: (r.row.position[0], row_run(r) in collection.published)):
        groups[record.row.benchmark, record.row.stream.identity].append(record)
    entrants = (_entrants(records, collection) for records in groups.values())
    return list(zip(_distinct(list(groups)), entrants, strict=True))


def suite_title(boards: Sequence[Board]) -> str:
    """The name of the suite, or suites, that these boards come from."""
    return ", ".join(dict.fromkeys(entrant.row.suite for board in boards for entrant in board.entrants))


def _distinct(names: list[tuple[str, str]]) -> list[str]:
    """Different things that bear one name are told apart by their identities."""
    counts = Counter(name for name, _ in names)
    return [name if counts[name] == 1 else f"{name} ({identity[:6]})" for name, identity in names]


def _entrants(records: list[Record], collection: Collection) -> list[Entrant]:
    groups: dict[tuple, dict[int, Record]] = defaultdict(dict)
    for record in sorted(records, key=lambda r: (r.row.added_by_flag, r.row.position[1], r.row.name, r.seed)):
        groups[record.row.name, record.row.identity][record.seed] = record
    names = _distinct([(name, digest_of(identity)) for name, identity in groups])
    entrants = [Entrant(name, found) for name, found in zip(names, groups.values(), strict=True)]
    counts_bytes = any(record.value_bytes in (1, 2) for record in records)
    for entrant in entrants:
        keys = {row_run(record) for record in entrant.records.values()}
        edited = list(dict.fromkeys(name for record in entrant.records.values() for name in record.edited))
        drawn = [record.examples_drawn for record in entrant.records.values() if record.examples_drawn is not None]
        marks = {
            "told of task boundaries": entrant.row.boundaries,
            f"runs its own loop, and drew {counted(max(drawn, default=0), 'example')}": drawn,
            "reads a task ahead of its batches, or again": any(run.reads_ahead for run in entrant.records.values()),
            "shown each task again at its end": any(record.reviews_tasks for record in entrant.records.values()),
            f"set {', '.join(entrant.row.overrides)}": entrant.row.overrides,
            "not the built-in learner of this name": entrant.row.learner.replaces_built_in,
            "not the built-in network of this name": getattr(entrant.row.learner.network, "replaces_built_in", False),
            "its seeds ran different code under one version": _ran_different_code(entrant),
            f"ran before the code of {listed(edited)} was edited": edited,
            AS_FLOATS: counts_bytes and entrant.counts_floats(entrant.started_seeds),
            "published": keys & collection.published,
            "local run in place of the published one": keys & collection.superseding,
        }
        entrant.notes = [note for note, applies in marks.items() if applies]
    return entrants


def _ran_different_code(entrant: Entrant) -> bool:
    codes = {frozenset(record.row.learner.code.values()) for record in entrant.records.values() if record.tasks}
    return len(codes - {frozenset()}) > 1


def _suites_rows(entrants: list[Entrant]) -> list[Row]:
    """A row that a flag added may recall an older suite."""
    return [entrant.row for entrant in entrants if not entrant.row.added_by_flag] or [e.row for e in entrants]


def _columns(entrants: list[Entrant], chosen: Sequence[str] = ()) -> list[Column]:
    """The series of the metrics that the suite lists, with the first score first. Or else those that are chosen."""
    rows = _suites_rows(entrants)
    listings = Counter(tuple((name, metric.identity) for name, metric in row.metrics.items()) for row in rows)
    names: dict[str, str] = {}
    for listing, _ in listings.most_common():
        for name, identity in listing:
            names.setdefault(identity, name)
    records = [record for entrant in entrants for record in entrant.records.values()]
    if chosen:  # These may be a learner's own numbers too, or a metric that the suite has dropped.
        for record in records:
            names = {
                key: found.name for key, found in record.measurements.items() if found.name not in names.values()
            } | names
    columns = []
    for identity, name in zip(names, _distinct([(name, identity) for identity, name in names.items()]), strict=True):
        found = [record.measurements[identity] for record in records if identity in record.measurements]
        for key in dict.fromkeys(["", *(key for measurements in found for key in measurements.series)]):
            role, better, unit = (found[0].role, found[0].better, found[0].unit) if found else ("", None, "")
            if key:  # Its extra values may have another unit, and run the opposite way.
                unit, better = next((each.extras[key] for each in found if key in each.extras), ("", None))
            columns.append(Column(series_name(name, key), identity, key, role, better, unit))
    if chosen:
        return [column for name in dict.fromkeys(chosen) for column in columns if column.name == name]
    first = next((column for column in columns if column.direction), None)
    return sorted(columns, key=lambda column: column != first)


def _had_by_all(window: list[int], column: Column, entrants: list[Entrant]) -> list[int]:
    lacking = set().union(*(entrant.lacks_for_being_late(column) for entrant in entrants))
    return [*(t for t in window[:-1] if t not in lacking), window[-1]]


class _Ranking:
    def __init__(
        self, title: str, entrants: list[Entrant], columns: list[Column], limit: int | None, seeds: Sequence[int] | None
    ) -> None:
        self.title, self.entrants, self.columns, self.limit = title, entrants, columns, limit
        self.score = "last" if any(row.score == "last" for row in _suites_rows(entrants)) else "last-tenth"
        self.ranked_on = next((column for column in self.columns if column.direction), None)
        # Horizons follow the ranking metric or, where there are only diagnostics, the first.
        self.metric = (self.ranked_on or self.columns[0]).metric
        sets = Counter(tuple(entrant.started_seeds) for entrant in entrants)
        self.seeds = sorted(seeds or max(sets, key=lambda found: (len(found), sets[found])) or entrants[0].records)

    def board(self, milestones: bool = False) -> Board:
        healthy = [entrant for entrant in self.entrants if not entrant.failure(self.seeds, self.limit)]
        sound = [entrant for entrant in healthy if self._evaluated(entrant, self._seeds_of(entrant))]
        full = [entrant for entrant in sound if self._seeds_of(entrant) == self.seeds]
        longest = max((entrant.reach(self.seeds) for entrant in full), default=0)
        tables = [self._table(full, self.seeds, min(longest, self.limit or longest), self.limit)]

        shared = sorted(set(self.seeds).intersection(*(self._seeds_of(entrant) for entrant in sound)))
        on_first = {
            line.entrant for line in tables[0].lines if line.tasks == tables[0].horizon and line.seeds == self.seeds
        }
        if shared and len(sound) > 1 and not on_first.issuperset(sound):
            common = min(entrant.reach(shared) for entrant in sound)
            second = self._ranked_only(sound, shared, min(common, self.limit or common))
            second.scope = "as far as every learner has run"
            if second.lines:
                tables.append(second)
            if len(second.lines) > 1 and sum(line.rank is not None for line in tables[0].lines) == 1:
                tables[0].notes.append(
                    "Only one row has these seeds and tasks, so its rank says nothing. Another table compares all."
                )
        if milestones:
            tables[1:1] = self._milestones(full, tables)
        return Board(self.title, self.columns, self.ranked_on, self.entrants, tables, self.score)

    def _milestones(self, full: list[Entrant], tables: list[Table]) -> list[Table]:
        shown = {table.horizon for table in tables if table.seeds == self.seeds}
        milestones = []
        for reach in sorted({entrant.reach(self.seeds) for entrant in full} - shown, reverse=True):
            table = self._ranked_only(full, self.seeds, reach)
            if len(table.lines) > 1 and table.horizon not in shown:
                table.scope = f"those that reached task {table.horizon}"
                shown.add(table.horizon)
                milestones.append(table)
        return milestones

    def _ranked_only(self, eligible: list[Entrant], seeds: list[int], reached: int) -> Table:
        table = self._table(eligible, seeds, reached, None)
        table.lines = [line for line in table.lines if line.rank]
        return table

    def _seeds_of(self, entrant: Entrant) -> list[int]:
        return [seed for seed in self.seeds if seed in entrant.started_seeds]

    def _evaluated(self, entrant: Entrant, seeds: list[int]) -> set[int]:
        tasks = entrant.evaluated(seeds, self.metric) if seeds else set()
        return {t for t in tasks if self.limit is None or t <= self.limit}

    def _table(self, eligible: list[Entrant], seeds: list[int], reached: int, asked: int | None) -> Table:
        evaluated = {entrant: self._evaluated(entrant, seeds) for entrant in eligible}
        leaders = [tasks for entrant, tasks in evaluated.items() if entrant.reach(seeds) >= reached]
        shared = [t for t in set.intersection(*leaders) if t <= reached] if leaders else []
        horizon = max(shared or [t for tasks in leaders for t in tasks if t <= reached], default=0)
        contenders = [entrant for entrant in eligible if horizon in evaluated[entrant]]
        table = Table(horizon, seeds, [])
        if contenders:
            by_all = set.intersection(*(evaluated[entrant] for entrant in contenders))
            window = scoring_window(horizon, contenders, by_all, self.score)
            windows = {column: _had_by_all(window, column, contenders) for column in self.columns}
            table.lines = self._ordered([self._line(entrant, seeds, windows) for entrant in contenders])
            table.notes += [
                f"{column.name} was added to some runs later, so for all rows it is the mean of {len(own)} of the "
                f"{len(window)} evaluations that the other columns have."
                for column, own in windows.items()
                if own != window and not column.key
            ]
            if horizon < (asked or reached):
                table.notes.append(
                    f"Moved down from task {asked or reached} to task {horizon}, the nearest that all have measured."
                )
        table.lines += [self._unranked(entrant, horizon) for entrant in self.entrants if entrant not in contenders]
        table.notes += [ALL_AS_FLOATS] * table.counts_floats
        return table

    def _line(self, entrant: Entrant, seeds: list[int], windows: dict[Column, list[int]]) -> Line:
        cells = {column: entrant.cell(column, seeds, window) for column, window in windows.items()}
        horizon = windows[self.columns[0]][-1]
        return Line(entrant, horizon, seeds, cells, entrant.train_seconds(seeds, horizon))

    def _ordered(self, lines: list[Line]) -> list[Line]:
        column = self.ranked_on
        if column is None:
            for line in lines:
                line.reason = "diagnostics are not ranked"
            return lines
        sign = -1 if column.better == "higher" else 1
        for line in lines:
            lack = "" if line.cells[column].scores else f"no {column.name} score"
            line.reason = lack or line.entrant.stores_too_much(line.seeds) or ""
        ranked = sorted((x for x in lines if not x.reason), key=lambda x: sign * (x.cells[column].mean or 0))
        for place, line in enumerate(ranked, start=1):
            line.rank = place
        # Which rows are neighbours depends on the scores, so every pair counts as a test.
        pairs = itertools.combinations(ranked, 2)
        tests = corrected({(a, b): paired_difference(a.cells[column], b.cells[column]) for a, b in pairs})
        for above, below in (pair for pair, found in tests.items() if found.separated):
            above.separated_from.add(below.entrant)
        for above, below in itertools.pairwise(ranked):
            above.separated_from_next = tests[above, below].separated
            if above.cells[column].mean == below.cells[column].mean:
                below.rank = above.rank
        return ranked + [line for line in lines if line.reason]

    def _unranked(self, entrant: Entrant, horizon: int) -> Line:
        """A row outside the ranking, with its scores on what it does have, unless it failed."""
        seeds = self._seeds_of(entrant)
        if failed := entrant.failure(self.seeds, self.limit):
            seed, failure = failed
            reason = f"{entrant.records[seed].status} at task {failure.task}, seed {seed}: {failure.reason}"
            return Line(entrant, entrant.reach(seeds), seeds, reason=reason)
        evaluated = {t for t in self._evaluated(entrant, seeds) if t <= horizon or not horizon}
        line = Line(entrant, 0, seeds)
        if evaluated:
            window = scoring_window(max(evaluated), [entrant], evaluated, self.score)
            line = self._line(entrant, seeds, dict.fromkeys(self.columns, window))
        if seeds != self.seeds:
            line.reason = f"lacks {listed_seeds([seed for seed in self.seeds if seed not in seeds])}"
        elif entrant.reach(seeds) < horizon:
            line.reason = f"shorter: reached task {entrant.reach(seeds)}"
        else:
            line.reason = f"not measured at task {horizon or self.limit or entrant.reach(seeds)}"
        return line
