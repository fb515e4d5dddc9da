"""The leaderboard as Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence

from cl_bench.board.formats.layout import Entry, Layout
from cl_bench.board.formats.layouts import layouts, overall
from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board

Figures = Mapping[str, Mapping[Column, str]]  # For each benchmark, the path of each metric's figure.


def to_markdown(boards: Sequence[Board], figures: Figures | None = None) -> str:
    """With `figures`, it is a whole page, which begins with the overall standing."""
    blocks = [block for layout in overall(boards) for block in layout_blocks(layout)] if figures else []
    for board in boards:
        blocks += [block for place, layout in enumerate(layouts([board])) for block in layout_blocks(layout, place > 0)]
        for column, path in (figures or {}).get(board.benchmark, {}).items():
            blocks.append(f"![{escaped(column.name)} against task]({path})")
    return "\n\n".join(blocks) + "\n"


def layouts_to_markdown(tables: Iterable[Layout]) -> str:
    return "\n\n".join(block for layout in tables for block in layout_blocks(layout)) + "\n"


def layout_blocks(layout: Layout, is_further: bool = False) -> list[str]:
    def text(entry: Entry) -> str:
        return f"**{escaped(entry.text)}**" if entry.is_best else escaped(entry.text)

    rows = zip(*(map(text, each.entries) for each in layout.fields), strict=True)
    table = _table([escaped(each.heading) for each in layout.fields], rows, [each.is_text for each in layout.fields])
    opening = map(escaped, filter(None, [layout.subtitle, layout.verdict]))
    return [f"{'#' * (2 + is_further)} {escaped(layout.title)}", *opening, table, *map(escaped, layout.all_notes)]


def pipe_table(header: Sequence[str], rows: Iterable[Sequence[str]], is_text: Sequence[bool]) -> str:
    return _table(map(escaped, header), (map(escaped, row) for row in rows), is_text)


def _table(header: Iterable[str], rows: Iterable[Iterable[str]], is_text: Sequence[bool]) -> str:
    rule = [":--" if left else "--:" for left in is_text]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))


def escaped(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|#$]|~(?! |$))", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
