"""Reading a sheet's columns as numbers or labels, and applying the policy for cells that have neither."""

import numpy as np

from cl_bench import InputError
from cl_bench_plugins.table.labels import NO_LABEL, Labels, read_labels
from cl_bench_plugins.table.numbers import Numbers, means_missing
from cl_bench_plugins.table.roles import Roles
from cl_bench_plugins.table.settings import Settings
from cl_bench_plugins.table.sheet import Column, Sheet

DROP_OR_FILL = "Set `missing` to drop to leave such rows out, or to fill to fill in their inputs."
DROP = "Set `missing` to drop to leave such rows out."


class Reader:
    """`kept` marks the rows that the columns read so far have not ruled out."""

    def __init__(self, sheet: Sheet, roles: Roles, settings: Settings) -> None:
        self.sheet, self.settings = sheet, settings
        self.kept = np.ones(roles.rows, bool)
        self.numbers = Numbers(sheet, [*roles.inputs, *roles.targets], settings.decimal).of

    def labels(self, column: Column, numbers: np.ndarray, can_fill: bool) -> Labels:
        labels = read_labels(self.sheet, column, numbers, self.settings.spellings)
        self.note_gaps(column, labels.codes == NO_LABEL, can_fill)
        return labels

    def note_gaps(self, column: Column, is_gap: np.ndarray, can_fill: bool, hint: str = "") -> None:
        if not is_gap.any():
            return
        if self.settings.missing != "error":
            if self.settings.missing == "drop" or not can_fill:
                self.kept &= ~is_gap
            return
        first, others = int(is_gap.argmax()), int(is_gap.sum()) - 1
        if column.holds_images:
            fault, hint = "a pixel is not a finite number", ""
        elif isinstance(column.cells, np.ndarray) or means_missing(column.cells.iloc[first]):
            fault, hint = f"the value is missing: found {column.shown(first)}", ""
        else:
            fault = f"{column.shown(first)} is not a number"
        more = f" ({others:,} more in this column)" if others else ""
        fix = DROP_OR_FILL if can_fill else DROP
        if first == 0 and not others and self.sheet.separator:
            hint = f"If this row holds units, or is a second header, drop it. {hint}"
        raise InputError(f"{self.sheet.place(column, first)}: {fault}{more}. {fix} {hint}".strip())


def words_in(column: Column, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Those of `rows` whose cells are neither numbers nor a way of saying that one is missing."""
    if isinstance(column.cells, np.ndarray):
        return rows[:0]
    others = rows[np.isnan(numbers[rows])]
    codes, distinct = column.cells.iloc[others].factorize()
    return others[~np.array([means_missing(text) for text in distinct.tolist()], bool)[codes]]
