"""What the page's script draws for one benchmark."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from cl_bench.board.formats.caveats import caveats_of
from cl_bench.board.formats.curves import Curve, curves, is_logarithmic, spread_in_words
from cl_bench.board.formats.layout import cell_text, mark, marks_explained
from cl_bench.board.formats.meanings import meaning_of
from cl_bench.board.formats.styles import MOST_IN_A_PANEL, style_at
from cl_bench.board.given import in_brief
from cl_bench.board.hardware import is_mixed
from cl_bench.board.matrices import Rows, matrices
from cl_bench.board.numbers import ACCURACY, duration, points, size
from cl_bench.board.scoring import Cell, Column
from cl_bench.board.tables import ALL_AS_FLOATS, Board, Line
from cl_bench.files import file_name

_LEAST_SECONDS = 1e-4  # What records resolve. Zero has no place on a logarithmic axis.
_MOST_TASKS_IN_A_MATRIX = 20


def plotted(board: Board) -> dict[str, Any]:
    """Rows are in the order of the first table."""
    table, forgetting = board.tables[0], matrices(board)
    rows = [
        {"name": line.entrant.name, "key": file_name(line.entrant.name), "rank": line.rank, "costs": _costs(line)}
        | {"given": in_brief(board, table, line)}
        | asdict(style_at(line.entrant.look))
        for line in table.lines
    ]
    axes: dict[tuple[float, ...], int] = {}  # Most curves are over the same tasks, so each list is given once.
    metrics = []
    for column in board.columns:
        found, own = curves(board, column, exact=True), forgetting.get(column, {})
        cells = [line.cells[column] if table.includes(line) else Cell() for line in table.lines]
        metrics.append(
            {
                "name": board.heading(column),
                "key": file_name(board.heading(column)),
                "title": board.heading(column) + f" ({column.unit})" * (column.unit not in ("", ACCURACY)),
                "meaning": meaning_of(board, column),
                "span": table.span(column),
                "names": [_name(board, line, column) for line in table.lines],
                "percent": column.unit == ACCURACY,
                "curves": [_curve(found[x.entrant], column, axes) if x.entrant in found else None for x in table.lines],
                "curvesLog": is_logarithmic([value for each in found.values() for value in each.mean.tolist()], column),
                "scores": [_score(cell, column) for cell in cells],
                "scoresLog": is_logarithmic([cell.mean for cell in cells if cell.mean is not None], column),
                "matrices": [_matrix(own[line], column) if line in own else None for line in table.lines],
            }
        )
    timed = (line for line in table.lines if line.train_seconds is not None)
    caveats = {
        "all": " ".join([*caveats_of(table), *marks_explained(board)]),
        "time": "Times come from different hardware." * is_mixed(timed),
        "bytes": ALL_AS_FLOATS * table.counts_floats,
    }
    said = {"spread": spread_in_words(table.seeds), "caveats": caveats, "mostCurves": MOST_IN_A_PANEL}
    return said | {"rows": rows, "tasks": list(axes), "metrics": metrics}


def _name(board: Board, line: Line, column: Column) -> str:
    remarks = "lent" * (board.tables[0].is_unlike(column) and line.entrant.was_lent(column)), mark(line, column)
    return " ".join([line.entrant.name, *(f"({remark})" for remark in remarks if remark)])


def _costs(line: Line) -> dict[str, Any]:
    """In seconds and megabytes."""
    costs = {}
    if line.train_seconds is not None:
        text = f"{duration(line.train_seconds)} ({line.engine})"
        costs["time"] = {"value": max(round(line.train_seconds, 4), _LEAST_SECONDS), "text": text}
    if line.state_bytes is not None:
        costs["bytes"] = {"value": max(line.state_bytes, 1) / 1e6, "text": size(line.state_bytes)}
    return costs


def _curve(found: Curve, column: Column, axes: dict[tuple[float, ...], int]) -> dict[str, Any]:
    return {
        "tasks": axes.setdefault(tuple(found.tasks.astype(int).tolist()), len(axes)),
        "mean": _rounded(found.mean, 4, column),
        "std": None if found.std is None else _rounded(found.std, 3, column),
    }


def _score(cell: Cell, column: Column) -> dict[str, Any] | None:
    if cell.mean is None:
        return None
    mean, std = _rounded([cell.mean, cell.std or 0], 4, column)
    return {"mean": mean, "std": std, "text": cell_text(cell, column)}


def _matrix(rows: Rows, column: Column) -> dict[str, Any]:
    """Of a long stream, evenly spaced tasks up to the last."""
    tasks = sorted(rows)[:: -math.ceil(len(rows) / _MOST_TASKS_IN_A_MATRIX)][::-1]
    values = [_rounded(rows[t][np.array(tasks[: place + 1]) - 1], 4, column) for place, t in enumerate(tasks)]
    return {"tasks": tasks, "values": [[None if math.isnan(value) else value for value in row] for row in values]}


def _rounded(values: Iterable[float], digits: int, column: Column) -> list[float]:
    """The page rounds an accuracy again, so one keeps all its digits where fewer would show as another."""
    pairs = ((float(value), float(f"{value:.{digits}g}")) for value in values)
    return [
        exact if column.unit == ACCURACY and math.isfinite(exact) and points(exact) != points(short) else short
        for exact, short in pairs
    ]
