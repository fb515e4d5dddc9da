"""A table as the text that people read, for every format alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len

from cl_bench.board.formats.meanings import MEANINGS, meaning_of
from cl_bench.board.hardware import is_mixed
from cl_bench.board.numbers import duration, listed, listed_seeds, size, with_spread
from cl_bench.board.protocols import in_words
from cl_bench.board.ranking import Board, Line, Table
from cl_bench.board.scoring import Cell, Column
from cl_bench.records.model import FROZEN, Row

_UNKNOWN = "unknown"
_LEADING = ("rank", "learner")


@dataclass
class Layout:
    title: str
    subtitle: str
    header: list[str]
    rows: list[list[str]]
    numbers: list[list[float | None]]  # What each cell that shows a number sorts by.
    is_text: list[bool]  # For each column: aligned left, as opposed to a number.
    best: set[tuple[int, int]]  # The row and column of each score's best cells.
    has_row_notes: bool  # If so, they are the last column.
    notes: list[str]
    meanings: list[str]  # Of each column.
    left_out: list[str] = field(default_factory=list)  # The diagnostics and extra values that it does not show.
    stays_whole: bool = False  # On paper it is scaled down, and not continued in another table.


def layouts(boards: Iterable[Board], diagnostics: bool = True) -> list[Layout]:
    return [lay_out(board, table, diagnostics) for board in boards for table in board.tables]


def lay_out(board: Board, table: Table, diagnostics: bool = True) -> Layout:
    """Without `diagnostics` it has only the metrics' own scores, unless those are none or columns have been chosen."""
    scores = [column for column in board.columns if column.role == "score" and not column.key]
    columns = board.columns if diagnostics or board.chosen or not scores else scores
    after_scores = _after_scores(board, table, columns)
    rows = [_row(line, board, table, columns, after_scores) for line in table.lines]
    left_out = [board.heading(column) for column in board.columns if column not in columns]
    return Layout(
        title=f"{board.benchmark}, {table.scope}" if table.scope else board.benchmark,
        subtitle=_subtitle(board, table),
        header=[*_LEADING, *map(board.heading, columns), *after_scores],
        rows=[[text for text, _ in row] for row in rows],
        numbers=[[number for _, number in row] for row in rows],
        is_text=[True, True, *(False for _ in columns), *after_scores.values()],
        best={(row, i) for i, column in enumerate(columns, len(_LEADING)) for row in _best(table, column)},
        has_row_notes="note" in after_scores,
        notes=[*_notes(board, table, columns), *_sources(board, table)],
        meanings=[
            *(MEANINGS[name] for name in _LEADING),
            *(meaning_of(board, column) for column in columns),
            *(MEANINGS.get(name, MEANINGS["published"]) for name in after_scores),
        ],
        left_out=left_out,
    )


def _after_scores(board: Board, table: Table, columns: list[Column]) -> dict[str, bool]:
    """Each further column's heading, and whether it is text."""
    compared = [c for c in columns if "published" in board.shown and any(line.published(c) for line in table.lines)]
    has_examples = "stored" in board.shown and any(line.example_bytes for line in table.lines)
    has_frozen = "stored" in board.shown and any(line.frozen_bytes for line in table.lines)
    wanted = {
        **{_published_header(column, board): True for column in compared},
        **dict.fromkeys(["network", "parameters"], table.networks_differ),
        "training time": "time" in board.shown,
        "stored": "stored" in board.shown,
        "frozen": has_frozen,
        "model": has_examples or has_frozen,
        "examples": has_examples,
        "settings": "settings" in board.shown,
        "note": any(line.note for line in table.lines),
    }
    numbers = ("parameters", "training time", "stored", "frozen", "model", "examples")
    return {name: name not in numbers for name, is_wanted in wanted.items() if is_wanted}


def what_rows_ran_on(table: Table) -> list[str]:
    """A sentence, for a table that has no column to say it. The largest group of rows goes unnamed."""
    lines, groups = [line for line in table.lines if line.cells], dict[str, list[str]]()
    if not any(line.ran_on for line in lines):
        return []
    for line in lines:
        is_trained = line.network and line.network.name and not line.ran_on.startswith(FROZEN)
        what = "a network of its own" if line.ran_on == "own" else "the network " * bool(is_trained) + line.ran_on
        groups.setdefault(what or "what its record does not say", []).append(line.entrant.name)
    *fewer, most = sorted(groups, key=lambda what: len(groups[what]))
    named = [f"{listed(groups[what], len(table.lines))} ran on {what}" for what in fewer]
    return [f"{'; '.join(named)}; every other row on {most}." if named else f"Every row ran on {most}."]


def row_notes(layout: Layout) -> list[str]:
    """Each note once, after the rows that have it."""
    names: dict[str, list[str]] = {}
    for row in layout.rows:
        if layout.has_row_notes and row[-1]:
            names.setdefault(row[-1], []).append(row[1])
    return [f"{', '.join(rows)}: {note.rstrip('.')}." for note, rows in names.items()]


def panels(
    header: Sequence[str], rows: Sequence[Sequence[str]], width: int, wraps_at: int | None = None
) -> list[list[int]]:
    """Columns in groups that fit so many letters, each led by the rank and the learner."""
    longest = (max(map(cell_len, column)) for column in zip(header, *rows, strict=True))
    widths = [min(found, wraps_at or found) + 2 for found in longest]
    groups = [[0, 1]]
    for index in range(2, len(header)):
        if len(groups[-1]) > 2 and sum(widths[i] for i in (*groups[-1], index)) > width:
            groups.append([0, 1])
        groups[-1].append(index)
    return groups


