"""Which tables some boards are shown as."""

from collections.abc import Sequence

from cl_bench.board.across import acrosses
from cl_bench.board.formats.across_table import lay_out_across
from cl_bench.board.formats.layout import Layout
from cl_bench.board.formats.ranked_table import lay_out
from cl_bench.board.formats.summary import lay_out_standing
from cl_bench.board.standing import standings
from cl_bench.board.tables import Board


def layouts(boards: Sequence[Board], summary: bool = False) -> list[Layout]:
    """A benchmark's sweeps follow its own tables, or under --across take their place."""
    if summary:
        return [lay_out_standing(standing) for standing in standings(boards)]
    return [
        layout
        for board in boards
        for layout in (
            *(lay_out(board, t) for t in board.tables if not board.across),
            *map(lay_out_across, acrosses(board)),
        )
    ]


def overall(boards: Sequence[Board]) -> list[Layout]:
    """The standings, where they say more than one benchmark's table does."""
    found = [] if any(board.across for board in boards) else standings(boards)
    return [lay_out_standing(each) for each in found if len(each.parts) > 1 and each.ranked]
