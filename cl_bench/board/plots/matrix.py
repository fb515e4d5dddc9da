"""The score on each task after each task, as a heat map."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cl_bench.board.formats.styles import legend_of
from cl_bench.board.matrices import Rows, matrices
from cl_bench.board.numbers import ACCURACY, listed_seeds
from cl_bench.board.plots.panel import LINE_HEIGHT, Panel, wrapped
from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board, Line
from cl_bench.errors import InputError

_MOST_TASKS_WITH_NUMBERS = 10


def panels(boards: Sequence[Board]) -> list[Panel]:
    found = []
    for board in boards:
        for column, own in matrices(board).items():
            every = np.concatenate([row for rows in own.values() for row in rows.values()])
            limits = (0, 1) if column.unit == ACCURACY else (np.nanmin(every), np.nanmax(every))  # One for all rows.
            for line, rows in own.items():
                found.append(Panel(functools.partial(_draw, board, column, line, rows, limits), 2.7 + LINE_HEIGHT))
    if not found:
        raise InputError("no metric here gives a value for each task so far. clbench list has some.")
    return found


def _draw(board: Board, column: Column, line: Line, rows: Rows, limits: tuple[float, float], axes: Axes) -> None:
    """A row is drawn from the one before it, so that tasks without one leave no stripes."""
    values, is_accuracy = np.array(list(rows.values())), column.unit == ACCURACY
    first, second = [*rows, min(rows) + 1][:2]
    across, down = np.arange(line.tasks + 1) + 0.5, np.array([max(0, 2 * first - second), *rows]) + 0.5
    mesh = axes.pcolormesh(across, down, values, vmin=limits[0], vmax=limits[1], rasterized=line.tasks > 50)
    bar = axes.figure.colorbar(mesh, ax=axes, format=PercentFormatter(1.0, 0) if is_accuracy else None)
    bar.set_label(wrapped(column.unit if column.unit and not is_accuracy else board.heading(column), 40, board.typeset))
    axes.set(xlabel="task scored", ylabel="after learning task", ylim=across[[-1, 0]])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(nbins=10, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    if is_accuracy and line.tasks <= _MOST_TASKS_WITH_NUMBERS:
        for learned, scored in zip(*np.nonzero(np.isfinite(values)), strict=True):
            value = values[learned, scored]
            colour = "white" if value < 0.6 else "black"
            axes.text(
                scored + 1,
                down[learned + 1] - 0.5,
                f"{100 * value:.0f}",
                ha="center",
                va="center",
                size=7,
                color=colour,
            )
    names, key = legend_of(board, [line], column)
    axes.set_title(wrapped(f"{board.benchmark}: {names[line]}, {listed_seeds(line.seeds)}", 42, board.typeset))
    axes.figure.supxlabel(wrapped(key, 62, board.typeset), size=6)
