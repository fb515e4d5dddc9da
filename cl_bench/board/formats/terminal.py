"""The leaderboard on a console."""

import shutil
from collections.abc import Iterable

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from cl_bench.board.formats.layout import Field, Layout, Need, rows_of
from cl_bench.board.formats.plain_table import encodable, print_table
from cl_bench.board.numbers import listed

_WIDTH_OF_A_LOG = 120
_WRAPPED = 24  # The least width of a column of text that is longer.


def print_layouts(tables: Iterable[Layout], console: Console, diagnostics: bool = False, wide: bool = False) -> None:
    """A table has the columns that fit, by their need. Those that were asked for go on below it."""
    width = (
        console.width
        if console.is_terminal
        else min(console.width, shutil.get_terminal_size((_WIDTH_OF_A_LOG, 0)).columns)
    )
    for layout in tables:
        kept = _fitting(layout.shown(diagnostics), width) if not wide else layout.shown(diagnostics)
        left_out = {
            "--wide": [f.heading for f in layout.shown(diagnostics) if f not in kept],
            "--diagnostics": [f.heading for f in layout.fields if f.need == Need.DIAGNOSTIC and not diagnostics],
        }
        notes = [
            *layout.all_notes,
            *(f"{flag} also shows {listed(names)}." for flag, names in left_out.items() if names),
        ]
        _say(console, width, [layout.title], "bold")
        _say(console, width, [layout.subtitle, layout.verdict])
        for fields in _panels(kept, width) if console.is_terminal or not wide else [kept]:
            header, is_text = [each.heading for each in fields], [each.is_text for each in fields]
            rows = encodable(rows_of(fields), console)
            print_table(console, header, rows, is_text, layout.apart, None if wide else width, _width(fields) > width)
        _say(console, width, notes, "dim")
        console.print()


def _say(console: Console, width: int, lines: list[str], style: str = "") -> None:
    for line in encodable([list(filter(None, lines))], console)[0]:
        console.print(Text(line, style=style), width=width if console.is_terminal else None)


def _width(fields: list[Field]) -> int:
    longest = ((max(map(cell_len, [f.heading, *(entry.text for entry in f.entries)])), f.is_text) for f in fields)
    return sum((min(letters, _WRAPPED) if is_text else letters) + 2 for letters, is_text in longest) - 2


def _fitting(fields: list[Field], width: int) -> list[Field]:
    kept = [each for each in fields if each.need in (Need.ALWAYS, Need.DIAGNOSTIC)]
    for each in sorted((f for f in fields if Need.ALWAYS < f.need < Need.DIAGNOSTIC), key=lambda f: f.need):
        if _width([*kept, each]) > width:
            break
        kept.append(each)
    return [each for each in fields if each in kept]


def _panels(fields: list[Field], width: int) -> list[list[Field]]:
    """Groups that fit, each led by the rows' names."""
    names = fields[: 1 + [each.heading for each in fields].index("learner")]
    groups = [names.copy()]
    for each in fields[len(names) :]:
        if len(groups[-1]) > len(names) and _width([*groups[-1], each]) > width:
            groups.append(names.copy())
        groups[-1].append(each)
    return groups
