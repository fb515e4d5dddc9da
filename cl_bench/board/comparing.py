"""Two rows against each other, seed by seed, under the leaderboard's scoring rules."""

import dataclasses
import unicodedata
from dataclasses import dataclass, field

from cl_bench.board.entrants import benchmarks
from cl_bench.board.numbers import counted, listed_seeds
from cl_bench.board.ranking import rank_pair
from cl_bench.board.scoring import Cell, Column, Entrant
from cl_bench.board.significance import Difference, corrected, paired_difference
from cl_bench.board.standing import is_better_overall
from cl_bench.board.tables import REFERENCE, Line
from cl_bench.errors import InputError, unknown
from cl_bench.records.merge import Collection


@dataclass(frozen=True)
class Contrast:
    """One metric's scores for both rows."""

    column: Column
    first: Cell
    second: Cell
    difference: Difference | None  # The first less the second. None if either has no score.
    better: str | None = None  # The name of the better row, where the seeds tell and the metric has a direction.
    verdict: str = "no comparison"
    lent_to: str = ""  # The row that was lent examples for this score, if only one was.


@dataclass(frozen=True)
class Comparison:
    """One benchmark's contrasts. Where there are none, `notes` says why."""

    benchmark: str
    first: str
    second: str
    horizon: int = 0
    seeds: list[int] = field(default_factory=list)
    contrasts: list[Contrast] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    span: str = ""  # Which tasks the scores are from.


def compare(collection: Collection, first: str, second: str, at: int | None = None) -> list[Comparison]:
    """On each benchmark that has either row: on the seeds that both have, at the last task that both measured."""
    first, second = (unicodedata.normalize("NFC", name) for name in (first, second))
    if first == second:
        raise InputError(f"give two different rows, not {first!r} twice")
    found = {title: {entrant.name: entrant for entrant in entrants} for title, entrants in benchmarks(collection)}
    for name in (first, second):
        if name not in (known := {each: None for entrants in found.values() for each in entrants}):
            raise InputError(unknown("row", name, known))
    if not any(first in entrants and second in entrants for entrants in found.values()):
        raise InputError(f"no benchmark has both {first!r} and {second!r}, so they cannot be compared")

    comparisons = []
    for title, entrants in found.items():
        missing = [name for name in (first, second) if name not in entrants]
        if not missing:
            comparisons.append(_compared(title, entrants[first], entrants[second], at))
        elif len(missing) == 1:
            namesakes = [repr(name) for name, entrant in entrants.items() if entrant.row.name == missing[0]]
            note = f"{missing[0]} has several settings here. Name one: {', '.join(namesakes)}."
            comparisons.append(Comparison(title, first, second, notes=[note if namesakes else f"No row {missing[0]}."]))
    family = {
        (found.benchmark, each.column): each.difference
        for found in comparisons
        for each in found.contrasts
        if each.difference
    }
    tests = corrected(family)
    return [
        dataclasses.replace(
            found,
            contrasts=[
                _judged(each, tests.get((found.benchmark, each.column)), first, second) for each in found.contrasts
            ],
        )
        for found in comparisons
    ]


def overall_verdict(comparisons: list[Comparison]) -> str:
    """On the score that each benchmark ranks on."""
    first, second = comparisons[0].first, comparisons[0].second
    leading = [next((c for c in found.contrasts if c.column.direction), None) for found in comparisons]
    scored = [contrast for contrast in leading if contrast and contrast.difference]
    if not scored:
        return "No overall verdict: no benchmark has a score of both."
    wins = {name: sum(contrast.better == name for contrast in scored) for name in (first, second)}
    best = max(wins, key=lambda name: wins[name])
    opening = (
        f"{best} is better overall"
        if is_better_overall(wins[best], len(scored))
        else "Neither is shown to be better overall"
    )
    counts = [f"{name} is significantly better on {count}" for name, count in wins.items() if count]
    counts += [f"the seeds cannot tell on {rest}"] if (rest := len(scored) - sum(wins.values())) else []
    left_out = f" Not counted: {counted(count, 'benchmark')}." if (count := len(comparisons) - len(scored)) else ""
    return f"{opening}. Of {counted(len(scored), 'benchmark')}, {', and '.join(counts)}.{left_out}"


def _compared(title: str, first: Entrant, second: Entrant, at: int | None) -> Comparison:
    seeds = sorted({*first.started_seeds} & {*second.started_seeds})
    if not seeds:
        return Comparison(title, first.name, second.name, notes=["They have run no seed in common."])
    board = rank_pair(title, first, second, at, seeds)
    table = board.tables[-1]
    lines = {line.entrant: line for line in table.lines if table.includes(line)}
    if len(lines) < 2:
        notes = [f"{line.entrant.name}: {line.reason}" for line in board.tables[0].lines if line.entrant not in lines]
        if any(entrant.failure(seeds, at) and entrant.reach(seeds) for entrant in (first, second)):
            notes.append("--at compares them at an earlier task.")
        return Comparison(title, first.name, second.name, notes=notes)

    contrasts = [_contrast(column, lines[first], lines[second]) for column in board.columns]
    notes = [*table.data_warnings, *table.notes]
    for entrant in (first, second):
        if (reach := entrant.reach(seeds)) > table.horizon and table.horizon != at:
            notes.append(f"{entrant.name} has run further, to task {reach}.")
        if unpaired := [seed for seed in entrant.started_seeds if seed not in seeds]:
            notes.append(f"Left out: {listed_seeds(unpaired)}, which only {entrant.name} has.")
        marks = filter(
            None, [entrant.stores_too_much(seeds), REFERENCE * entrant.row.is_reference, *entrant.notes.values()]
        )
        notes += [f"{entrant.name}: {note}." for note in marks]
    return Comparison(
        title, first.name, second.name, table.horizon, seeds, contrasts, notes, table.span(board.ranked_on)
    )


def _contrast(column: Column, first: Line, second: Line) -> Contrast:
    cells = first.cells[column], second.cells[column]
    lent = [line.entrant.name for line in (first, second) if line.entrant.was_lent(column)]
    difference = paired_difference(*cells) if all(cell.scores for cell in cells) else None
    return Contrast(column, *cells, difference, lent_to=lent[0] if len(lent) == 1 else "")


def _judged(contrast: Contrast, difference: Difference | None, first: str, second: str) -> Contrast:
    if not difference:
        return contrast
    column, better = contrast.column, None
    higher, lower = (first, second) if difference.mean > 0 else (second, first)
    if difference.interval is None:
        verdict = "one seed tells nothing"
    elif contrast.lent_to:
        verdict = f"not like for like: only {contrast.lent_to} was lent examples"
    elif not difference.separated:
        verdict = f"the {difference.limited_by} cannot tell them apart"
    elif column.direction:
        better = higher if column.direction == "higher" else lower
        verdict = f"{better} is better"
    else:
        verdict = f"{higher} is higher{' (a diagnostic)' if column.role == 'diagnostic' else ''}"
    return dataclasses.replace(contrast, difference=difference, better=better, verdict=verdict)
