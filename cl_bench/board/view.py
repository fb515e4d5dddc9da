"""What to show of some records, and under which names."""

import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cl_bench.board.across import lines_with
from cl_bench.board.entrants import benchmarks
from cl_bench.board.ranking import mark_against, rank
from cl_bench.board.tables import ALL_AS_FLOATS, OPTIONAL_COLUMNS, Board
from cl_bench.errors import InputError, unknown
from cl_bench.records.merge import Collection, row_run
from cl_bench.records.model import Record, series_name
from cl_bench.suite.options import names_of, parse_seeds

_REPEATABLE = ("learner", "benchmark", "metric", "column")
_LATEX = "latex:"
_MATHS = re.compile(r"\$(?!\s)[^$]+(?<![\s\\])\$(?!\d)")  # Pandoc's rule, under which "$5 or $6" is text.


@dataclass(frozen=True)
class View:
    """Whatever is left empty is not narrowed."""

    learners: Sequence[str] = ()
    benchmarks: Sequence[str] = ()
    metrics: Sequence[str] = ()
    seeds: Sequence[int] | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[str] = ()
    at: int | None = None
    against: str = ""
    across: str = ""


def view_from(arguments: Mapping[str, Any], labels: Mapping[str, str]) -> View:
    """From the arguments of a command or of a method of `Results`, each under its flag's name."""
    given = {name: value for name, value in arguments.items() if value is not None}
    names: dict[str, Any] = {f"{flag}s": names_of(given.get(flag, ())) for flag in _REPEATABLE}
    names |= {flag: _composed(given.get(flag, "")) for flag in ("against", "across")}
    return View(**names, seeds=parse_seeds(given.get("seeds")), labels=labels, at=given.get("at"))


def read_labels(texts: Iterable[str], collection: Collection) -> dict[str, str]:
    """From `ROW=TEXT`. A name may hold an equals sign, so the longest that fits is taken."""
    names, labels = _labelled_names(collection), {}
    for text in map(_composed, texts):
        name = max((name for name in names if text.startswith(f"{name}=")), key=len, default=text.partition("=")[0])
        if "=" not in text:
            raise InputError(f"--label takes ROW=TEXT, not {text!r}")
        labels[name] = text[len(name) + 1 :]
    return labels


def boards_of(
    collection: Collection,
    view: View,
    limits: Mapping[str, int | None] | None = None,
    seeds: Sequence[int] | None = None,
) -> list[Board]:
    """`limits` and `seeds` are those of the command that made the records, where the view gives none."""
    if view.at is not None and not (isinstance(view.at, int) and view.at >= 1):
        raise InputError(f"--at must be a task's number, from 1, not {view.at!r}")
    labels = {_composed(name): " ".join(str(text).split()) for name, text in view.labels.items()}
    _require("--column", "column", view.columns, [*OPTIONAL_COLUMNS, "none"])
    _require("--label", "row, benchmark or metric", labels, _labelled_names(collection))
    narrowed, metrics = _narrowed(collection, view), list(map(_composed, view.metrics))
    _require("--metric", "metric", metrics, (name for record in narrowed.records for name in _series_of(record)))
    named = {*map(_composed, view.learners), view.against}
    boards = rank(narrowed, view.at or limits, view.seeds or seeds, metrics=metrics, named=named, whole=collection)
    if view.across:
        rows = (record.row for record in narrowed.records)
        known = (key for row in rows for key in (*row.learner.passed, *(row.sweep.values if row.sweep else ())))
        if not (boards := [board for board in boards if lines_with(board, view.across)]):
            message = unknown("parameter", view.across, dict.fromkeys(known))
            raise InputError(f"--across: among those that these rows set, there is {message}")
    for board in boards:
        board.asked, board.across = view.columns, view.across
        board.against = next((entrant for entrant in board.entrants if entrant.name == view.against), None)
        for table in board.tables:
            table.notes = [note for note in table.notes if note != ALL_AS_FLOATS or "stored" in board.shown]
            baseline = next((line for line in table.lines if line.entrant is board.against), None)
            if baseline and table.includes(baseline):
                mark_against(table, board.columns, baseline)
            elif view.against:
                table.notes.append(
                    f"Nothing is tested against {view.against}, which has no score on these tasks and seeds."
                )
        _relabel(board, labels)
    _refuse_repeats(board.benchmark for board in boards)
    return boards


def _narrowed(collection: Collection, view: View) -> Collection:
    found = benchmarks(collection)
    titles = {title: {title, entrants[0].row.benchmark} for title, entrants in found}
    wanted = _require(
        "--benchmark", "benchmark", view.benchmarks, (name for own in titles.values() for name in sorted(own))
    )
    entrants = [each for title, entrants in found if not wanted or titles[title] & wanted for each in entrants]
    names = {e: [e.name, e.row.name, *([e.row.sweep.of] if e.row.sweep else [])] for e in entrants}
    wanted = _require("--learner", "row", view.learners, (name for own in names.values() for name in own))
    _require("--against", "row", filter(None, [view.against]), (entrant.name for entrant in entrants))
    shown = (e for e in entrants if not wanted or wanted.intersection(names[e]) or e.name == view.against)
    records = [record for entrant in shown for record in entrant.records.values()]
    if view.seeds:
        _require("--seeds", "seed", map(str, view.seeds), (str(record.seed) for record in records))
    kept = {row_run(record) for record in records if not view.seeds or record.seed in view.seeds}
    return dataclasses.replace(collection, records=[r for r in collection.records if row_run(r) in kept])


def _relabel(board: Board, labels: Mapping[str, str]) -> None:
    for text in labels.values():
        board.typeset.update([text.removeprefix(_LATEX).strip()] * text.startswith(_LATEX), _MATHS.findall(text))
    labels = {name: text.removeprefix(_LATEX).strip() for name, text in labels.items()}
    board.benchmark = labels.get(board.benchmark) or board.benchmark
    board.headings = {column: labels.get(column.name) or column.name for column in board.columns}
    for entrant in board.entrants:
        swept = entrant.row.sweep.of if entrant.row.sweep else entrant.name
        entrant.name = labels.get(entrant.name) or (labels.get(swept) or swept) + entrant.name.removeprefix(swept)
        entrant.sweep_name = labels.get(swept) or swept
    _refuse_repeats(entrant.name for entrant in board.entrants)
    _refuse_repeats(board.headings.values())


def _labelled_names(collection: Collection) -> list[str]:
    names = []
    for title, entrants in benchmarks(collection):
        names += [title, *(e.name for e in entrants), *(e.row.sweep.of for e in entrants if e.row.sweep)]
    return [*names, *dict.fromkeys(name for record in collection.records for name in _series_of(record))]


def _series_of(record: Record) -> list[str]:
    measured = record.named_measurements().items()
    return [*record.row.metrics, *(series_name(name, key) for name, found in measured for key in ["", *found.series])]


def _require(flag: str, what: str, given: Iterable[str], known: Iterable[str]) -> set[str]:
    wanted, names = set(map(_composed, given)), dict.fromkeys(known)
    for name in sorted(wanted - names.keys()):
        raise InputError(f"{flag}: {unknown(what, name, names)}")
    return wanted


def _refuse_repeats(names: Iterable[str]) -> None:
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"--label: two things in one table would both be called {name!r}")


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", str(name))
