"""The inputs, as numbers. Whatever is fitted here is fitted on the first task's training rows alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cl_bench import InputError
from cl_bench_plugins.table.labels import NO_LABEL, Labels, unlike_labels
from cl_bench_plugins.table.reader import Reader, words_in
from cl_bench_plugins.table.roles import Roles
from cl_bench_plugins.table.settings import Scale
from cl_bench_plugins.table.sheet import Column, listing

_MOST_CATEGORIES = 1000


@dataclass(frozen=True)
class Columns:
    """Categories are kept as codes, and become one-hot a task at a time."""

    names: list[str]
    numbers: np.ndarray
    number_slots: np.ndarray
    hot_slots: np.ndarray  # For each row and categorical column, the input that is 1, or NO_LABEL.

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names),)

    @property
    def nbytes(self) -> int:
        return self.numbers.nbytes + self.hot_slots.nbytes

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        x = np.zeros((len(rows), len(self.names)), np.float32)
        x[:, self.number_slots] = self.numbers[rows]
        slots = self.hot_slots[rows]
        x[np.nonzero(slots != NO_LABEL)[0], slots[slots != NO_LABEL]] = 1
        return x


def read_inputs(reader: Reader, roles: Roles, first: np.ndarray) -> dict[Column, Labels | np.ndarray]:
    """Each input as numbers or as labels, according to what it holds in the rows `first`."""
    read: dict[Column, Labels | np.ndarray] = {}
    unfit: dict[Column, str] = {}
    for column in roles.inputs:
        numbers = reader.numbers(column)
        if column in roles.categorical:
            read[column] = reader.labels(column, numbers, can_fill=True)
        elif isinstance(column.cells, np.ndarray) or _holds_numbers(reader, column, numbers, first):
            hint = "If the column holds categories, list it in `categorical`."
            reader.note_gaps(column, np.isnan(numbers), can_fill=True, hint=hint)
            read[column] = numbers
        elif what := unlike_labels(column.cells) or _too_many(column.cells.iloc[first]):
            unfit[column] = what
        else:
            read[column] = reader.labels(column, numbers, can_fill=True)
    if unfit:
        faults = (f"column {column.name!r} holds {what}, such as {column.shown(0)}" for column, what in unfit.items())
        raise InputError(
            f"{'; '.join(faults)}. To leave such columns out, add to `ignore`: [{listing(c.name for c in unfit)}]. "
            "To give each value an input of its own, list its column in `categorical`."
        )
    return read


def encode_inputs(
    reader: Reader, read: dict[Column, Labels | np.ndarray], rows: np.ndarray, fit: np.ndarray
) -> Columns:
    """`rows` are the file's rows that are kept, and `fit` the first task's training rows."""
    names: list[str] = []
    numbers, number_slots, hot_slots = [], [], []
    for column, values in read.items():
        if isinstance(values, Labels):
            known = np.setdiff1d(values.codes[fit], [NO_LABEL])
            slots = np.full(len(values.names) + 1, NO_LABEL, np.int32)  # The last is for NO_LABEL itself.
            slots[known] = len(names) + np.arange(len(known))
            hot_slots.append(slots[values.codes[rows]])
            names += [f"{column.name}={values.names[code]}" for code in known]
            is_empty = not len(known)
        else:
            sample = values[fit][~np.isnan(values[fit])]
            if not (is_empty := not len(sample)):
                offset, spread = fit_scale(sample, reader.settings.scale)
                filled = np.where(np.isnan(values), sample.mean(), values)
                numbers.append(as_float32(reader, column, (filled - offset) / spread, rows))
                number_slots.append(len(names))
                names.append(column.name)
        if is_empty:
            raise InputError(
                f"column {column.name!r} has no value in the first task's training rows, so there is nothing to fill "
                "it in from. Leave it out with `ignore`."
            )
    return Columns(
        names,
        np.array(numbers, np.float32).reshape(-1, len(rows)).T,
        np.array(number_slots, int),
        np.array(hot_slots, np.int32).reshape(-1, len(rows)).T,
    )


def fit_scale(sample: np.ndarray, scale: Scale) -> tuple[float, float]:
    """What to subtract, and then divide by. A constant is only moved to 0."""
    if scale == "none":
        return 0.0, 1.0
    low, high = float(sample.min()), float(sample.max())
    if scale == "range" or low == high:
        return low, high - low or 1.0
    return float(sample.mean(dtype=float)), float(sample.std(dtype=float))


def as_float32(reader: Reader, column: Column, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    narrow = values[rows].astype(np.float32)
    if not np.isfinite(narrow).all():
        row = rows[np.isfinite(narrow).argmin()]
        raise InputError(f"{reader.sheet.place(column, row)}: {column.shown(row)} is too large for float32.")
    return narrow


def _holds_numbers(reader: Reader, column: Column, numbers: np.ndarray, first: np.ndarray) -> bool:
    cells = pd.Series(column.cells)
    for rows in (first, np.arange(len(numbers))):  # Later rows count only if the first are all missing.
        numeric, words = rows[~np.isnan(numbers[rows])], words_in(column, numbers, rows)
        if len(words) > len(numeric) > 0 and not unlike_labels(cells):
            raise InputError(
                f"{reader.sheet.place(column, words[0])}: {column.shown(words[0])} is text, but "
                f"{column.shown(numeric[0])} in {reader.sheet.row(numeric[0])} is a number. If the column holds "
                "categories, list it in `categorical`. Otherwise empty its cells of text, and set `missing`."
            )
        if len(words) or len(numeric):
            return len(numeric) >= len(words)
    if cells.eq("").all():
        raise InputError(f"column {column.name!r} is empty. Leave it out with `ignore`.")
    return False


def _too_many(cells: pd.Series) -> str | None:
    count = cells.nunique()
    return f"{count:,} different values in the first task alone" if count > _MOST_CATEGORIES else None
