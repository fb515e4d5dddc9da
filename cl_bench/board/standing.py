"""One standing over several benchmarks. docs/leaderboard.md states these rules."""

import itertools
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from cl_bench.board.scoring import Column, Entrant
from cl_bench.board.tables import Board, Line, Table
from cl_bench.errors import InputError

_RESAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Part:
    """A benchmark's share in a standing."""

    board: Board
    column: Column
    table: Table
    rows: dict[str, list[Line]]  # Each method's, the best first.

    @property
    def benchmark(self) -> str:
        return self.board.benchmark

    @property
    def best(self) -> dict[str, Line]:
        """For each method that is ranked here."""
        return {name: lines[0] for name, lines in self.rows.items() if lines[0].rank}


@dataclass
class Place:
    name: str
    rank: int | None = None
    mean_rank: float | None = None
    interval: tuple[float, float] | None = None
    groups: str = ""
    reason: str = ""  # Why it is not ranked.


@dataclass
class Standing:
    parts: list[Part]
    side: list[Part]  # The benchmarks that have too few of the methods to count.
    places: list[Place]
    scope: str = ""
    is_by_method: bool = True  # If all rows are one method's, it is by their names.
    apart: set[tuple[str, str]] = field(default_factory=set)  # Pairs in which the first is significantly better.
    ahead: list[str] = field(default_factory=list)  # The methods that are left out, and beat the first where both ran.

    def lines_of(self, place: Place) -> list[tuple[Part, Line]]:
        return [(part, part.rows[place.name][0]) for part in self.parts if place.name in part.rows]

    @property
    def ranked(self) -> list[Place]:
        return [place for place in self.places if place.rank]


def standings(boards: Sequence[Board]) -> list[Standing]:
    """If some rows have only some of the seeds, a second one ranks all on the seeds that they share."""
    if any(board.across for board in boards):
        raise InputError("a standing is over benchmarks, and --across is within one. Ask for only one of them.")
    boards = [board for board in boards if board.ranked_on]
    tables = [board.tables[0] for board in boards]
    first = _standing(boards, tables)
    shared = [next(t for t in reversed(board.tables) if t.horizon == board.tables[0].horizon) for board in boards]
    if all(table is other for table, other in zip(shared, tables, strict=True)):
        return [first]
    second = _standing(boards, shared, "on the seeds that every learner has")
    return [first, second] if len(second.ranked) > len(first.ranked) else [first]


def is_better_overall(wins: int, benchmarks: int) -> bool:
    """Given the benchmarks on which one row is better than another."""
    return 2 * wins > benchmarks


def _standing(boards: list[Board], tables: list[Table], scope: str = "") -> Standing:
    largest = max((table.ranked for table in tables), key=len, default=[])
    is_by_method = len({line.entrant.method for line in largest}) > 1
    names = _names(boards, is_by_method)
    every = [_part(board, table, names) for board, table in zip(boards, tables, strict=True)]
    parts, whole = _counted(every)
    places = _places(parts, whole) if whole else []
    standing = Standing(parts, [part for part in every if part not in parts], places, scope, is_by_method)
    standing.apart = _told_apart(parts, places)
    _group(standing)
    views = [(part, _part(part.board, part.board.tables[-1], names)) for part in every]
    for name in dict.fromkeys(name for part in [*parts, *standing.side] for name in part.rows if name not in whole):
        if any(_beats(name, place.name, views) for place in standing.places if place.rank == 1):
            standing.ahead.append(name)
        if own := [part.rows[name][0] for part in parts if name in part.rows]:
            lacking = ", ".join(part.benchmark for part in parts if name not in part.best)
            is_reference = all(line.is_reference for line in own)
            standing.places.append(Place(name, reason="" if is_reference else f"not ranked on {lacking}"))
    return standing


def _names(boards: list[Board], is_by_method: bool) -> dict[Entrant, str]:
    """A method goes by the name that the tables give it, if they give it only one."""
    entrants = [line.entrant for board in boards for line in board.tables[0].lines]
    rows: dict[str, set[str]] = defaultdict(set)
    for entrant in entrants:
        rows[entrant.method].add(entrant.name)
    names = {method: min(own) if len(own) == 1 else method for method, own in rows.items()}
    counts = Counter(names.values())
    names = {
        method: name if counts[name] == 1 or name == method else f"{name} ({method})" for method, name in names.items()
    }
    return {entrant: names[entrant.method] if is_by_method else entrant.name for entrant in entrants}


