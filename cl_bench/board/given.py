"""What a row was given that others may not have been, to stand wherever its score does."""

import string
from collections.abc import Iterable, Mapping
from statistics import median_low

from cl_bench.board.numbers import listed, size
from cl_bench.board.tables import REFERENCE, Board, Line, Table

Given = dict[str, str]  # Each thing as a word or two, and in full.
LENT = "lent examples"
_LARGER = 1.5


def given(board: Board, table: Table, line: Line) -> Given:
    """First why it is not ranked, if it is not."""
    entrant, network = line.entrant, line.network
    lent = [board.heading(column) for column in board.columns if entrant.was_lent(column) and not column.key]
    usual = median_low([x.network.parameters for x in table.lines if x.network and x.network.parameters] or [0])
    times = network.parameters / usual if network and usual else 0
    found = [
        (line.status, line.reason, line.reason),
        ("reference", REFERENCE, line.is_reference),
        (LENT, f"given an earlier task's examples for {listed(lent)}", lent),
        ("keeps examples", "keeps training examples, which are part of what it stores", line.example_bytes),
        ("larger network", f"has {times:.1f} times the parameters of the table's usual network", times >= _LARGER),
    ]
    return {word: sentence for word, sentence, applies in found if applies} | entrant.notes


def in_brief(board: Board, table: Table, line: Line) -> str:
    """For a score that has no column of stored bytes beside it."""
    stored = [] if line.state_bytes is None else [f"stores {size(line.state_bytes)}"]
    return ", ".join([*given(board, table, line), *stored])


def explained(rows: Mapping[str, Given]) -> dict[str, str]:
    """Each word's meaning, with the rows' names where that differs among them."""
    names: dict[str, dict[str, list[str]]] = {}
    for name, own in rows.items():
        for word, sentence in own.items():
            names.setdefault(word, {}).setdefault(sentence.removeprefix(f"{word}: ").rstrip("."), []).append(name)
    return {
        word: "; ".join(sentence + f" ({', '.join(who)})" * (len(found) > 1) for sentence, who in found.items())
        for word, found in names.items()
    }


def letters(rows: Iterable[Given]) -> dict[str, str]:
    """A footnote's letter for each word, where there is no room for the words."""
    return dict(zip(dict.fromkeys(word for own in rows for word in own), string.ascii_letters, strict=False))
