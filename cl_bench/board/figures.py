"""Each metric against task: the mean over seeds, with a band of one standard deviation."""

import io
import math
import warnings
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from cl_bench.board.numbers import ACCURACY
from cl_bench.board.ranking import Board
from cl_bench.board.scoring import Column, Entrant

# Okabe and Ito's colours, which colour-blind readers can tell apart. Line styles take over when they run out.
_COLOURS = ("#0072B2", "#56B4E9", "#009E73", "#CC79A7", "#E69F00", "#D55E00", "#000000", "#999999")
_STYLES = ("-", "--", ":", "-.")
_MOST_POINTS = 200
_MOST_LEARNERS = len(_COLOURS) * len(_STYLES)


@dataclass
class Curve:
    tasks: np.ndarray
    mean: np.ndarray
    std: np.ndarray | None
    averaged: int  # How many evaluations each point is the mean of.


def curve(entrant: Entrant, column: Column, seeds: list[int], last_task: int | None) -> Curve | None:
    """Over the tasks that every seed has measured. A long series is averaged in runs, so that its trend shows."""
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
    width = 1 if len(shared) <= _MOST_POINTS else math.ceil(2 * len(shared) / _MOST_POINTS)
    starts = np.arange(0, len(shared), width)
    sizes = np.diff(starts, append=len(shared))
    values = np.add.reduceat(values, starts, axis=1) / sizes
    std = values.std(axis=0, ddof=1) if len(values) > 1 else None
    return Curve(np.add.reduceat(shared, starts) / sizes, values.mean(axis=0), std, width)


def draw(board: Board, column: Column, software: str) -> bytes | None:
    """A PNG, or None if nothing was measured."""
    table = board.tables[0]
    shown = {line.entrant for line in table.lines[:_MOST_LEARNERS]}
    # A learner keeps its colour from figure to figure, since the order here is the suite's.
    entrants = [entrant for entrant in board.entrants if entrant in shown]
    curves = {i: found for i, e in enumerate(entrants) if (found := curve(e, column, table.seeds, table.horizon))}
    if not curves:
        return None

    figure = Figure(figsize=(8, 4.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    handles = []
    for index, found in curves.items():
        colour, style = _COLOURS[index % len(_COLOURS)], _STYLES[index // len(_COLOURS)]
        marker = "o" if len(found.tasks) < 20 else ""
        handles += axes.plot(found.tasks, found.mean, color=colour, linestyle=style, marker=marker, ms=4, lw=1.5)
        if found.std is not None:
            axes.fill_between(
                found.tasks, found.mean - found.std, found.mean + found.std, color=colour, alpha=0.15, lw=0
            )

    means = np.concatenate([found.mean for found in curves.values()])
    if column.unit == ACCURACY:
        axes.yaxis.set_major_formatter(PercentFormatter(1.0))
    elif means.min() > 0 and means.max() > 30 * means.min():
        axes.set_yscale("log")
        axes.set_ylim(means.min() / 2, means.max() * 2)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    elif means.min() >= 0:
        axes.set_ylim(bottom=max(0.0, axes.get_ylim()[0]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    averaged = max(found.averaged for found in curves.values())
    axes.set_xlabel("task" if averaged == 1 else f"task (each point is the mean of up to {averaged} evaluations)")
    axes.set_ylabel(_plain(column.unit or column.name))
    seeds = "one seed" if len(table.seeds) == 1 else f"mean ± 1 s.d. over {len(table.seeds)} seeds"
    axes.set_title(_plain(f"{board.benchmark}: {column.name} ({seeds})"), loc="left", fontsize=11)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    title = f"first {_MOST_LEARNERS} rows" if len(board.entrants) > _MOST_LEARNERS else None
    # The leading space keeps matplotlib from hiding a name that begins with an underscore.
    labels = [f" {_plain(entrants[index].name, 32)}" for index in curves]
    columns = math.ceil(len(labels) / 16)
    figure.legend(handles, labels, loc="outside right center", frameon=False, fontsize=9, title=title, ncols=columns)

    png = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # A name may have letters that the font lacks.
        figure.savefig(png, format="png", metadata={"Software": software})
    return png.getvalue()


def _plain(text: str, longest: int = 90) -> str:
    """Cut to fit, and with no dollar sign left to start mathematics."""
    return (text if len(text) <= longest else f"{text[: longest - 1]}…").replace("$", r"\$")
