"""Deciding who is ranked with whom, and in what order. docs/leaderboard.md states these rules."""

import itertools
from collections import Counter
from collections.abc import Container, Mapping, Sequence

from cl_bench.board.entrants import benchmarks, columns_of, row_names, suites_rows
from cl_bench.board.numbers import listed_seeds
from cl_bench.board.scoring import Column, Entrant, scoring_window
from cl_bench.board.significance import corrected, paired_difference
from cl_bench.board.tables import ALL_AS_FLOATS, REFERENCE, Board, Line, Table
from cl_bench.records.merge import Collection


def rank(
    collection: Collection,
    limits: Mapping[str, int | None] | int | None = None,
    seeds: Sequence[int] | None = None,
    milestones: bool = False,
    metrics: Sequence[str] = (),
    named: Container[str] = (),
    whole: Collection | None = None,
) -> list[Board]:
    """`limits` is the horizon asked for, by benchmark or for all. Without them, the records decide.

    `milestones` adds a table wherever a row ends between a board's two horizons. `metrics` are the columns to keep, in
    order, and a benchmark that has none of them is left out. A row of a sweep competes only if it is `named`. `whole`
    is the collection that this one was chosen from.
    """
    boards, names = [], {name: place for place, name in enumerate(row_names(whole or collection))}
    for title, entrants in benchmarks(collection):
        for entrant in entrants:  # Rows that bear one name are shown under longer ones.
            entrant.look = names.setdefault(entrant.name, len(names))
        limit = limits.get(entrants[0].row.benchmark) if isinstance(limits, Mapping) else limits
        if columns := columns_of(entrants, metrics):
            competing = [entrant for entrant in entrants if not entrant.row.sweep or entrant.name in named]
            boards.append(_Ranking(title, competing or entrants, columns, limit, seeds).board(entrants, milestones))
            boards[-1].chosen = metrics
    return boards


def rank_pair(title: str, first: Entrant, second: Entrant, limit: int | None, seeds: Sequence[int]) -> Board:
    """Two rows as if they were alone. If they can be compared, the last table includes both."""
    return _Ranking(title, [first, second], columns_of([first, second]), limit, seeds).board([first, second])


def put_in_order(table: Table, column: Column | None) -> None:
    """Ranks and tests the lines that can be compared. References follow them, and then the rest."""
    runs: dict[tuple, Entrant] = {}
    for line in sorted(filter(table.includes, table.lines), key=lambda line: bool(line.entrant.row.sweep)):
        entrant = line.entrant
        first = runs.setdefault(entrant.row.identity, entrant)
        if column is None:
            line.status, line.reason = "not ranked", "diagnostics are not ranked"
        elif not line.cells[column].scores:
            line.status, line.reason = "no score", f"no {column.name} score"
        elif line.is_reference:
            line.status, line.reason = "reference", REFERENCE
        elif too_much := entrant.stores_too_much(line.seeds):
            line.status, line.reason = "over the limit", too_much
        elif entrant.row.sweep and first is not entrant:
            line.status, line.reason = "repeat", f"the same run as {first.name}"
    if column is None:
        return
    sign = -1 if column.better == "higher" else 1
    ranked = sorted((x for x in table.lines if not x.reason), key=lambda x: sign * (x.cells[column].mean or 0))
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
    if ranked and ranked[-1].rank != 1 and not ranked[0].separated_from:
        table.too_few = tests[ranked[0], ranked[-1]].limited_by
    table.lines = ranked + sorted((x for x in table.lines if x.reason), key=lambda line: not line.is_reference)


def mark_against(table: Table, columns: Sequence[Column], baseline: Line) -> None:
    """Each score's tests are corrected for their own number."""
    for column in (column for column in columns if column.direction and table.includes(baseline)):
        theirs, was_lent = baseline.cells[column], baseline.entrant.was_lent(column)
        others = (
            x for x in table.lines if table.includes(x) and x.entrant.row.identity != baseline.entrant.row.identity
        )
        alike = [
            x for x in others if x.cells[column].scores and theirs.scores and x.entrant.was_lent(column) == was_lent
        ]
        for line, found in corrected({x: paired_difference(x.cells[column], theirs) for x in alike}).items():
            line.against[column] = found


