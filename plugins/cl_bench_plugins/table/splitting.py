"""Cutting rows into tasks, and each task into training and held-out rows."""

import numpy as np

from cl_bench import InputError
from cl_bench_plugins.table.settings import Settings
from cl_bench_plugins.table.sheet import Column, Sheet

_FEWEST_GROUPED_ROWS = 5


def task_bounds(rows: np.ndarray, task_codes: np.ndarray | None, settings: Settings) -> np.ndarray:
    """Task t has `rows[bounds[t - 1] : bounds[t]]`."""
    if task_codes is not None:
        return np.concatenate([[0], np.flatnonzero(np.diff(task_codes[rows])) + 1, [len(rows)]])
    starts = np.arange(0, len(rows), settings.task_size)
    # The last task is the one ranked on, so it must not be a handful of rows.
    if len(starts) > 1 and len(rows) - starts[-1] < max(settings.task_size / 2, 2 if settings.held_out else 1):
        starts = starts[:-1]
    return np.append(starts, len(rows))


def split(start: int, stop: int, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """A task's training and held-out positions. A share above 0 leaves at least one row on each side."""
    size = stop - start
    count = min(max(round(size * settings.held_out), 1), size - 1) if settings.held_out else 0
    is_held_out = np.zeros(size, bool)
    if settings.held_out_rows == "last":
        is_held_out[size - count :] = True
    elif count:
        is_held_out[np.arange(1, count + 1) * size // count - 1] = True
    return start + np.flatnonzero(~is_held_out), start + np.flatnonzero(is_held_out)


def check_tasks(
    sheet: Sheet, column: Column | None, rows: np.ndarray, bounds: np.ndarray, values: int, settings: Settings
) -> None:
    """`values` is how many different ones the task column has."""
    sizes = np.diff(bounds)
    if column and len(sizes) > values and np.median(sizes) < _FEWEST_GROUPED_ROWS:
        raise InputError(
            f"the rows are not grouped by {column.name!r}: its {values:,} values take turns {len(sizes):,} times, and "
            "rows stay in the file's order. Sort the file by that column, or give `task_size` instead of `task_column`."
        )
    if settings.held_out and sizes.min() < 2:
        row = rows[bounds[sizes.argmin()]]
        where = f"{sheet.place(column, row)}: {column.shown(row)}" if column else sheet.row(row)
        raise InputError(
            f"{where} makes a task of one row, which cannot be both learned and held out. "
            f"Change `{'task_column' if column else 'task_size'}`, or set `held_out` to 0."
        )
