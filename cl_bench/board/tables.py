"""What a ranking gives: boards, their tables, and a line for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cl_bench.board.scoring import Cell, Column, Entrant, agrees
from cl_bench.board.significance import Difference
from cl_bench.records.model import WARNING, Network, Published

OPTIONAL_COLUMNS = ("published", "time", "stored", "settings")  # What a row was given can never be left out.
REFERENCE = "a reference, which bounds the others and does not compete"
AS_FLOATS = "stored inputs counted as float32"
ALL_AS_FLOATS = f"These sizes are from a release in which {AS_FLOATS}, whatever they came in."


@dataclass(eq=False)
class Line:
    entrant: Entrant
    tasks: int
    seeds: list[int]
    cells: dict[Column, Cell] = field(default_factory=dict)
    train_seconds: float | None = None
    rank: int | None = None
    reason: str = ""  # Why it is not ranked.
    status: str = ""  # The same in a word or two.
    separated_from_next: bool | None = None
    separated_from: set[Entrant] = field(default_factory=set)  # Of the rows below it.
    against: dict[Column, Difference] = field(default_factory=dict)  # Its scores less those of the row of --against.

    @property
    def is_reference(self) -> bool:
        return self.entrant.row.is_reference

    @property
    def engine(self) -> str:
        return ", ".join(sorted({record.engine for record in self.entrant.records.values() if record.engine}))

    @property
    def network(self) -> Network | None:
        """The largest, since one may grow. Records of format 1 do not say."""
        found = [record.network for record in self.entrant.records.values() if record.network]
        return max(found, key=lambda network: network.parameters, default=None)

    @property
    def ran_on(self) -> str:
        """Its network, or what it was given in place of one. Empty if its records do not say."""
        if not (network := self.network):
            return ""
        is_encoded = self.entrant.row.stream.settings.get("encoder")
        return network.name or ("the encoder's features" if is_encoded else "raw inputs")

    @property
    def state_bytes(self) -> int | None:
        return self.entrant.state_bytes(self.seeds)

    @property
    def example_bytes(self) -> int | None:
        sizes = (run.example_bytes for run in self.entrant.largest_runs(self.seeds))
        return max((size for size in sizes if size is not None), default=None)

    @property
    def frozen_bytes(self) -> int | None:
        return max((run.frozen_bytes for run in self.entrant.largest_runs(self.seeds)), default=None)

    @property
    def model_bytes(self) -> int | None:
        if self.state_bytes is None or self.example_bytes is None:
            return None
        return self.state_bytes - self.example_bytes - (self.frozen_bytes or 0)

    def published(self, column: Column) -> tuple[Published, bool | None] | None:
        """Others' value, and whether this line's agrees with it. A run that is not at its end cannot tell."""
        published, cell = None if column.key else self.entrant.row.published.get(column.metric), self.cells.get(column)
        is_final = cell and cell.scores and self.tasks == self.entrant.full_length
        if published is None:
            return None
        return published, agrees(cell, published, column.unit) if cell and is_final else None

    @property
    def note(self) -> str:
        return "; ".join(filter(None, [self.reason, *self.entrant.notes.values()]))


@dataclass
class Table:
    horizon: int
    seeds: list[int]
    lines: list[Line]
    notes: list[str] = field(default_factory=list)
    scope: str = ""  # What sets it apart from its board's first table.
    window: list[int] = field(default_factory=list)  # The tasks whose evaluations a score is the mean of.
    swept: list[Line] = field(default_factory=list)  # The rows of sweeps, scored in the same way and not ranked.
    too_few: str = ""  # What there are too few of to tell the first row from any other: seeds, or held-out examples.

    @property
    def ranked(self) -> list[Line]:
        return [line for line in self.lines if line.rank]

    @property
    def tied_with_first(self) -> list[Line]:
        """The other rows that the tests do not tell from the first."""
        return [line for line in self.ranked[1:] if line.entrant not in self.ranked[0].separated_from]

    def span(self, column: Column | None) -> str:
        """Which tasks a score is from."""
        if column and column.spans_stream:
            return f"over the stream up to task {self.horizon:,}"
        if len(self.window) > 1:
            return f"over tasks {self.window[0]:,} to {self.horizon:,}"
        return f"at task {self.horizon:,}"

    @property
    def data_warnings(self) -> list[str]:
        """The doubts that its stream has about the data."""
        notes = (note for line in self.lines for record in line.entrant.records.values() for note in record.data_notes)
        return list(
            dict.fromkeys(f"Warning: {note.removeprefix(WARNING)}" for note in notes if note.startswith(WARNING))
        )

    @property
    def orders_on_one_seed(self) -> bool:
        return len(self.seeds) == 1 and len(self.ranked) > 1

    @property
    def counts_floats(self) -> bool:
        """Whether all its sizes are in the earlier count. Among others, such a row has a note of its own."""
        is_earlier = all(run.value_bytes is None for line in self.lines for run in line.entrant.records.values())
        return is_earlier and any(line.entrant.counts_floats(line.seeds) for line in self.lines)

    def is_unlike(self, column: Column) -> bool:
        """Whether some rows were lent examples for this score, and others were not."""
        scored = (line for line in self.lines if line.cells.get(column, Cell()).scores)
        return len({line.entrant.was_lent(column) for line in scored}) > 1

    def includes(self, line: Line) -> bool:
        """Whether the line was scored at this horizon on these seeds, as opposed to listed below."""
        return bool(line.cells) and line.tasks == self.horizon and line.seeds == self.seeds


@dataclass
class Board:
    """One benchmark's tables, from the longest horizon through any milestones to the one that all reached."""

    benchmark: str
    columns: list[Column]
    ranked_on: Column | None
    entrants: list[Entrant]
    tables: list[Table]
    score: str = "last-tenth"
    chosen: Sequence[str] = ()  # The metrics that were asked for, if any were.
    asked: Sequence[str] = ()  # The same for the optional columns.
    across: str = ""  # The parameter to tabulate it by, in place of its tables.
    against: Entrant | None = None  # The row that every score is tested against.
    typeset: set[str] = field(default_factory=set)  # The parts of its labels that are LaTeX or maths.
    headings: dict[Column, str] = field(default_factory=dict)

    def heading(self, column: Column) -> str:
        return self.headings.get(column, column.name)

    @property
    def shown(self) -> Sequence[str]:
        return self.asked or OPTIONAL_COLUMNS

    @property
    def suite(self) -> str:
        return suite_title([self])


def suite_title(boards: Sequence[Board]) -> str:
    """The name of the suite, or suites, that these boards come from."""
    return ", ".join(dict.fromkeys(entrant.row.suite for board in boards for entrant in board.entrants))
