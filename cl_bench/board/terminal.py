"""The leaderboard on a console."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from cl_bench.board.layout import lay_out
from cl_bench.board.plain_table import column_widths, print_table
from cl_bench.board.ranking import Board


def print_boards(boards: Iterable[Board], console: Console) -> None:
    plus_minus = "+-" if console.options.ascii_only else "±"
    for board in boards:
        for table in board.tables:
            layout = lay_out(board, table, plus_minus)
            console.print(Text(layout.title, style="bold"))
            console.print(Text(layout.subtitle))
            for columns in _panels(layout.header, layout.rows, console.width):
                rows = [[row[index] for index in columns] for row in layout.rows]
                header, is_text = [layout.header[i] for i in columns], [layout.is_text[i] for i in columns]
                print_table(console, header, rows, is_text)
            for note in layout.notes:
                console.print(Text(note, style="dim"))
            console.print()


def _panels(header: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> list[list[int]]:
    """Columns in groups that fit the console, each led by the rank and the learner. A long note may wrap."""
    widths = [min(found, 30) + 2 for found in column_widths(header, rows)]
    panels = [[0, 1]]
    for index in range(2, len(header)):
        if len(panels[-1]) > 2 and sum(widths[i] for i in (*panels[-1], index)) > width:
            panels.append([0, 1])
        panels[-1].append(index)
    return panels