def _had_by_all(window: list[int], column: Column, entrants: list[Entrant]) -> list[int]:
    lacking = set().union(*(entrant.lacks_for_being_late(column) for entrant in entrants))
    return [*(t for t in window[:-1] if t not in lacking), window[-1]]


class _Ranking:
    def __init__(
        self, title: str, entrants: list[Entrant], columns: list[Column], limit: int | None, seeds: Sequence[int] | None
    ) -> None:
        self.title, self.entrants, self.columns, self.limit = title, entrants, columns, limit
        self.score = "last" if any(row.score == "last" for row in suites_rows(entrants)) else "last-tenth"
        self.ranked_on = next((column for column in self.columns if column.direction), None)
        # Horizons follow the ranking metric or, where there are only diagnostics, the first.
        self.metric = (self.ranked_on or self.columns[0]).metric
        sets = Counter(tuple(entrant.started_seeds) for entrant in entrants)
        self.seeds = sorted(seeds or max(sets, key=lambda found: (len(found), sets[found])) or entrants[0].records)

    def board(self, entrants: list[Entrant], milestones: bool = False) -> Board:
        """Those of `entrants` that do not compete are the rows of sweeps."""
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
            if len(second.ranked) > 1 and len(tables[0].ranked) == 1:
                tables[0].notes.append(
                    "Only one row has these seeds and tasks, so its rank says nothing. Another table compares all."
                )
        if milestones:
            tables[1:1] = self._milestones(full, tables)
        tables[0].swept = [self._swept(entrant, tables[0]) for entrant in entrants if entrant not in self.entrants]
        return Board(self.title, self.columns, self.ranked_on, entrants, tables, self.score)

    def _swept(self, entrant: Entrant, table: Table) -> Line:
        line = self._unranked(entrant, table.horizon)
        if table.includes(line):
            window = table.window or [table.horizon]
            line = self._line(entrant, table.seeds, {c: _had_by_all(window, c, [entrant]) for c in self.columns})
            line.status, line.reason = "sweep", "part of a sweep"
        return line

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
        table.lines = [line for line in table.lines if line.rank or line.status in ("reference", "repeat")]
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
            table.window = window = scoring_window(horizon, contenders, by_all, self.score)
            windows = {column: _had_by_all(window, column, contenders) for column in self.columns}
            table.lines = [self._line(entrant, seeds, windows) for entrant in contenders]
            put_in_order(table, self.ranked_on)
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

    def _unranked(self, entrant: Entrant, horizon: int) -> Line:
        """A row outside the ranking, with its scores on what it does have, unless it failed."""
        seeds = self._seeds_of(entrant)
        if failed := entrant.failure(self.seeds, self.limit):
            seed, failure = failed
            reason = f"{entrant.records[seed].status} at task {failure.task}, seed {seed}: {failure.reason}"
            return Line(entrant, entrant.reach(seeds), seeds, reason=reason, status=entrant.records[seed].status)
        evaluated = {t for t in self._evaluated(entrant, seeds) if t <= horizon or not horizon}
        line = Line(entrant, 0, seeds)
        if evaluated:
            window = scoring_window(max(evaluated), [entrant], evaluated, self.score)
            line = self._line(entrant, seeds, dict.fromkeys(self.columns, window))
        if seeds != self.seeds:
            line.status = "fewer seeds"
            line.reason = f"lacks {listed_seeds([seed for seed in self.seeds if seed not in seeds])}"
        elif entrant.reach(seeds) < horizon:
            line.status, line.reason = "shorter", f"shorter: reached task {entrant.reach(seeds)}"
        else:
            line.status = "not measured"
            line.reason = f"not measured at task {horizon or self.limit or entrant.reach(seeds)}"
        return line