def _part(board: Board, table: Table, names: dict[Entrant, str]) -> Part:
    rows = defaultdict(list)
    for line in table.lines:
        rows[names[line.entrant]].append(line)
    assert board.ranked_on
    return Part(board, board.ranked_on, table, dict(rows))


def _counted(parts: list[Part]) -> tuple[list[Part], list[str]]:
    """The benchmarks that count, and the methods that all of those rank.

    From the largest down, one counts if it ranks half as many rows as that, and leaves two methods to compare.
    """
    by_size = sorted(parts, key=lambda part: -len(part.table.ranked))
    counted, whole = by_size[:1], [name for part in by_size[:1] for name in part.best]
    for part in by_size[1:]:
        left = [name for name in whole if name in part.best]
        if 2 * len(part.table.ranked) >= len(by_size[0].table.ranked) and len(left) >= min(2, len(whole)):
            counted, whole = [*counted, part], left
    return [part for part in parts if part in counted], whole


def _beats(name: str, other: str, views: list[tuple[Part, Part]]) -> bool:
    """On most of the benchmarks that rank both, if only as far as every row has run."""
    both = (next((best for part in own if {name, other} <= (best := part.best).keys()), None) for own in views)
    is_ahead = [(best[name].rank or 0) < (best[other].rank or 0) for best in both if best]
    return is_better_overall(sum(is_ahead), len(is_ahead))


def _places(parts: list[Part], names: list[str]) -> list[Place]:
    rng, observed, resampled = np.random.default_rng(0), [], []
    for part in parts:
        best, sign = part.best, -1 if part.column.better == "higher" else 1
        cells = [best[name].cells[part.column] for name in names]
        observed.append(_ranks(sign * np.array([cell.mean for cell in cells])))
        # Every row gets the same seeds in a resample, since their scores on a seed go together.
        draws = rng.integers(len(part.table.seeds), size=(_RESAMPLES, len(part.table.seeds)))
        resampled.append(_ranks(np.array([sign * np.array(cell.scores)[draws].mean(1) for cell in cells])))
    means, ends = np.mean(observed, 0), np.quantile(np.mean(resampled, 0), [0.025, 0.975], axis=1).T.tolist()
    has_spread = all(len(part.table.seeds) > 1 for part in parts)
    places = [
        Place(name, 1 + int((means < mean).sum()), float(mean), (low, high) if has_spread else None)
        for name, mean, (low, high) in zip(names, means, ends, strict=True)
    ]
    return sorted(places, key=lambda place: place.rank or 0)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Along the first axis, from 1 for the least. Equal values share the mean of their ranks."""
    from scipy.stats import rankdata

    return np.asarray(rankdata(values, axis=0))


def _told_apart(parts: list[Part], places: list[Place]) -> set[tuple[str, str]]:
    """By the tables' own tests, so that the two never disagree."""
    best = [part.best for part in parts]
    return {
        (above.name, below.name)
        for above, below in itertools.combinations(places, 2)
        if above.rank != below.rank
        and is_better_overall(
            sum(own[below.name].entrant in own[above.name].separated_from for own in best), len(parts)
        )
    }


def _group(standing: Standing) -> None:
    """A group runs from a row to the last that is not told apart from it. So rows that share no group are."""
    places, letters, end = standing.places, iter(_letters()), -1
    for start, place in enumerate(places):
        last = max(i for i in range(start, len(places)) if (place.name, places[i].name) not in standing.apart)
        if last > end:
            end, letter = last, next(letters)
            for member in places[start : end + 1]:
                member.groups = f"{member.groups} {letter}".strip()


def _letters() -> Iterable[str]:
    words = (itertools.product(string.ascii_lowercase, repeat=length) for length in itertools.count(1))
    return map("".join, itertools.chain.from_iterable(words))
