"""Reading a file of any of the formats, which its first bytes tell apart."""

import gzip
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from cl_bench import InputError
from cl_bench_plugins.table.delimited import read_delimited
from cl_bench_plugins.table.settings import Settings
from cl_bench_plugins.table.sheet import TEXT, Column, Sheet, text_cells

_SAVE_AS = "Save the table as CSV, TSV, Parquet or NPZ."
_OTHER_FORMATS = {b"\xd0\xcf\x11\xe0": "an Excel workbook", b"\x93NUM": "a single NumPy array"}


def read_sheet(path: Path, settings: Settings) -> Sheet:
    try:
        with path.open("rb") as file:
            start = file.read(4)
        if start in _OTHER_FORMATS:
            raise InputError(f"it is {_OTHER_FORMATS[start]}. {_SAVE_AS}")
        if start == b"PAR1":
            return _read_parquet(path)
        if start == b"PK\x03\x04":
            return _read_npz(path)
        data = gzip.decompress(path.read_bytes()) if start.startswith(b"\x1f\x8b") else path.read_bytes()
    except InputError:
        raise
    except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"it cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    return read_delimited(data, settings)


def _read_parquet(path: Path) -> Sheet:
    frame = pd.read_parquet(path)
    frame = frame.reset_index([name for name in frame.index.names if name not in (None, *frame)])
    return Sheet([column for name, values in frame.items() for column in _from_series(str(name), values)])


def _from_series(name: str, values: pd.Series) -> list[Column]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object).infer_objects()
    if pd.api.types.is_numeric_dtype(values):
        return _from_array(name, values.to_numpy(float, na_value=np.nan) if values.hasnans else values.to_numpy())
    first = next(iter(values.dropna().iloc[:1]), None)
    if isinstance(first, np.ndarray):
        rows = [np.full(len(first), np.nan) if row is None else row for row in values]
        if first.dtype.kind in "biuf" and len(set(map(len, rows))) == 1:
            return _from_array(name, np.stack(rows))
    if isinstance(first, np.ndarray | dict | list):
        return [Column(name, np.empty(0), fault="holds nested values, or lists of different lengths")]
    try:
        return [Column(name, text_cells(values.astype(TEXT)))]
    except ValueError:
        return [Column(name, np.empty(0), fault="holds binary data")]


def _read_npz(path: Path) -> Sheet:
    columns = []
    with np.load(path, allow_pickle=False) as arrays:
        if not all(name.endswith(".npy") for name in arrays.zip.namelist()):
            raise InputError(f"it is a workbook or a zip archive, and not of NumPy arrays. {_SAVE_AS}")
        for name in arrays.files:
            try:
                columns += _from_array(name, arrays[name])
            except ValueError as error:
                pickled = "holds Python objects, which are never unpickled. Save it with .astype(str) or .astype(float)"
                fault = pickled if "pickle" in str(error) else f"cannot be read: {error}"
                columns.append(Column(name, np.empty(0), fault=fault))
    return Sheet(columns)


def _from_array(name: str, array: np.ndarray, matrix: str | None = None) -> list[Column]:
    if array.ndim == 0 or 0 in array.shape[1:]:
        return []
    if array.dtype.names:
        return [column for field in array.dtype.names for column in _from_array(field, array[field], name)]
    if array.ndim == 2:
        by_column = enumerate(np.ascontiguousarray(array.T))
        return [column for index, values in by_column for column in _from_array(f"{name}[{index}]", values, name)]
    if array.dtype.kind in "biuf":
        if array.ndim == 1 and (array.dtype.char == "e" or not array.dtype.isnative):  # pandas takes neither.
            array = array.astype(float)
        return [Column(name, array, matrix)]
    if array.ndim == 1 and array.dtype.kind in "USM":
        text = np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array.astype(str)
        return [Column(name, text_cells(text), matrix)]
    return [Column(name, np.empty(0), matrix, fault=f"holds values of type {array.dtype}")]
