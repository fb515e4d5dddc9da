"""A score against a parameter."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cl_bench.board.across import Across, acrosses
from cl_bench.board.formats.across_table import given_across
from cl_bench.board.formats.curves import spread_in_words
from cl_bench.board.formats.figures import plain, scale_values
from cl_bench.board.formats.layout import mark
from cl_bench.board.formats.styles import in_brackets, key_to
from cl_bench.board.given import letters
from cl_bench.board.plots.panel import Panel, label, look, with_legend
from cl_bench.board.tables import Board, Line
from cl_bench.errors import InputError


def panels(boards: Sequence[Board]) -> list[Panel]:
    """The lines of the table of --across. Without it, a sweep's first parameter is on the axis."""
    found = []
    for across in (each for board in boards for each in acrosses(board)):
        whole, given = across.board.tables[0], given_across(across)
        scored = {
            name: {text: x for text, x in own.items() if whole.includes(x) and x.cells[across.column].scores}
            for name, own in across.lines.items()
        }
        if lines := {name: own for name, own in scored.items() if own}:
            marks = letters(given[name] for name in lines)
            names = [name + in_brackets(given[name], marks) for name in lines]
            draw = functools.partial(_draw, across, list(lines.values()))
            found.append(with_legend(draw, across.board, names, key_to(across.board, marks)))
    if not found:
        raise InputError("none of these rows is part of a sweep. Give a benchmark 'sweep', or run with --sweep.")
    return found


def _draw(across: Across, lines: list[dict[str, Line]], axes: Axes) -> list[Any]:
    board, column, values = across.board, across.column, across.values
    are_numbers = all(type(value) in (int, float) for value in values.values())
    places = values if are_numbers else {text: place for place, text in enumerate(values)}
    handles = []
    for own in lines:
        points = [(places[text], own[text]) for text in values if text in own]
        x, means, stds = np.array([(at, line.cells[column].mean, line.cells[column].std or 0) for at, line in points]).T
        style: dict[str, Any] = look(next(iter(own.values())).entrant) | ({} if are_numbers else {"linestyle": "none"})
        handles.append(axes.errorbar(x, means, stds, capsize=2, elinewidth=0.7, **style))
        for (at, line), mean in zip(points, means, strict=True):
            if text := mark(line, column):
                axes.annotate(f"({text})", (at, mean), (3, 2), textcoords="offset points", size=6, color=style["color"])
    if are_numbers and 0 < 10 * min(places.values()) <= max(places.values()):
        axes.set_xscale("log")
    if len(places) <= 8 or not are_numbers:
        axes.set_xticks(list(places.values()), [plain(text, 14) for text in places])
        axes.set_xticks([], minor=True)
    scale_values(axes, np.array([line.cells[column].mean for own in lines for line in own.values()]), column)
    label(
        axes,
        board,
        column,
        across.parameter,
        f"{board.tables[0].span(column)}, {spread_in_words(board.tables[0].seeds)}",
    )
    return handles
