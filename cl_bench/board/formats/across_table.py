"""A board by the value of one parameter, laid out."""

import dataclasses

from cl_bench.board.across import Across
from cl_bench.board.formats.caveats import caveats_of, subtitle_of, ties_explained, what_rows_ran_on
from cl_bench.board.formats.layout import (
    Entry,
    Field,
    Layout,
    Need,
    given_field,
    marks_explained,
    name_of,
    rank_text,
    score_entry,
)
from cl_bench.board.formats.meanings import meaning_of
from cl_bench.board.formats.verdicts import table_verdict
from cl_bench.board.given import Given, given
from cl_bench.board.numbers import listed, size
from cl_bench.board.tables import Line


def lay_out_across(across: Across) -> Layout:
    board, column, whole = across.board, across.column, across.board.tables[0]
    was_given = given_across(across)
    fields = [Field("learner", "A row, with its sweep.", [Entry(name) for name in across.lines], is_text=True)]
    notes = [*caveats_of(whole), "The first number in brackets is the rank within its column."]
    for text, table in across.tables.items():
        heading, lines = f"{across.parameter}={text}", (own.get(text) for own in across.lines.values())
        entries = [
            score_entry(table, x, column, rank_text(board, table, x) if x.rank else "") if x else Entry() for x in lines
        ]
        fields.append(Field(heading, meaning_of(board, column), entries, better=column.direction, unit=column.unit))
        if len(table.ranked) > 1 and not board.against and column == board.ranked_on:
            notes += [f"{heading}: {table_verdict(board, table)}"]
    fields.append(given_field(was_given))
    if "stored" in board.shown:
        sizes = [_sizes(list(own.values())) for own in across.lines.values()]
        fields.append(
            Field("stored", "The least and the most that it stores.", sizes, Need.STORED, better="lower", unit="bytes")
        )
    notes += dict.fromkeys(
        note for table in across.tables.values() for note in ties_explained(board, table) if "~" in note
    )
    shown = {line.entrant for own in across.lines.values() for line in own.values()}
    if lacking := [
        line.entrant.name for line in whole.lines if line.entrant not in shown and not line.entrant.row.sweep
    ]:
        notes.append(f"Left out, since they do not set {across.parameter}: {listed(lacking)}.")
    if board.against and any(x.entrant is board.against for own in across.lines.values() for x in own.values()):
        notes.append(f"Each column is tested against its own score in the line of {board.against.name}, if it has one.")
    own_rows = [line for line in whole.lines if line.entrant in shown]
    return Layout(
        name=name_of(board.suite, board.benchmark, board.heading(column), across.parameter),
        title=f"{board.benchmark}, across {across.parameter}",
        verdict="",
        subtitle=subtitle_of(board, whole, column),
        fields=fields,
        lines=[list(own.values()) for own in across.lines.values()],
        given=was_given,
        notes=[*notes, *what_rows_ran_on(dataclasses.replace(whole, lines=own_rows)), *marks_explained(board)],
        typeset=board.typeset,
    )


def given_across(across: Across) -> dict[str, Given]:
    whole = across.board.tables[0]
    return {
        name: {word: text for line in own.values() for word, text in given(across.board, whole, line).items()}
        for name, own in across.lines.items()
    }


def _sizes(lines: list[Line]) -> Entry:
    if not (sizes := [line.state_bytes for line in lines if line.state_bytes is not None]):
        return Entry("unknown")
    return Entry(" to ".join(dict.fromkeys(map(size, (min(sizes), max(sizes))))), max(sizes))
