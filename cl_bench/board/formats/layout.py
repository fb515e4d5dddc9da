"""A table as the text that people read, for every format alike."""

import enum
from dataclasses import dataclass, field

from cl_bench.board.given import Given, explained
from cl_bench.board.numbers import with_spread
from cl_bench.board.scoring import Cell, Column
from cl_bench.board.tables import Board, Line, Table
from cl_bench.files import file_name


class Need(enum.IntEnum):
    """Where room is short, the later ones go first."""

    ALWAYS = enum.auto()
    STORED = enum.auto()
    SCORE = enum.auto()
    COST = enum.auto()
    DETAIL = enum.auto()
    DIAGNOSTIC = enum.auto()


@dataclass(frozen=True)
class Entry:
    text: str = ""
    number: float | None = None  # What it is sorted and filtered by.
    spread: float | None = None
    is_best: bool = False


@dataclass(eq=False)
class Field:
    """A column, as it is shown."""

    heading: str
    meaning: str
    entries: list[Entry]
    need: Need = Need.ALWAYS
    is_text: bool = False  # Aligned left, as opposed to a number.
    better: str | None = None
    unit: str = ""  # Of its numbers.
    is_given: bool = False


@dataclass
class Layout:
    name: str  # For a file, or a label.
    title: str
    verdict: str
    subtitle: str
    fields: list[Field]
    lines: list[list[Line]]  # Those that each row shows.
    given: dict[str, Given]  # By each row's name.
    notes: list[str]
    apart: int = 0  # The first of the rows that are shown apart, below a rule.
    typeset: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.fields = [each for each in self.fields if not each.is_given or any(self.given.values())]

    def shown(self, diagnostics: bool) -> list[Field]:
        return [each for each in self.fields if diagnostics or each.need < Need.DIAGNOSTIC]

    @property
    def all_notes(self) -> list[str]:
        """With what each word of the column `given` means."""
        return [*(f"{word}: {text}." for word, text in explained(self.given).items() if word != text), *self.notes]


def rows_of(fields: list[Field]) -> list[list[str]]:
    return [[entry.text for entry in row] for row in zip(*(each.entries for each in fields), strict=True)]


def name_of(*parts: str) -> str:
    return ".".join(file_name(part) for part in parts if part)


def given_field(given: dict[str, Given]) -> Field:
    meaning = "What it was given that others may not have been, or why it is not ranked."
    return Field("given", meaning, [Entry(", ".join(own)) for own in given.values()], is_text=True, is_given=True)


def cell_text(cell: Cell, column: Column) -> str:
    return cell.reason if cell.mean is None else with_spread(cell.mean, cell.std, column.unit)


def score_entry(table: Table, line: Line, column: Column, *remarks: str) -> Entry:
    """A score says in its own cell if it cannot be compared with the others."""
    cell = line.cells.get(column, Cell())
    if cell.mean is None:
        return Entry(cell.reason)
    is_lent = line.entrant.was_lent(column) and table.is_unlike(column)
    remarks = ("lent" * is_lent, f"task {line.tasks:,}" * (line.tasks != table.horizon), *remarks, mark(line, column))
    text = " ".join([cell_text(cell, column), *(f"({remark})" for remark in remarks if remark)])
    means = [mean for other in table.ranked if (mean := other.cells[column].mean) is not None]
    best = (max if column.direction == "higher" else min)(means, default=None)
    is_best = bool(line.rank and column.direction) and cell.mean == best and not table.is_unlike(column)
    return Entry(text, cell.mean, cell.std, is_best)


def mark(line: Line, column: Column) -> str:
    """Under --against."""
    if not (found := line.against.get(column)) or found.p is None:
        return ""
    return "~" if not found.separated else "+" if (found.mean > 0) == (column.better == "higher") else "-"


def marks_explained(board: Board) -> list[str]:
    if not board.against:
        return []
    return [
        f"(+) is significantly better than {board.against.name}, (-) significantly worse, and (~) neither: at 5%, with "
        "Holm's correction for each column's tests. A score with no mark could not be tested."
    ]


def rank_text(board: Board, table: Table, line: Line) -> str:
    if line.rank is None:
        return "-"
    return f"{line.rank}{' ~' * (marks_ties(board, table) and line.separated_from_next is False)}"


def marks_ties(board: Board, table: Table) -> bool:
    """A mark on every row would say nothing, and beside those of --against it would be a second rule."""
    are_mixed = {line.separated_from_next for line in table.ranked} >= {True, False}
    return are_mixed and not (board.against or table.too_few)
