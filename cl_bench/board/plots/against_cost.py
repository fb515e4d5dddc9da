"""A score against stored bytes and against training time, with the rows that no cheaper one beats."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from cl_bench.board.formats.curves import spread_in_words
from cl_bench.board.formats.figures import scale_values
from cl_bench.board.formats.styles import legend_of
from cl_bench.board.hardware import is_mixed
from cl_bench.board.plots.panel import Panel, label, look, scored_columns, with_legend
from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board, Line
from cl_bench.errors import InputError

_FRONT = "best for its cost"


def panels(boards: Sequence[Board]) -> list[Panel]:
    """`--column time` or `--column stored` gives that cost alone."""
    found = []
    for board in boards:
        table = board.tables[0]
        for column in scored_columns(board):
            lines = [line for line in table.lines if table.includes(line) and line.cells[column].scores]
            stored = {x: max(x.state_bytes, 1) / 1e6 for x in lines if x.state_bytes is not None}
            time = {x: max(x.train_seconds, 1e-4) for x in lines if x.train_seconds is not None}
            seconds = "training seconds" + " (on different hardware)" * is_mixed(time)
            megabytes = "stored megabytes" + " (inputs as float32)" * table.counts_floats
            for kind, name, costs in (("stored", megabytes, stored), ("time", seconds, time)):
                if costs and kind in board.shown:
                    names, key = legend_of(board, list(costs), column)
                    has_front = column.direction and any(line.rank for line in costs)
                    draw = functools.partial(_draw, board, column, name, costs)
                    found.append(with_legend(draw, board, [*names.values(), *[_FRONT] * bool(has_front)], key))
    if not found:
        raise InputError("none of these rows has both a score and a cost. The costs are the columns stored and time.")
    return found


def front(points: list[tuple[float, float]], better: str) -> list[tuple[float, float]]:
    """Of pairs of cost and score, those that nothing as cheap beats or equals."""
    sign, kept = 1 if better == "higher" else -1, list[tuple[float, float]]()
    for cost, score in sorted(points, key=lambda point: (point[0], -sign * point[1])):
        if not kept or sign * score > sign * kept[-1][1]:
            kept.append((cost, score))
    return kept


def _draw(board: Board, column: Column, name: str, costs: dict[Line, float], axes: Axes) -> list[Any]:
    cells = [line.cells[column] for line in costs]
    handles: list[Any] = []
    for (line, cost), cell in zip(costs.items(), cells, strict=True):
        style: dict[str, Any] = look(line.entrant) | {"linestyle": "none", "markersize": 4.5}
        handles.append(axes.errorbar(cost, cell.mean or 0, cell.std, **style))
    if column.direction and (ranked := [(cost, x.cells[column].mean or 0) for x, cost in costs.items() if x.rank]):
        best = front(ranked, column.direction)
        best.append((max(costs.values()), best[-1][1]))
        handles += axes.step(*zip(*best, strict=True), where="post", color="#555e69", linewidth=0.7, ls="--", zorder=0)
    axes.set(xscale="log", xlim=(min(costs.values()) / 2, max(costs.values()) * 2))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    if max(costs.values()) < 4 * min(costs.values()):  # There may be no power of ten in sight.
        axes.set_xticks(np.geomspace(*axes.get_xlim(), 5)[1:-1].round(2 - int(np.log10(min(costs.values())))))
    axes.xaxis.set_minor_formatter(NullFormatter())
    scale_values(axes, np.array([cell.mean for cell in cells]), column)
    label(axes, board, column, name, f"{board.tables[0].span(column)}, {spread_in_words(board.tables[0].seeds)}")
    return handles
