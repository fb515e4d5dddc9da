"""Measurements, the leaderboard and the overall standing as long rows, for CSV and for data frames."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from cl_bench.board.across import acrosses
from cl_bench.board.formats.across_table import given_across
from cl_bench.board.formats.layout import mark
from cl_bench.board.formats.summary import given_to
from cl_bench.board.scoring import Cell, Column, Entrant
from cl_bench.board.standing import Part, Standing, standings
from cl_bench.board.tables import Board, Line
from cl_bench.records.model import series_name

MEASUREMENT_COLUMNS = ("benchmark", "learner", "seed", "task", "metric", "value", "batch")
LEADERBOARD_COLUMNS = (
    *("benchmark", "learner", "metric", "tasks", "seeds", "mean", "std", "rank"),
    *("separated_from_next", "role", "better", "train_seconds", "engine", "note", "chosen", "state_bytes"),
    *("network", "parameters", "published", "published_error", "agrees"),
    *("model_bytes", "example_bytes", "unit", "lent", "data_warnings"),
)
SUMMARY_COLUMNS = ("learner", "rank", "mean_rank", "mean_rank_low", "mean_rank_high", "groups", "note")
_AGAINST = ("against", "difference", "p", "verdict")

Rows = tuple[list[str], Iterator[tuple]]  # The header, and then the rows.


def measurements(boards: Sequence[Board]) -> Rows:
    swept = _swept(boards)

    def found() -> Iterator[tuple]:
        for board in boards:
            headings = {column.name: heading for column, heading in board.headings.items()}
            for entrant in board.entrants:
                values = _values(entrant, swept)
                for seed, record in sorted(entrant.records.items()):
                    for metric, measured in record.named_measurements().items():
                        for key, series in measured.with_matrix().items():
                            name = series_name(metric, key)
                            is_wanted = not board.chosen or {metric, name} & set(board.chosen)
                            for (task, batch), value in series.points().items() if is_wanted else ():
                                place = board.benchmark, entrant.name, seed, task, headings.get(name, name)
                                yield *place, value, batch or None, *values

    return _header(MEASUREMENT_COLUMNS, swept), found()


def leaderboard(boards: Sequence[Board]) -> Rows:
    """Each benchmark's first table, and then its sweeps. `rank` is the learner's, on every one of its rows."""
    has_frozen = any(line.frozen_bytes for board in boards for line in board.tables[0].lines)
    swept, is_against = _swept(boards), any(board.against for board in boards)

    def found() -> Iterator[tuple]:
        for board in boards:
            warnings = " ".join(board.tables[0].data_warnings)
            for line in board.tables[0].lines + board.tables[0].swept:
                entrant, network = line.entrant, line.network
                for column in board.columns:
                    cell, published = line.cells.get(column, Cell()), line.published(column)
                    yield (
                        *(board.benchmark, entrant.name, board.heading(column), line.tasks, len(line.seeds)),
                        *(cell.mean, cell.std, line.rank, line.separated_from_next, column.role, column.better),
                        *(line.train_seconds, line.engine, "; ".join(filter(None, [cell.reason, line.note]))),
                        *(entrant.row.chosen, line.state_bytes),
                        *((line.ran_on, network.parameters) if network else (None, None)),
                        *((published[0].mean, published[0].standard_error, published[1]) if published else [None] * 3),
                        *(line.model_bytes, line.example_bytes, column.unit, entrant.was_lent(column)),
                        warnings,
                        *[line.frozen_bytes] * has_frozen,
                        *(against(board, line, column).values() if is_against else ()),
                        *_values(entrant, swept),
                    )

    return _header([*LEADERBOARD_COLUMNS, *["frozen_bytes"] * has_frozen, *_AGAINST * is_against], swept), found()


def against(board: Board, line: Line, column: Column) -> dict[str, Any]:
    """A score's test under --against."""
    found = line.against.get(column)
    verdict = {"+": "better", "-": "worse", "~": "not significant", "": None}[mark(line, column)]
    values = board.against and board.against.name, found and found.mean, found and found.p, verdict
    return dict(zip(_AGAINST, values, strict=True))


def across(boards: Sequence[Board]) -> Rows:
    """A row for each method, and for each value its mean, deviation and rank."""
    found: list[dict[str, Any]] = []
    for each in (each for board in boards for each in acrosses(board)):
        board, given = each.board, given_across(each)
        for name, lines in each.lines.items():
            row = {"benchmark": board.benchmark, "learner": name, "metric": board.heading(each.column)}
            found.append(row | {"note": "; ".join(given[name].values())})
            for text in each.values:
                line = lines.get(text)
                cell = line.cells.get(each.column, Cell()) if line else Cell()
                values = {"": cell.mean, "std": cell.std, "rank": line and line.rank, "tasks": line and line.tasks}
                values |= {"state_bytes": line and line.state_bytes}
                values |= {"verdict": line and against(board, line, each.column)["verdict"]} if board.against else {}
                found[-1] |= {f"{each.parameter}={text} {key}".strip(): value for key, value in values.items()}
    header = list(dict.fromkeys(key for row in found for key in row))
    return header, (tuple(map(row.get, header)) for row in found)


def summary(boards: Sequence[Board]) -> Rows:
    return standing_rows(standings(boards)[0])


def standing_rows(standing: Standing) -> Rows:
    """After the fixed columns, one with the mean score on each benchmark, and then any doubts about their data."""
    scores = [{name: x.cells[p.column].mean for name, x in p.best.items()} for p in standing.parts]
    warnings = " ".join(f"{p.benchmark}: {warning}" for p in standing.parts for warning in p.table.data_warnings)
    tested = [part for part in standing.parts if part.board.against]
    found = (
        (
            *(p.name, p.rank, p.mean_rank, *(p.interval or (None, None)), p.groups),
            "; ".join(given_to(standing, p).values()),
            *(s.get(p.name) for s in scores),
            *(_verdict(part, p.name) for part in tested),
            *[warnings] * bool(warnings),
        )
        for p in standing.places
    )
    header = _header(SUMMARY_COLUMNS, [part.benchmark for part in standing.parts], "benchmark")
    return header + [f"{part.benchmark} verdict" for part in tested] + ["data_warnings"] * bool(warnings), found


def _verdict(part: Part, name: str) -> str | None:
    return against(part.board, part.best[name], part.column)["verdict"] if name in part.best else None


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (columns, *rows):
        writer.writerow([_as_text(value) if isinstance(value, str) else value for value in row])
    return text.getvalue()


def _swept(boards: Iterable[Board]) -> list[str]:
    sweeps = (entrant.row.sweep for board in boards for entrant in board.entrants)
    return list(dict.fromkeys(name for sweep in sweeps if sweep for name in sweep.values))


def _values(entrant: Entrant, swept: list[str]) -> list[Any]:
    values = map((entrant.row.sweep.values if entrant.row.sweep else {}).get, swept)
    return [json.dumps(value) if isinstance(value, list | dict) else value for value in values]


def _header(fixed: Sequence[str], added: Iterable[str], kind: str = "sweep") -> list[str]:
    return [*fixed, *(f"{kind}.{name}" if name in fixed else name for name in added)]


def _as_text(value: str) -> str:
    """A spreadsheet runs a cell that begins with one of these as a formula, unless an apostrophe comes first."""
    return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value
