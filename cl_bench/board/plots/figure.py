"""A figure of one kind, with a panel for each benchmark, and its file."""

import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from cl_bench.board.plots import against_cost, against_task, matrix, ranks, sweep
from cl_bench.board.tables import Board
from cl_bench.errors import InputError, unknown

COLUMN_WIDTH = 3.25  # Inches: one of a two-column paper's.
KINDS = {
    "curves": against_task.panels,
    "matrix": matrix.panels,
    "sweep": sweep.panels,
    "cost": against_cost.panels,
    "ranks": ranks.panels,
}
_MOST_PANELS = 24
# Text stays text, in fonts that publishers accept, and the same records give the same bytes.
_STYLE: Any = {"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7, "xtick.labelsize": 7, "ytick.labelsize": 7}
_STYLE |= {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "cl-bench", "axes.linewidth": 0.6}
_STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "axes.titlelocation": "left", "text.usetex": False}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


class ShownFigure(Figure):
    """matplotlib makes ticks and chooses fonts only as it draws, so the style must hold then too."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # A name may have letters that the font lacks.
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows it without pyplot."""
        return figure_bytes(self, Path("figure.png"), dpi=150)


def make_figure(boards: Sequence[Board], kind: str | None, width: float | None = None) -> Figure:
    """As many panels go side by side as have room."""
    kind = kind or ("sweep" if any(board.across for board in boards) else "curves")
    if kind != "sweep" and any(board.across for board in boards):
        raise InputError(f"--across draws --kind sweep, and not {kind}")
    for maths in sorted({text for board in boards for text in board.typeset if text.startswith("$")}):
        try:
            MathTextParser("path").parse(maths)
        except ValueError as error:
            raise InputError(f"--label: a figure cannot typeset {maths}: {str(error).splitlines()[-1]}") from None
    if kind not in KINDS:
        raise InputError(f"--kind: {unknown('kind', kind, KINDS)}")
    if width is not None and not (isinstance(width, int | float) and 2 <= width <= 30):
        raise InputError(f"--width must be from 2 to 30 inches, not {width!r}")
    panels = KINDS[kind](boards)
    if len(panels) > _MOST_PANELS:
        raise InputError(f"that would be {len(panels)} panels. Choose fewer with --benchmark and --learner.")
    # Many panels make a grid, since one column of them would fit no page.
    width = width or COLUMN_WIDTH * math.isqrt(len(panels))
    across = max(1, min(len(panels), int(width / 2.7)))
    heights = [max(p.height for p in panels[start : start + across]) for start in range(0, len(panels), across)]
    with matplotlib.rc_context(_STYLE):
        figure = ShownFigure(figsize=(width, sum(heights)), layout="constrained")
        cells = figure.subfigures(math.ceil(len(panels) / across), across, squeeze=False, height_ratios=heights)
        for panel, cell in zip(panels, cells.flat, strict=False):
            panel.draw(cell.add_subplot())
    return figure


def figure_bytes(figure: Figure, path: Path, dpi: int = 300) -> bytes:
    if (ending := path.suffix.lower().removeprefix(".")) not in _UNDATED:
        raise InputError(f"--output must end in .pdf, .svg or .png, and is {path}")
    file = io.BytesIO()
    figure.savefig(file, format=ending, dpi=dpi, metadata=_UNDATED[ending])
    return file.getvalue()
