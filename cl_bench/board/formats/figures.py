"""Each metric against task as a PNG: the mean over seeds, with a band of one standard deviation."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cl_bench.board.formats.curves import Curve, curves, is_logarithmic, spread_in_words, task_label
from cl_bench.board.formats.styles import Style, in_panels, legend_of, style_at
from cl_bench.board.numbers import ACCURACY
from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board

MARKERS = {
    **{"circle": "o", "square": "s", "triangle": "^", "diamond": "d"},
    **{"inverted_triangle": "v", "plus": "P", "star": "*", "x": "x"},
}
_MARKERS_ON_A_LINE = 8
_MOST_PANELS = 4
_LEAST_SHARE = 1e-7


def draw(board: Board, column: Column, software: str) -> bytes:
    """A long table is split, by rank, over panels that share their axes."""
    found = curves(board, column)
    panels = in_panels([line for line in board.tables[0].lines if line.entrant in found])
    cut = f"; first {_MOST_PANELS} of {len(panels)} panels" if len(panels) > _MOST_PANELS else ""
    panels = panels[:_MOST_PANELS]
    across, down = min(len(panels), 2), math.ceil(len(panels) / 2)
    figure = Figure(figsize=(8, 4.2) if across == 1 else (10.5, 0.6 + 3.7 * down), dpi=110, layout="constrained")
    grid = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).flatten()
    names, key = legend_of(board, [line for group in panels for line in group], column)
    for axes, group in zip(grid, panels, strict=False):
        handles = [
            draw_curve(axes, found[x.entrant], style_at(x.entrant.look), i / len(group)) for i, x in enumerate(group)
        ]
        # The leading space keeps matplotlib from hiding a name that begins with an underscore.
        labels = [f" {f'{line.rank}. ' * bool(line.rank)}{plain(names[line], 44)}" for line in group]
        beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "ncols": 2}
        axes.legend(handles, labels, frameon=False, fontsize=9, handlelength=3, **(beside if across == 1 else below))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelbottom=True)
    for axes in grid[len(panels) :]:
        axes.set_visible(False)

    plotted = [found[line.entrant] for line in names]
    scale_values(grid[0], np.concatenate([each.mean for each in plotted]), column)
    grid[0].xaxis.set_major_locator(MaxNLocator(nbins=8, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    for axes in grid[::across]:
        axes.set_ylabel(plain(board.heading(column) + f" ({column.unit})" * (column.unit not in ("", ACCURACY))))
    for axes in grid[max(0, len(panels) - across) : len(panels)]:
        axes.set_xlabel(task_label(plotted))
    figure.supxlabel(plain(textwrap.fill(key, 120), 1000), x=0.01, ha="left", fontsize=8)
    title = f"{board.benchmark}: {board.heading(column)} ({spread_in_words(board.tables[0].seeds)}{cut})"
    figure.suptitle(plain(title), x=0.01, ha="left", fontsize=11)
    return _png(figure, software)


def draw_curve(axes: Axes, found: Curve, style: Style, offset: float) -> Line2D:
    """`offset`, from 0 to 1, staggers the markers of lines that run together."""
    step = 1 if len(found.tasks) < 20 else len(found.tasks) // _MARKERS_ON_A_LINE
    (line,) = axes.plot(found.tasks, found.mean, color=style.colour, linewidth=1.3)
    line.set(marker=MARKERS[style.marker], markersize=5, markevery=(int(offset * step), step))
    if found.std is not None:
        low, high = found.mean - found.std, found.mean + found.std
        axes.fill_between(found.tasks, low, high, color=style.colour, alpha=0.15, linewidth=0)
    return line


def scale_values(axes: Axes, means: np.ndarray, column: Column) -> None:
    if column.unit == ACCURACY:
        axes.yaxis.set_major_formatter(PercentFormatter(1.0))
    elif is_logarithmic(means, column):
        least = 10 ** math.floor(math.log10(max(means[means > 0].min(), means.max() * _LEAST_SHARE)))
        if means.min() < least:  # The axis turns linear below that, so that zero has a place.
            axes.set_yscale("symlog", linthresh=least, linscale=0.5)
        else:
            axes.set_yscale("log")
        axes.set_ylim(-least / 3 if means.min() < least else means.min() / 2, means.max() * 2)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_locator(NullLocator())
    elif means.min() >= 0:
        axes.set_ylim(bottom=max(0.0, axes.get_ylim()[0]))


def _png(figure: Figure, software: str) -> bytes:
    """With a palette, which takes a third of the room."""
    canvas, png, info = FigureCanvasAgg(figure), io.BytesIO(), PngInfo()
    with warnings.catch_warnings(action="ignore"):  # A name may have letters that the font lacks.
        canvas.draw()
    info.add_text("Software", software)
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize(method=Image.Quantize.FASTOCTREE).save(png, "png", pnginfo=info)
    return png.getvalue()


def plain(text: str, longest: int = 90, typeset: Collection[str] = ()) -> str:
    """Its middle is cut to fit. No dollar sign is left to start mathematics, but those of the labels in `typeset`."""
    maths = [re.escape(part) for part in typeset if re.fullmatch(r"\$[^$]+\$", part) and part in text]
    if not maths and len(text) > longest:
        text = f"{text[: longest - 13]}…{text[-12:]}" if longest > 20 else f"{text[: longest - 1]}…"
    parts = re.split(f"({'|'.join(maths)})", text) if maths else [text]
    return "".join(part if index % 2 else part.replace("$", r"\$") for index, part in enumerate(parts))
