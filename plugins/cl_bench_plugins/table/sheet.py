"""A file's columns before their cells are interpreted, whatever its format."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

TEXT = pd.StringDtype("pyarrow")
_LISTED = 12


@dataclass(frozen=True, eq=False)
class Column:
    """`cells` is a series of trimmed text, where "" is an empty cell, or an array of numbers or of images."""

    name: str
    cells: pd.Series | np.ndarray
    array: str | None = None  # The matrix that it is a column of, whose name selects all its columns.
    fault: str | None = None  # Why it cannot be read, which matters only if it is used.

    @property
    def holds_images(self) -> bool:
        return self.cells.ndim > 1

    def shown(self, position: int) -> str:
        if isinstance(self.cells, np.ndarray):
            return str(self.cells[position])
        text = self.cells.iloc[position]
        return repr(text if len(text) <= 60 else f"{text[:60]}...") if text else "an empty cell"


@dataclass(frozen=True)
class Sheet:
    columns: list[Column]
    row_numbers: np.ndarray | None = None  # As a spreadsheet shows them. Binary files go by index instead.
    separator: str | None = None

    def row(self, position: int) -> str:
        return f"row index {position}" if self.row_numbers is None else f"row {self.row_numbers[position]}"

    def place(self, column: Column, position: int) -> str:
        return f"{self.row(position)}, column {column.name!r}"


def text_cells(values: pd.Series | np.ndarray | list[str]) -> pd.Series:
    return pd.Series(values, dtype=TEXT).fillna("").str.strip()


def folded(name: str) -> str:
    """What is left of a name when case, spacing and punctuation between its words do not count, nor NumPy's #."""
    return (
        re.sub(r"[\s_\-\u200b\ufeff]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip().removeprefix("# ")
    )


def listing(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:_LISTED]) + (", ..." if len(quoted) > _LISTED else "")
