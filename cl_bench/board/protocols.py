"""A benchmark's scenario and protocol in words."""

from cl_bench.board.numbers import counted, size
from cl_bench.board.tables import Board
from cl_bench.records.model import Protocol


def scenario_of(board: Board) -> str:
    """Empty if its stream does not say."""
    records = (record for entrant in board.entrants for record in entrant.records.values())
    return next((record.scenario for record in records if record.scenario), "")


def in_words(board: Board) -> str:
    stream = board.entrants[0].row.stream
    protocol, batch_size = stream.protocol or Protocol(), stream.settings.get("batch_size")
    passes = "one pass" if protocol.epochs == 1 else f"{protocol.epochs:,} passes"
    training = f"{counted(protocol.steps, 'step')} on each task" if protocol.steps else f"{passes} over each task"
    clauses = {
        training + f" in batches of {batch_size}" * isinstance(batch_size, int): True,
        "a short last batch left out": protocol.drop_last,
        f"augmented by {', '.join(entry['use'] for entry in protocol.augment)}": protocol.augment,
        "in bfloat16": protocol.precision == "bfloat16",
        "task labels in training and at test": protocol.task_labels,
        "only the classes seen so far compete at test": protocol.classes == "seen",
        f"at most {size(protocol.max_stored or 0)} stored": protocol.max_stored,
        "scored on the last evaluation": board.score == "last",
    }
    text = ": ".join(
        filter(None, [scenario_of(board), "; ".join(clause for clause, holds in clauses.items() if holds)])
    )
    return f"{text[0].upper()}{text[1:]}."
