"""What a table's columns mean. A metric's own description comes from its record."""

import json
import re

from cl_bench.board.numbers import listed
from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board
from cl_bench.records.model import Component

MEANINGS = {
    "rank": "The place on the first score. A ~ means that the row is not significantly ahead of the next.",
    "learner": "A method with its settings.",
    "published": "The value that others have published, with its standard deviation, and whether ours agrees with it.",
    "parameters": "The number of weights in its network.",
    "training time": "The time inside the learner, on one core. Lower is cheaper. In brackets is what computed it: "
    "torch is ordinary PyTorch, and numba a compiled kernel, which can be hundreds of times as fast. "
    "Compiled and fused Adam are what --compile made of ordinary PyTorch.",
    "stored": "The size of all that the learner keeps at the end of its run, with a stored image at the bytes that "
    "it came in. Lower is cheaper.",
    "frozen": "The part of what is stored that is frozen weights, still as they were before it learned anything.",
    "model": "The part of what is stored that is neither frozen nor examples: weights, "
    "an optimiser's state and statistics.",
    "examples": "The part of what is stored that is examples and their labels.",
    "settings": "How its settings were chosen: as in its paper, left at their defaults, by hand, or tuned. Tuned on 9 "
    "means the best of nine settings, on other seeds. Edge names those that lie at the end of their grid.",
}


def meaning_of(board: Board, column: Column) -> str:
    metrics = (metric for entrant in board.entrants for metric in entrant.row.metrics.values())
    summary = next((described(metric) for metric in metrics if metric.identity == column.metric and metric.summary), "")
    sentences = [
        f"The extra value {column.key} of its metric." if column.key else "",
        summary,
        f"It is in units of {column.unit}." if column.unit not in ("", "accuracy") else "",
        "It is a diagnostic, and is never ranked on." if column.role == "diagnostic" else "",
        f"{column.better.capitalize()} is better." if column.better else "",
    ]
    return " ".join(filter(None, sentences)) or "Its plugin gives no description."


def described(component: Component) -> str:
    """Its summary, with the values that it ran with in place of its parameters' names."""

    def value(name: re.Match) -> str:
        if name[1] not in component.settings:
            return name[1]
        found = component.settings[name[1]]
        if isinstance(found, list) and found and not any(isinstance(item, list | dict) for item in found):
            return listed(list(map(_in_words, found)), len(found))
        return _in_words(found)

    return re.sub(r"`([^`]+)`", value, component.summary)


def _in_words(value: object) -> str:
    return value if isinstance(value, str) else f"{value:,}" if type(value) is int else json.dumps(value)
