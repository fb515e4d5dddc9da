"""The overall standing: each learner's mean rank, and the groups that cannot be told apart."""

import functools
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cl_bench.board.formats.figures import plain
from cl_bench.board.formats.styles import in_brackets
from cl_bench.board.formats.summary import given_to, standing_caveats
from cl_bench.board.formats.verdicts import standing_verdict
from cl_bench.board.given import letters
from cl_bench.board.plots.panel import LINE_HEIGHT, Panel, wrapped
from cl_bench.board.standing import Standing, standings
from cl_bench.board.tables import Board
from cl_bench.errors import InputError


def panels(boards: Sequence[Board]) -> list[Panel]:
    if not (found := [standing for standing in standings(boards) if standing.ranked]):
        raise InputError("none of these rows is ranked.")
    return list(map(_panel, found))


def _panel(standing: Standing) -> Panel:
    typeset = {text for part in standing.parts for text in part.board.typeset}
    given = {place.name: given_to(standing, place) for place in standing.ranked}
    marks = letters(given.values())
    names = [plain(name + in_brackets(own, marks), 30, typeset) for name, own in given.items()]
    said = [
        f"{standing.scope.capitalize()}." * bool(standing.scope),
        standing_verdict(standing),
        "Bars are 95% intervals." * bool(standing.ranked[0].interval),
        "Rows that share no grey bar are told apart.",
        *standing_caveats(standing),
        *(f"[{letter}] {word}." for word, letter in marks.items()),
    ]
    words = "\n".join(wrapped(text, 62, typeset) for text in said if text)
    height = 0.7 + 0.15 * len(names) + LINE_HEIGHT * len(words.splitlines())
    return Panel(functools.partial(_draw, standing, names, words), height)


def _draw(standing: Standing, names: list[str], words: str, axes: Axes) -> None:
    places = standing.ranked
    for row, place in enumerate(places):
        axes.plot(place.interval or (), [row, row] if place.interval else (), color="#0072B2", linewidth=1)
        axes.plot(place.mean_rank or 0, row, "o", color="#0072B2", markersize=3.5)
    groups = dict.fromkeys(letter for place in places for letter in place.groups.split())
    for index, letter in enumerate(groups):
        rows = [row for row, place in enumerate(places) if letter in place.groups.split()]
        x = len(places) * (1.06 + 0.03 * index)
        axes.plot([x, x], [rows[0] - 0.25, rows[-1] + 0.25], color="#555e69", linewidth=1.5, solid_capstyle="butt")
    axes.set_yticks(range(len(places)), names)
    ticks = MaxNLocator(nbins=5, integer=True).tick_values(1, len(places))
    axes.set_xticks([1, *(tick for tick in ticks if 1 < tick <= len(places))])
    axes.set(ylim=(len(places) - 0.4, -0.6), xlabel="mean rank (lower is better)")
    axes.grid(alpha=0.25, linewidth=0.5)
    axes.figure.supxlabel(words, size=6, x=0.02, ha="left")
