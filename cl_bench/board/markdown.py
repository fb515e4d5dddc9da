"""The leaderboard as Markdown."""

import re
from collections.abc import Iterable, Mapping

from cl_bench.board.layout import lay_out
from cl_bench.board.ranking import Board


def to_markdown(boards: Iterable[Board], figures: Mapping[str, Mapping[str, str]] | None = None) -> str:
    """`figures` gives, for each benchmark, the path of each metric's figure."""
    blocks = []
    for board in boards:
        for table in board.tables:
            layout = lay_out(board, table)
            rule = [":--" if is_text else "--:" for is_text in layout.is_text]
            rows = [map(_escaped, layout.header), rule, *(map(_escaped, row) for row in layout.rows)]
            blocks += [
                f"{'##' if table is board.tables[0] else '###'} {_escaped(layout.title)}",
                _escaped(layout.subtitle),
                "\n".join(f"| {' | '.join(row)} |" for row in rows),
                *map(_escaped, layout.notes),
            ]
        paths = (figures or {}).get(board.benchmark, {})
        blocks += [f"![{_escaped(metric)} against task]({path})" for metric, path in paths.items()]
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|#$]|~(?! |$))", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
