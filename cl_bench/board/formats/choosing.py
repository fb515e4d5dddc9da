"""From a format's name to the text."""

import io
from collections.abc import Sequence

from rich.console import Console

from cl_bench.board.formats import html, json, latex, markdown, rows, terminal
from cl_bench.board.formats.layouts import layouts
from cl_bench.board.tables import Board
from cl_bench.errors import InputError, unknown

FORMATS = ("table", "md", "csv", "json", "latex", "html")


def formatted(
    boards: Sequence[Board], format: str, summary: bool = False, diagnostics: bool = False, wide: bool = False
) -> str:
    is_across = any(board.across for board in boards)
    match format:
        case "csv":
            return rows.to_csv(*(rows.summary if summary else rows.across if is_across else rows.leaderboard)(boards))
        case "json":
            return json.summary_to_json(boards) if summary else json.to_json(boards)
        case "html":
            return html.to_html(boards, opens_at_standing=summary)
        case "md":
            return markdown.layouts_to_markdown(layouts(boards, True)) if summary else markdown.to_markdown(boards)
        case "latex":
            return latex.layouts_to_latex(layouts(boards, summary), diagnostics, wide)
        case "table":  # As a text, it has no width to fit.
            console = Console(file=(text := io.StringIO()), width=10_000, force_terminal=False, force_jupyter=False)
            terminal.print_layouts(layouts(boards, summary), console, diagnostics, wide=True)
            return text.getvalue()
    raise InputError(unknown("format", format, FORMATS))
