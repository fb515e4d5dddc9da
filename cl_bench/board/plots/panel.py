"""What the kinds of figure share."""

import math
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes

from cl_bench.board.formats.figures import MARKERS, plain
from cl_bench.board.formats.styles import style_at
from cl_bench.board.scoring import Column, Entrant
from cl_bench.board.tables import Board

AXES_HEIGHT, LINE_HEIGHT = 2.2, 0.135  # Inches.
_LETTERS_IN_TWO_COLUMNS, _LETTERS_IN_A_KEY = 46, 62


@dataclass(frozen=True)
class Panel:
    draw: Callable[[Axes], None]
    height: float


def with_legend(draw: Callable[[Axes], Sequence[Any]], board: Board, names: Sequence[str], key: str) -> Panel:
    """`draw` gives what each name stands for. The key explains their marks."""
    half = math.ceil(len(names) / 2)
    letters = sum(max(map(len, column), default=0) for column in (names[:half], names[half:]))
    columns, key = 2 if letters <= _LETTERS_IN_TWO_COLUMNS else 1, wrapped(key, _LETTERS_IN_A_KEY, board.typeset)

    def whole(axes: Axes) -> None:
        # The leading space keeps matplotlib from hiding a name that begins with an underscore.
        labels = [f" {plain(name, 44, board.typeset)}" for name in names]
        spacing = {"columnspacing": 0.8, "handletextpad": 0.2, "labelspacing": 0.3, "borderpad": 0}
        style: dict[str, Any] = {"loc": "outside lower center", "frameon": False, "title_fontsize": 6, **spacing}
        axes.figure.legend(draw(axes), labels, ncols=columns, title=key, **style)

    return Panel(whole, AXES_HEIGHT + LINE_HEIGHT * (math.ceil(len(names) / columns) + len(key.splitlines())))


def scored_columns(board: Board) -> list[Column]:
    """The metrics that were asked for, or else the one that is ranked."""
    return board.columns if board.chosen else [board.ranked_on or board.columns[0]]


def look(entrant: Entrant) -> dict[str, Any]:
    style = style_at(entrant.look)
    dashes = (0, style.dash) if style.dash else "-"
    return {
        "color": style.colour,
        "marker": MARKERS[style.marker],
        "markersize": 3.5,
        "linestyle": dashes,
        "linewidth": 1,
    }


def label(axes: Axes, board: Board, column: Column, x: str, spread: str) -> None:
    unit = f" ({column.unit})" if column.unit not in ("", "accuracy") else ""
    axes.set(xlabel=plain(x), ylabel=wrapped(board.heading(column) + unit, 28, board.typeset))
    axes.set_title(wrapped(f"{board.benchmark}, {spread}", 42, board.typeset))
    axes.grid(alpha=0.25, linewidth=0.5)


def wrapped(text: str, width: int, typeset: Collection[str]) -> str:
    """Mathematics cannot be broken across lines."""
    return plain(text if any(part in text for part in typeset) else textwrap.fill(text, width), 1000, typeset)
