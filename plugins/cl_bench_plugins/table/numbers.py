"""Reading text as numbers, however they are spelt."""

import functools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cl_bench import InputError
from cl_bench_plugins.table.sheet import Column, Sheet

_SAMPLED_CELLS = 500
_MISSING = re.compile(
    r"|na|n/a|n\.a\.|nan|nat|<na>|null|none|nil|missing|[+-]?inf(inity)?|[-\u2013\u2014?.]+|#.+[!?]|#n/a"
)
_UNIT = re.compile(r"([+-]?)([$€£¥₹]?) ?([+-]?[0-9][0-9.,' ]*?) ?([$€£¥₹%°]?(?:[^\W\d_][^\d\s]{0,6}[23]?)?)")
# A thousand and a bit with one decimal mark, and one and a bit with the other.
_EITHER = r"[^0-9]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9]*"
_IP_ADDRESS = r"([0-2]?[0-9]{1,2}\.){3}[0-2]?[0-9]{1,2}"  # Which could pass for billions.


def means_missing(text: str) -> bool:
    """Whether text, in a column of numbers, stands for no value."""
    return bool(_MISSING.fullmatch(text.casefold()))


class Numbers:
    """Reads a sheet's columns. One whose own cells do not show its decimal mark takes that of the others."""

    def __init__(self, sheet: Sheet, columns: Sequence[Column], decimal: str | None) -> None:
        self._sheet, self._columns, self._decimal = sheet, columns, decimal
        self._shown_mark = functools.cache(_shown_mark)

    def of(self, column: Column) -> np.ndarray:
        """float64, with NaN wherever a cell is not a finite number."""
        if isinstance(column.cells, np.ndarray):
            values = column.cells.astype(float)
        else:
            values = parse(column.cells, self._decimal or self._shown_mark(column) or self._borrowed_mark(column))
        values[np.isinf(values)] = np.nan
        return values

    def _borrowed_mark(self, column: Column) -> str:
        cells = pd.Series(column.cells)
        marked = np.flatnonzero(_has(cells, ",") | _has(cells, "."))
        unclear = marked[_matches(cells.iloc[marked], _EITHER)]
        if not len(unclear):
            return "."
        marks = {mark for other in self._columns if (mark := self._shown_mark(other))}
        if len(marks) == 1:
            return marks.pop()
        if not marks and self._sheet.separator != ";" and not _has(cells.iloc[unclear], ",").any():
            return "."
        raise InputError(
            f"{self._sheet.place(column, unclear[0])}: {column.shown(unclear[0])} is ambiguous, since its mark may "
            'be a decimal one or may separate thousands. Set `decimal` to "." or ",".'
        )


def parse(cells: pd.Series, mark: str) -> np.ndarray:
    """NaN where a cell is not a number. A unit is taken off if most cells have it, and it is the only one."""
    values = _bare(cells, mark)
    odd = np.flatnonzero(np.isnan(values))
    if len(odd):
        codes, distinct = pd.factorize(cells.iloc[odd])
        others = pd.Series(distinct)
        found = _bare(_undressed(others, np.bincount(codes), len(cells) - len(odd)), mark)
        for number, word in enumerate(["false", "true"]):
            found[others.str.lower().eq(word).to_numpy(bool)] = number
        values[odd] = found[codes]
    return values


def _bare(cells: pd.Series, mark: str) -> np.ndarray:
    """The cells that are digits, perhaps in groups, with no more than a sign, a decimal mark and an exponent."""
    between = ",' " if mark == "." else ".' "
    plain = rf"([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    lakhs = "(,[0-9]{2})*" if mark == "." else ""
    grouped = rf"[1-9][0-9]{{0,2}}{lakhs}([{between}][0-9]{{3}})+([{mark}][0-9]*)?"
    is_number = _matches(cells, rf"[+-]?({plain}|{grouped})")
    numbers = cells if is_number.all() else cells[is_number]
    for old, new in [*((character, "") for character in between), (mark, ".")]:
        if old != new and _has(numbers, old).any():
            numbers = numbers.str.replace(old, new, regex=False)
    values = np.full(len(cells), np.nan)
    values[is_number] = numbers.astype("float64[pyarrow]").to_numpy(float)
    return values


def _undressed(cells: pd.Series, counts: np.ndarray, bare: int) -> pd.Series:
    """Without units, and with ordinary signs. A column has each cell `counts` times, beside `bare` bare numbers."""
    if not _matches(cells, "[ -~]*").all():
        cells = cells.str.replace("([0-9])[¹²³⁰⁴-⁹]", r"\1^", regex=True)  # Or 10³ would be normalised to 103.
        cells = cells.str.normalize("NFKC").astype(cells.dtype)
        cells = cells.str.replace("[\u2212\u2013]", "-", regex=True).str.replace("\u2019", "'", regex=False)
    if _has(cells, ")").any() or cells.str.endswith("-").any():
        cells = cells.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)
    parts = filter(None, map(_UNIT.fullmatch, cells.iloc[:_SAMPLED_CELLS]))
    units = {(part[2], part[4]) for part in parts} - {("", "")}
    if len(units) != 1:
        return cells
    before, after = units.pop()
    has_unit = _has(cells, before) & cells.str.endswith(after).to_numpy(bool)
    if counts[has_unit].sum() <= bare or has_unit.sum() < 2:
        return cells
    stripped = cells.str.removesuffix(after) if after else cells
    return (stripped.str.replace(before, "", n=1, regex=False) if before else stripped).str.strip()


def _shown_mark(column: Column) -> str | None:
    """The decimal mark under which more of a column's unambiguous cells are numbers."""
    if isinstance(column.cells, np.ndarray):
        return None
    for cells in (column.cells.iloc[:_SAMPLED_CELLS], column.cells):
        has_comma = _has(cells, ",")
        marked = cells[has_comma | _has(cells, ".")]
        clear = marked[~_matches(marked, f"({_EITHER}|{_IP_ADDRESS})")].iloc[:_SAMPLED_CELLS]
        if not len(clear):
            continue
        points = np.isfinite(parse(clear, ".")).sum()
        commas = 0 if points == len(clear) else np.isfinite(parse(clear, ",")).sum()
        if points != commas:
            return "." if points > commas else ","
    return None


def _matches(cells: pd.Series, pattern: str) -> np.ndarray:
    return cells.str.fullmatch(pattern).to_numpy(bool)


def _has(cells: pd.Series, text: str) -> np.ndarray:
    return cells.str.contains(text, regex=False).to_numpy(bool)
