"""One of a benchmark's tables, laid out."""

import math
from collections.abc import Callable

from cl_bench.board.formats.caveats import notes_on, subtitle_of
from cl_bench.board.formats.layout import Entry, Field, Layout, Need, given_field, name_of, rank_text, score_entry
from cl_bench.board.formats.meanings import MEANINGS, meaning_of
from cl_bench.board.formats.verdicts import table_verdict
from cl_bench.board.given import given
from cl_bench.board.numbers import duration, size, with_spread
from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board, Line, Table

_UNKNOWN = "unknown"


def lay_out(board: Board, table: Table) -> Layout:
    """What each row was given, and what it stores, come straight after the first score."""
    lines = table.lines
    was_given = {line.entrant.name: given(board, table, line) for line in lines}
    has_scores = any(column.role == "score" and not column.key for column in board.columns)
    first, *others = (_scores(board, table, column, has_scores) for column in board.columns)
    first[0].need = Need.ALWAYS

    def field(heading: str, entry: Callable[[Line], Entry], need: Need, unit: str = "") -> Field:
        better = "lower" if unit in ("bytes", "seconds") else None
        return Field(heading, MEANINGS[heading], list(map(entry, lines)), need, not unit, better, unit)

    def optional(name: str, need: Need) -> Need:
        return Need.ALWAYS if name in board.asked else need

    fields = [
        field("rank", lambda line: Entry(rank_text(board, table, line), line.rank), Need.ALWAYS),
        field("learner", lambda line: Entry(line.entrant.name), Need.ALWAYS),
        *first,
        given_field(was_given),
    ]
    if "stored" in board.shown:
        fields.append(field("stored", lambda x: stored_entry(x.state_bytes), optional("stored", Need.STORED), "bytes"))
    fields += [each for own in others for each in own]
    if "time" in board.shown:
        fields.append(field("training time", _time, optional("time", Need.COST), "seconds"))
    if "settings" in board.shown:
        fields.append(field("settings", _how_chosen, optional("settings", Need.COST)))
    has_frozen, has_examples = any(x.frozen_bytes for x in lines), any(x.example_bytes for x in lines)
    parts = {"frozen": has_frozen, "model": has_frozen or has_examples, "examples": has_examples}
    for name in (name for name, is_there in parts.items() if is_there and "stored" in board.shown):
        fields.append(field(name, _part(f"{name.removesuffix('s')}_bytes"), Need.DETAIL, "bytes"))
    if len({line.network.parameters for line in lines if line.network} - {0}) > 1 and not board.asked:
        fields.append(field("parameters", _parameters, Need.DETAIL, "count"))
    return Layout(
        name=name_of(
            board.suite,
            board.benchmark,
            first[0].heading,
            f"task-{table.horizon}-seeds-{len(table.seeds)}" * bool(table.scope),
        ),
        title=f"{board.benchmark}, {table.scope}" if table.scope else board.benchmark,
        verdict="" if board.against else table_verdict(board, table),
        subtitle=subtitle_of(board, table),
        fields=fields,
        lines=[[line] for line in lines],
        given=was_given,
        notes=notes_on(board, table),
        apart=len(table.ranked),
        typeset=board.typeset,
    )


def stored_entry(count: int | None) -> Entry:
    return Entry(_UNKNOWN if count is None else size(count), count)


def _scores(board: Board, table: Table, column: Column, has_scores: bool) -> list[Field]:
    """The column, and beside it any values that others have published for it."""
    is_diagnostic = has_scores and (column.role != "score" or column.key)
    need = Need.ALWAYS if board.chosen else Need.DIAGNOSTIC if is_diagnostic else Need.SCORE
    heading, entries = board.heading(column), [score_entry(table, line, column) for line in table.lines]
    fields = [Field(heading, meaning_of(board, column), entries, need, better=column.direction, unit=column.unit)]
    if "published" in board.shown and any(line.published(column) for line in table.lines):
        need = Need.ALWAYS if "published" in board.asked else max(need, Need.SCORE)
        entries = [_published(line, column) for line in table.lines]
        fields.append(
            Field(f"published {heading}", MEANINGS["published"], entries, need, False, column.direction, column.unit)
        )
    return fields


def _published(line: Line, column: Column) -> Entry:
    if not (found := line.published(column)):
        return Entry()
    published, agrees = found
    std = published.standard_error and published.standard_error * math.sqrt(published.seeds)
    verdict = {True: ", agrees", False: ", differs", None: ""}[agrees]
    return Entry(with_spread(published.mean, std, column.unit) + verdict, published.mean, std)


def _time(line: Line) -> Entry:
    return (
        Entry()
        if line.train_seconds is None
        else Entry(f"{duration(line.train_seconds)} ({line.engine})", line.train_seconds)
    )


def _how_chosen(line: Line) -> Entry:
    row = line.entrant.row
    return Entry((row.chosen or _UNKNOWN) + (f" (edge: {', '.join(row.at_grid_edge)})" if row.at_grid_edge else ""))


def _part(name: str) -> Callable[[Line], Entry]:
    return lambda line: stored_entry(getattr(line, name))


def _parameters(line: Line) -> Entry:
    return Entry(f"{line.network.parameters:,}", line.network.parameters) if line.network else Entry()
