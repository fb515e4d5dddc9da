"""The leaderboard's files."""

from collections.abc import Sequence
from pathlib import Path

from cl_bench.board.formats.curves import curves
from cl_bench.board.formats.html import to_html
from cl_bench.board.formats.markdown import Figures, to_markdown
from cl_bench.board.formats.rows import leaderboard, to_csv
from cl_bench.board.tables import Board
from cl_bench.files import file_name, write_atomically

_FIGURES = "figures"
_SOFTWARE = "cl-bench leaderboard"  # Written into each figure, so that only ours are ever deleted.


def save_boards(boards: Sequence[Board], folder: Path) -> None:
    """Writes leaderboard.csv, leaderboard.md, leaderboard.html and a figure for each benchmark and metric."""
    for name, text in table_files(boards).items():
        write_atomically(folder / name, text.encode())
    write_atomically(folder / "leaderboard.html", to_html(boards).encode(), durable=False)
    save_figures(boards, folder)


def table_files(boards: Sequence[Board], every_metric: bool = True) -> dict[str, str]:
    return {
        "leaderboard.csv": to_csv(*leaderboard(boards)),
        "leaderboard.md": to_markdown(boards, figure_paths(boards, every_metric)),
    }


def figure_paths(boards: Sequence[Board], every_metric: bool = True) -> Figures:
    """A figure for each metric's own value, or for the first's, where something was measured."""
    return {
        board.benchmark: {
            column: f"{_FIGURES}/{file_name(board.benchmark)}.{file_name(column.name)}.png"
            for column in board.columns[: None if every_metric else 1]
            if not column.key and curves(board, column)
        }
        for board in boards
    }


def save_figures(boards: Sequence[Board], folder: Path, every_metric: bool = True) -> None:
    from cl_bench.board.formats.figures import draw

    paths, stale = figure_paths(boards, every_metric), set((folder / _FIGURES).glob("*.png"))
    for board in boards:
        for column, path in paths[board.benchmark].items():
            write_atomically(folder / path, draw(board, column, _SOFTWARE), durable=False)
            stale.discard(folder / path)
    for file in stale:
        if _SOFTWARE.encode() in file.read_bytes()[:1200]:
            file.unlink()
