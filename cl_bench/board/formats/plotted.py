"""What the page's script draws for one benchmark."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from cl_bench.board.formats.curves import Curve, curves, is_logarithmic, spread_in_words, styled_groups
from cl_bench.board.formats.meanings import meaning_of
from cl_bench.board.numbers import ACCURACY, duration, size, with_spread
from cl_bench.board.ranking import AS_FLOATS, Board, Line
from cl_bench.board.scoring import Cell, Column
from cl_bench.files import file_name

_LEAST_SECONDS = 1e-4  # What records resolve. Zero has no place on a logarithmic axis.


def plotted(board: Board) -> dict[str, Any]:
    """Rows are in the order of the first table."""
    table, groups = board.tables[0], styled_groups(board)
    styles = {entrant: style for group in groups for entrant, style in group.items()}
    rows = [
        {"name": line.entrant.name, "rank": line.rank, "on": line.entrant in groups[0], "costs": _costs(line)}
        | {"key": file_name(line.entrant.name)}
        | asdict(styles[line.entrant])
        for line in table.lines
    ]
    axes: dict[tuple[float, ...], int] = {}  # Most curves are over the same tasks, so each list is given once.
    metrics = []
    for column in board.columns:
        found = curves(board, column, exact=True)
        cells = [line.cells[column] if table.includes(line) else Cell() for line in table.lines]
        metrics.append(
            {
                "name": board.heading(column),
                "title": board.heading(column) + f" ({column.unit})" * bool(column.unit),
                "meaning": meaning_of(board, column),
                "names": [board.line_name(line.entrant, column) for line in table.lines],
                "percent": column.unit == ACCURACY,
                "curves": [_curve(found[x.entrant], axes) if x.entrant in found else None for x in table.lines],
                "curvesLog": is_logarithmic([value for each in found.values() for value in each.mean.tolist()], column),
                "scores": [_score(cell, column) for cell in cells],
                "scoresLog": is_logarithmic([cell.mean for cell in cells if cell.mean is not None], column),
            }
        )
    spread = spread_in_words(table.seeds)
    return {"horizon": table.horizon, "spread": spread, "rows": rows, "tasks": list(axes), "metrics": metrics}


def _costs(line: Line) -> dict[str, Any]:
    """In seconds and megabytes."""
    costs = {}
    if line.train_seconds is not None:
        text = f"{duration(line.train_seconds)} ({line.engine})"
        costs["time"] = {"value": max(round(line.train_seconds, 4), _LEAST_SECONDS), "text": text}
    if line.state_bytes is not None:
        text = size(line.state_bytes) + f" ({AS_FLOATS})" * (AS_FLOATS in line.entrant.notes)
        costs["bytes"] = {"value": max(line.state_bytes, 1) / 1e6, "text": text}
    return costs


def _curve(found: Curve, axes: dict[tuple[float, ...], int]) -> dict[str, Any]:
    return {
        "tasks": axes.setdefault(tuple(found.tasks.astype(int).tolist()), len(axes)),
        "mean": _rounded(found.mean, 4),
        "std": None if found.std is None else _rounded(found.std, 3),
    }


def _score(cell: Cell, column: Column) -> dict[str, Any] | None:
    if cell.mean is None:
        return None
    mean, std = _rounded([cell.mean, cell.std or 0], 4)
    return {"mean": mean, "std": std, "text": with_spread(cell.mean, cell.std, column.unit)}


def _rounded(values: Iterable[float], digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
