"""A table as the text that people read, for the terminal and Markdown alike."""

from dataclasses import dataclass

from cl_bench.board.numbers import duration, listed_seeds, size, with_spread
from cl_bench.board.ranking import Board, Line, Table
from cl_bench.board.scoring import Cell, Column

UNKNOWN = "unknown"


@dataclass
class Layout:
    title: str
    subtitle: str
    header: list[str]
    rows: list[list[str]]
    is_text: list[bool]  # For each column: aligned left, as opposed to a number.
    notes: list[str]


def lay_out(board: Board, table: Table, plus_minus: str = "±") -> Layout:
    has_notes = any(line.note for line in table.lines)
    header = [
        "rank",
        "learner",
        *(column.name for column in board.columns),
        "training time",
        "stored",
        "settings",
        "note",
    ]
    rows = [
        [
            _rank(line),
            line.entrant.name,
            *(_cell(line.cells.get(column), column, plus_minus) for column in board.columns),
            "" if line.train_seconds is None else f"{duration(line.train_seconds)} ({line.engine})",
            UNKNOWN if line.state_bytes is None else size(line.state_bytes),
            line.entrant.row.chosen or UNKNOWN,
            line.note,
        ]
        for line in table.lines
    ]
    is_text = [True, True, *(False for _ in board.columns), False, False, True, True]
    shown = slice(None if has_notes else -1)
    title = board.benchmark if table is board.tables[0] else f"{board.benchmark}, as far as every learner has run"
    rows = [row[shown] for row in rows]
    return Layout(title, _subtitle(board, table), header[shown], rows, is_text[shown], _notes(table))


def _subtitle(board: Board, table: Table) -> str:
    if not table.horizon:
        return "No learner can be ranked."
    subtitle = f"At task {table.horizon}, {listed_seeds(table.seeds)}."
    if column := board.ranked_on:
        unit = f" ({column.unit})" if column.unit else ""
        subtitle += f" Ranked on {column.name}{unit}; {column.better} is better."
    return subtitle


def _rank(line: Line) -> str:
    return "-" if line.rank is None else f"{line.rank}{' ~' if line.separated_from_next is False else ''}"


def _cell(cell: Cell | None, column: Column, plus_minus: str) -> str:
    if cell is None:
        return ""
    return cell.reason if cell.mean is None else with_spread(cell.mean, cell.std, column.unit, plus_minus)


def _notes(table: Table) -> list[str]:
    notes = list(table.notes)
    ranked = [line for line in table.lines if line.rank]
    if any(line.separated_from_next is False for line in ranked):
        notes.append("~ Not separated from the next row: the paired 95% t interval of their difference includes zero.")
    if len(ranked) > 1 and len(table.seeds) == 1:
        notes.append("One seed gives no spread, so this order may be chance.")
    if any(line.state_bytes and line.entrant.reach(line.seeds) > table.horizon for line in ranked):
        notes.append("Stored bytes are those at the end of each run, which for some is past this task.")
    full_length = max((line.entrant.row.stream_tasks or 0 for line in ranked), default=0)
    if table.horizon < full_length:
        notes.append(f"A short run: the suite goes to task {full_length}.")
    return notes