def cell_text(cell: Cell, column: Column, is_lent: bool = False) -> str:
    if cell.mean is None:
        return cell.reason
    return "(lent) " * is_lent + with_spread(cell.mean, cell.std, column.unit)


def _row(
    line: Line, board: Board, table: Table, columns: list[Column], others: Iterable[str]
) -> list[tuple[str, float | None]]:
    cells = {column: line.cells.get(column, Cell()) for column in columns}
    lent = [column for column in columns if line.entrant.was_lent(column) and table.is_unlike(column)]
    seconds, network = line.train_seconds, line.network
    stored = {
        "stored": line.state_bytes,
        "frozen": line.frozen_bytes,
        "model": line.model_bytes,
        "examples": line.example_bytes,
    }
    count = network.parameters if network else None
    by_header = {
        **{_published_header(column, board): _published(line, column) for column in board.columns},
        "network": (line.ran_on or _UNKNOWN, None),
        "parameters": ("" if count is None else f"{count:,}", count),
        "training time": ("" if seconds is None else f"{duration(seconds)} ({line.engine})", seconds),
        **{name: (_UNKNOWN if count is None else size(count), count) for name, count in stored.items()},
        "settings": (_how_chosen(line.entrant.row), None),
        "note": (line.note, None),
    }
    return [
        (_rank(line), line.rank),
        (line.entrant.name, None),
        *((cell_text(cell, column, column in lent), cell.mean) for column, cell in cells.items()),
        *(by_header[header] for header in others),
    ]


def _how_chosen(row: Row) -> str:
    return (row.chosen or _UNKNOWN) + (f" (edge: {', '.join(row.at_grid_edge)})" if row.at_grid_edge else "")


def _published_header(column: Column, board: Board) -> str:
    return "published" if column == board.ranked_on else f"published {board.heading(column)}"


def _published(line: Line, column: Column) -> tuple[str, float | None]:
    if not (found := line.published(column)):
        return "", None
    published, agrees = found
    value = with_spread(published.mean, published.standard_error, column.unit)
    return value + {True: ", agrees", False: ", differs", None: ""}[agrees], published.mean


def _sources(board: Board, table: Table) -> list[str]:
    found = (line.published(column) for line in table.lines for column in board.columns)
    if "published" not in board.shown or not (sources := dict.fromkeys(each[0].source for each in found if each)):
        return []
    return [
        f"Published values are means and standard errors, from {'; '.join(sources)}. Ours agrees if it is within twice "
        "the standard error of the difference, or half a point."
    ]


def _best(table: Table, column: Column) -> list[int]:
    """The rows that lead on a score, among those that can be compared."""
    included = {
        index: line.cells[column].mean
        for index, line in enumerate(table.lines)
        if table.includes(line) and not line.entrant.stores_too_much(line.seeds)
    }
    means = {index: mean for index, mean in included.items() if mean is not None}
    if not column.direction or not means or table.is_unlike(column):
        return []
    best = (max if column.direction == "higher" else min)(means.values())
    return [index for index, mean in means.items() if mean == best]


def _subtitle(board: Board, table: Table) -> str:
    if not table.horizon:
        return "No learner can be ranked."
    subtitle = f"At task {table.horizon}, {listed_seeds(table.seeds)}."
    if column := board.ranked_on:
        unit = f" ({column.unit})" if column.unit else ""
        subtitle += f" Ranked on {board.heading(column)}{unit}; {column.better} is better."
    return f"{subtitle} {in_words(board)}"


def _rank(line: Line) -> str:
    return "-" if line.rank is None else f"{line.rank}{' ~' if line.separated_from_next is False else ''}"


def _notes(board: Board, table: Table, columns: list[Column]) -> list[str]:
    notes = [*table.data_warnings, *table.notes, *([] if table.networks_differ else what_rows_ran_on(table))]
    if any(line.ran_on.startswith(FROZEN) for line in table.lines):
        notes.append("Frozen features are of plain examples, and computing them is in no row's time or stored bytes.")
    if unlike := [board.heading(column) for column in columns if table.is_unlike(column)]:
        notes.append(
            f"Not like for like: {', '.join(unlike)}. A row marked (lent) was given an earlier task's examples for "
            "that score, and the others were not."
        )
    ranked = [line for line in table.lines if line.rank]
    if any(line.separated_from_next is False for line in ranked):
        notes.append(
            "~ Not separated from the next row, by a paired t test at 5% with Holm's correction over all pairs."
        )
    if "settings" in board.shown and any(line.entrant.row.at_grid_edge for line in table.lines):
        notes.append("edge: tuning chose the least or greatest value that it tried, so a wider grid may do better.")
    if table.orders_on_one_seed:
        notes.append("One seed gives no spread, so this order may be chance.")
    if "stored" in board.shown and any(x.state_bytes and x.entrant.reach(x.seeds) > table.horizon for x in ranked):
        notes.append("Stored bytes are those at the end of each run, which for some is past this task.")
    if "time" in board.shown and is_mixed(line for line in table.lines if line.train_seconds is not None):
        notes.append("Training times come from different hardware, which alone can change them severalfold.")
    full_length = max((line.entrant.full_length or 0 for line in ranked), default=0)
    if table.horizon < full_length:
        notes.append(f"A short run: the suite goes to task {full_length}.")
    stream_length = max((line.entrant.stream_length or 0 for line in ranked), default=0)
    if full_length < stream_length:
        notes.append(f"The suite cuts this stream short: it has {stream_length} tasks.")
    return notes
