"""What the figures and the page both plot: each row's curves."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from cl_bench.board.numbers import ACCURACY
from cl_bench.board.scoring import Column, Entrant
from cl_bench.board.tables import Board

_MOST_POINTS = 200


@dataclass
class Curve:
    tasks: np.ndarray
    mean: np.ndarray
    std: np.ndarray | None
    averaged: int  # How many evaluations each point is the mean of.


def curve(
    entrant: Entrant, column: Column, seeds: list[int], last_task: int | None, exact: bool = False
) -> Curve | None:
    """Over the tasks that every seed has measured. Unless `exact`, a long series is averaged in runs, for its trend."""
    by_seed = []
    for seed in (seed for seed in seeds if seed in entrant.started_seeds):
        measurements = entrant.records[seed].measurements.get(column.metric)
        series = measurements.series.get(column.key) if measurements else None
        if not series or not series.tasks:
            return None
        tasks, index = np.unique(series.tasks, return_inverse=True)
        by_seed.append((tasks, np.bincount(index, series.values) / np.bincount(index)))
    if not by_seed:
        return None
    shared = np.array(sorted(set.intersection(*(set(tasks.tolist()) for tasks, _ in by_seed))))
    shared = shared[shared <= (last_task or math.inf)]
    if not len(shared):
        return None
    values = np.array([values[np.isin(tasks, shared)] for tasks, values in by_seed])
    width = 1 if exact or len(shared) <= _MOST_POINTS else math.ceil(2 * len(shared) / _MOST_POINTS)
    starts = np.arange(0, len(shared), width)
    sizes = np.diff(starts, append=len(shared))
    values = np.add.reduceat(values, starts, axis=1) / sizes
    std = values.std(axis=0, ddof=1) if len(values) > 1 else None
    return Curve(np.add.reduceat(shared, starts) / sizes, values.mean(axis=0), std, width)


def curves(board: Board, column: Column, exact: bool = False) -> dict[Entrant, Curve]:
    """For the first table's seeds and horizon, in its order."""
    table = board.tables[0]
    entrants = (line.entrant for line in table.lines)
    return {
        entrant: found for entrant in entrants if (found := curve(entrant, column, table.seeds, table.horizon, exact))
    }


def is_logarithmic(values: Collection[float], column: Column) -> bool:
    """Whether these values are best read on a logarithmic axis. A zero is then drawn at its foot."""
    positive = [value for value in values if value > 0]
    return column.unit != ACCURACY and bool(positive and min(values) >= 0 and 30 * min(positive) < max(positive))


def spread_in_words(seeds: list[int]) -> str:
    return "one seed" if len(seeds) == 1 else f"mean ± 1 s.d. over {len(seeds)} seeds"


def task_label(plotted: Collection[Curve]) -> str:
    averaged = max((found.averaged for found in plotted), default=1)
    return "task" if averaged == 1 else f"task (each point is the mean of up to {averaged} evaluations)"
