"""How a row looks in a figure, and what its legend says of it."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cl_bench.board.formats.caveats import caveats_of
from cl_bench.board.formats.layout import mark
from cl_bench.board.given import LENT, given, letters
from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board, Line

MOST_IN_A_PANEL = 8
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#56B4E9", "#009E73", "#CC79A7", "#E69F00", "#D55E00", "#000000", "#888888")
_MARKERS = ("circle", "square", "triangle", "diamond", "inverted_triangle", "plus", "star", "x")
_DASHES = ((), (6, 3), (2, 2), (7, 2, 2, 2))


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    dash: tuple[int, ...]


def style_at(place: int) -> Style:
    """No two share a colour, and no two of the first 32 differ by colour alone."""
    group, index = divmod(place, len(_MARKERS))
    colours = _palette(2 ** place.bit_length())
    return Style(colours[place], _MARKERS[(index + group) % len(_MARKERS)], _DASHES[group % len(_DASHES)])


@functools.cache
def _palette(count: int) -> list[str]:
    """Each further colour is the one that lies furthest from those before it, and is dark enough to see on white."""
    grid = np.indices((18, 18, 18)).reshape(3, -1).T * 13
    grid = grid[grid @ [0.3, 0.59, 0.11] < 160]
    colours, nearest = list(_COLOURS), np.full(len(grid), np.inf)
    for place in range(count):
        if place == len(colours):
            colours.append(f"#{bytes(grid[nearest.argmax()].tolist()).hex().upper()}")
        nearest = np.minimum(nearest, np.square(grid - list(bytes.fromhex(colours[place][1:]))) @ [2, 4, 3])
    return colours


def in_panels(lines: Sequence[Line]) -> list[list[Line]]:
    """In groups small enough to plot together."""
    places = np.array_split(range(len(lines)), math.ceil(len(lines) / MOST_IN_A_PANEL))
    return [[lines[place] for place in group] for group in places]


def legend_of(board: Board, lines: Sequence[Line], column: Column) -> tuple[dict[Line, str], str]:
    """Each row's name with its marks, and the words that explain those, with the table's caveats."""
    table = board.tables[0]
    found = {
        line: {
            word: text
            for word, text in given(board, table, line).items()
            if word != LENT or line.entrant.was_lent(column)
        }
        for line in lines
    }
    marks = letters(found.values())
    names = {
        line: line.entrant.name + f" ({mark(line, column)})" * bool(mark(line, column)) + in_brackets(own, marks)
        for line, own in found.items()
    }
    return names, key_to(board, marks)


def in_brackets(words: dict[str, str], marks: dict[str, str]) -> str:
    return f" [{','.join(map(marks.__getitem__, words))}]" * bool(words)


def key_to(board: Board, marks: dict[str, str]) -> str:
    tests = f"Against {board.against.name}: (+) better, (-) worse, (~) not significant." if board.against else ""
    words = "; ".join(f"[{letter}] {word}" for word, letter in marks.items())
    return " ".join(filter(None, [words and f"{words}.", tests, *caveats_of(board.tables[0])]))
