"""The score on each task after each task, which shows what a row forgot."""

import re
from collections import defaultdict

import numpy as np

from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board, Line

Rows = dict[int, np.ndarray]  # By the task that was last learned, the score on each task.


def matrices(board: Board) -> dict[Column, dict[Line, Rows]]:
    """For any metric that keeps a matrix, or has the extra values task-1, task-2 and so on. No two are alike."""
    with_extras = {column.metric for column in board.columns if column.key}  # Theirs are not rounded.
    found: dict[Column, dict[Line, Rows]] = {}
    for column in sorted((c for c in board.columns if not c.key), key=lambda c: c.metric not in with_extras):
        own = {line: rows for line in board.tables[0].lines if line.cells and (rows := _matrix(line, column))}
        if own and not any(_are_alike(own, other) for other in found.values()):
            found[column] = own
    return found


def _matrix(line: Line, column: Column) -> Rows:
    """The mean over seeds, after the tasks at which all have a row."""
    by_seed: list[Rows] = []
    for measured in (line.entrant.records[seed].measurements.get(column.metric) for seed in line.seeds):
        by_seed.append(defaultdict(lambda: np.full(line.tasks, np.nan)))
        for key, series in measured.with_matrix().items() if measured else ():
            if scored := re.fullmatch(r"task-([1-9]\d*)", key):
                for (learned, _), value in series.points().items():
                    if max(learned, int(scored[1])) <= line.tasks:
                        by_seed[-1][learned][int(scored[1]) - 1] = value
    learned_by_all = sorted(t for t in by_seed[0] if all(t in rows for rows in by_seed))
    return {t: np.mean([rows[t] for rows in by_seed], 0) for t in learned_by_all}


def _are_alike(first: dict[Line, Rows], second: dict[Line, Rows]) -> bool:
    rows = ((row, second.get(line, {}).get(t)) for line in first for t, row in first[line].items())
    return all(other is not None and np.allclose(row, other, equal_nan=True) for row, other in rows)
