"""Learning curves."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from cl_bench.board.formats.curves import Curve, curves, spread_in_words
from cl_bench.board.formats.figures import draw_curve, scale_values
from cl_bench.board.formats.styles import legend_of, style_at
from cl_bench.board.plots.panel import Panel, label, look, scored_columns, with_legend
from cl_bench.board.scoring import Column, Entrant
from cl_bench.board.tables import Board
from cl_bench.errors import InputError


def panels(boards: Sequence[Board]) -> list[Panel]:
    found = []
    for board in boards:
        for column in scored_columns(board):
            if own := curves(board, column):
                names, key = legend_of(board, [line for line in board.tables[0].lines if line.entrant in own], column)
                found.append(with_legend(functools.partial(_draw, board, column, own), board, [*names.values()], key))
    if not found:
        raise InputError("none of these rows has measured the metric, so there is no curve to draw")
    return found


def _draw(board: Board, column: Column, found: dict[Entrant, Curve], axes: Axes) -> list[Line2D]:
    lines = []
    for place, (entrant, curve) in enumerate(found.items()):
        lines.append(draw_curve(axes, curve, style_at(entrant.look), place / len(found)))
        lines[-1].set(**look(entrant))
    scale_values(axes, np.concatenate([curve.mean for curve in found.values()]), column)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    averaged = max(curve.averaged for curve in found.values())
    x = "task" + f" (means of up to {averaged} evaluations)" * (averaged > 1)
    label(axes, board, column, x, spread_in_words(board.tables[0].seeds))
    return lines
