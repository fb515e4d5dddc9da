"""The leaderboard's files."""

from collections.abc import Sequence
from pathlib import Path

from cl_bench.board.markdown import to_markdown
from cl_bench.board.ranking import Board
from cl_bench.board.rows import LEADERBOARD_COLUMNS, leaderboard_rows, to_csv
from cl_bench.files import file_name, write_atomically

_FIGURES = "figures"
_SOFTWARE = "cl-bench leaderboard"  # Written into each figure, so that only ours are ever deleted.


def save_boards(boards: Sequence[Board], folder: Path) -> None:
    """Writes leaderboard.csv, leaderboard.md and a figure for each benchmark and metric."""
    from cl_bench.board.figures import draw

    write_atomically(folder / "leaderboard.csv", to_csv(LEADERBOARD_COLUMNS, leaderboard_rows(boards)).encode())
    figures: dict[str, dict[str, str]] = {}
    for board in boards:
        for column in board.columns:
            if not column.key and (png := draw(board, column, _SOFTWARE)):
                path = f"{_FIGURES}/{file_name(board.benchmark)}.{file_name(column.name)}.png"
                write_atomically(folder / path, png, durable=False)
                figures.setdefault(board.benchmark, {})[column.name] = path
    write_atomically(folder / "leaderboard.md", to_markdown(boards, figures).encode())

    current = {folder / path for paths in figures.values() for path in paths.values()}
    for stale in set((folder / _FIGURES).glob("*.png")) - current:
        if _SOFTWARE.encode() in stale.read_bytes()[:200]:
            stale.unlink()
