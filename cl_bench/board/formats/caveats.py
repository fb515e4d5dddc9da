"""What is said above and below a benchmark's table, and under its figures."""

from cl_bench.board.formats.layout import marks_explained, marks_ties
from cl_bench.board.hardware import is_mixed
from cl_bench.board.numbers import listed, listed_seeds
from cl_bench.board.protocols import in_words
from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board, Table
from cl_bench.records.model import FROZEN


def subtitle_of(board: Board, table: Table, column: Column | None = None) -> str:
    if not table.horizon:
        return "No learner can be ranked."
    subtitle = f"Scores {scope_of(table, column := column or board.ranked_on)}."
    if column and column.direction:
        unit = f" ({column.unit})" if column.unit else ""
        subtitle += f" Ranked on {board.heading(column)}{unit}; {column.better} is better."
    return f"{subtitle} {in_words(board)}"


def scope_of(table: Table, column: Column | None) -> str:
    over = "as the mean ± standard deviation over" if len(table.seeds) > 1 else "on"
    return f"{table.span(column)}, {over} {listed_seeds(table.seeds)}"


def notes_on(board: Board, table: Table) -> list[str]:
    notes = [*caveats_of(table), *table.notes, *what_rows_ran_on(table), *marks_explained(board)]
    if any(line.ran_on.startswith(FROZEN) for line in table.lines):
        notes.append("Frozen features are of plain examples, and computing them is in no row's time or stored bytes.")
    if unlike := [board.heading(column) for column in board.columns if table.is_unlike(column) and not column.key]:
        notes.append(
            f"Not like for like: {', '.join(unlike)}. A row marked (lent) was given an earlier task's examples for "
            "that score, and the others were not."
        )
    notes += ties_explained(board, table)
    if "settings" in board.shown and any(line.entrant.row.at_grid_edge for line in table.lines):
        notes.append("edge: tuning chose the least or greatest value that it tried, so a wider grid may do better.")
    if "stored" in board.shown and any(
        x.state_bytes and x.entrant.reach(x.seeds) > table.horizon for x in table.ranked
    ):
        notes.append("Stored bytes are those at the end of each run, which for some is past this task.")
    if "time" in board.shown and is_mixed(line for line in table.lines if line.train_seconds is not None):
        notes.append("Training times come from different hardware, which alone can change them severalfold.")
    found = (line.published(column) for line in table.lines for column in board.columns)
    if "published" in board.shown and (sources := dict.fromkeys(each[0].source for each in found if each)):
        notes.append(
            f"Published values are from {'; '.join(sources)}. Ours agrees if it is within twice the standard error of "
            "the difference, or half a point."
        )
    return notes


def caveats_of(table: Table) -> list[str]:
    """What holds for every score of a table, wherever one is shown."""
    caveats = [*dict.fromkeys(filter(None, (line.entrant.row.note for line in table.lines))), *table.data_warnings]
    full_length = max((line.entrant.full_length or 0 for line in table.ranked), default=0)
    if table.horizon < full_length:
        caveats.append(f"A short run: {table.horizon:,} of the suite's {full_length:,} tasks.")
    stream_length = max((line.entrant.stream_length or 0 for line in table.ranked), default=0)
    if full_length < stream_length:
        caveats.append(f"The suite cuts this stream short: it has {stream_length:,} tasks.")
    return caveats


def ties_explained(board: Board, table: Table) -> list[str]:
    test = "by a paired test at 5% with Holm's correction over all pairs"
    if marks_ties(board, table):
        return [f"~ Not significantly ahead of the next row, {test}."]
    are_all_ties = len(table.ranked) > 2 and all(line.separated_from_next is False for line in table.ranked[:-1])
    return [f"No row is significantly ahead of the next, {test}."] * (
        are_all_ties and not (table.too_few or board.against)
    )


def what_rows_ran_on(table: Table) -> list[str]:
    """A sentence. The largest group of rows goes unnamed."""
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
