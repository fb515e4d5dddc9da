"""Rows of text on a console."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_DASHES = box.Box("    \n    \n -  \n    \n .  \n    \n    \n    \n", ascii=True)  # Rules, and no frame.
_UNLIMITED = 100_000


def encodable(rows: Iterable[Sequence[str]], console: Console) -> list[list[str]]:
    """With +- for ± where the console has only ASCII."""
    sign = "+-" if console.options.ascii_only else "±"
    return [[cell.replace("±", sign) for cell in row] for row in rows]


def print_table(
    console: Console,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    is_text: Sequence[bool] | None = None,
    apart: int = 0,
    width: int | None = None,
    folds_numbers: bool = True,
) -> None:
    """Text is folded to fit a terminal, or `width`. A rule goes above the row `apart`."""
    table = Table(box=_DASHES, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name, left in zip(header, is_text or [True] * len(header), strict=True):
        stays_whole = not (left or folds_numbers)
        table.add_column(Text(name), justify="left" if left else "right", overflow="fold", no_wrap=stays_whole)
    for number, row in enumerate(rows, start=1):
        table.add_row(*map(Text, row), end_section=number == apart)
    options = console.options.update_width(console.width if console.is_terminal else width or _UNLIMITED)
    for line in console.render_lines(table, options, pad=False):
        console.out("".join(segment.text for segment in line).rstrip())
