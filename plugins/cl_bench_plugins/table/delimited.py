"""Reading CSV, TSV and their like, as text: what a cell means is decided later."""

import io
import re

import numpy as np
import pandas as pd

from cl_bench import InputError
from cl_bench_plugins.table.decoding import decode
from cl_bench_plugins.table.header import Header, find_header
from cl_bench_plugins.table.settings import Settings
from cl_bench_plugins.table.sheet import Column, Sheet, text_cells

_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_REMARK = "(# |```).*"
_TOO_MANY_CELLS = "has more cells than the header. Put quotes around any cell that holds the separator, {!r}."


def read_delimited(data: bytes, settings: Settings) -> Sheet:
    text = decode(data, settings.encoding, (*settings.target, *settings.features, *settings.ignore))
    if not text or text.isspace():
        raise InputError("the file is empty.")
    header = find_header(text, settings)
    cells = _cells(text[header.end :], header)
    named, beyond = cells[: len(header.names)], cells[len(header.names) :]

    if len(strays := np.flatnonzero(_any_filled(beyond))):
        raise InputError(f"row {header.row + strays[0] + 1} {_TOO_MANY_CELLS.format(header.separator)}")
    is_data = _any_filled(named)
    if header.row:  # Files that were joined end to end repeat it.
        is_data &= _any_differs(named, header.names)
    is_data &= _any_filled(named[1:]) | ~named[0].str.fullmatch(_REMARK).to_numpy(bool)
    positions = np.flatnonzero(is_data)
    if len(positions) > 1 and _is_summary(named, positions[-1]):
        positions = positions[:-1]

    columns: list[Column] = []
    for number, (name, column) in enumerate(zip(header.names, named, strict=True), 1):
        # A nameless column in front holds row labels, as pandas and R write them.
        if name or (columns and column.ne("").any()):
            kept = column if len(positions) == len(column) else column.iloc[positions]
            columns.append(Column(name or str(number), kept))
    return Sheet(columns, positions + header.row + 1, header.separator)


def _cells(body: str, header: Header) -> list[pd.Series]:
    """With a spare column, since pandas lets an overlong row pass where it starts a chunk."""
    first_row = header.separator.join(f"c{index}" for index in range(header.cells + 1))
    source = io.BytesIO(f"{first_row}\n".encode() + body.encode())
    try:
        frame = pd.read_csv(
            source,
            sep=header.separator,
            engine="c",
            dtype="large_string[pyarrow]",  # For this type alone pandas makes no Python object for each cell.
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            message = f"row {header.row + int(found[1]) - 1} {_TOO_MANY_CELLS.format(header.separator)}"
        elif found := re.search(r"inside string starting at row (\d+)", str(error)):
            message = f"row {header.row + int(found[1])} opens a quote that never closes."
        else:
            message = f"it cannot be read as a table: {error}"
        raise InputError(message) from None
    return [text_cells(column) for _, column in frame.items()]


def _any_filled(columns: list[pd.Series]) -> np.ndarray:
    return _any_differs(columns, [""] * len(columns))


def _any_differs(columns: list[pd.Series], row: list[str]) -> np.ndarray:
    return np.any([column.ne(text).to_numpy(bool) for column, text in zip(columns, row, strict=True)], axis=0)


def _is_summary(columns: list[pd.Series], position: int) -> bool:
    """Whether a row starts with a word such as "Total" that its column holds nowhere else."""
    column = next(column for column in columns if column.iloc[position])
    word = column.iloc[position]
    return bool(_SUMMARY.fullmatch(word)) and column.eq(word).sum() == 1
