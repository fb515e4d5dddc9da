"""Views of float32 memory that cost nothing to make, for use inside kernels."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from cl_bench_plugins.kernels.compiler import Table, helper

FLOAT_BYTES = 4


class Matrix(NamedTuple):
    """Steps count floats. Whoever makes one must keep its array alive."""

    address: int
    rows: int
    columns: int
    row_step: int
    column_step: int


def matrix_of(array: np.ndarray) -> Matrix:
    """For a two-dimensional float32 array whose rows are contiguous."""
    rows, columns = array.shape
    if array.dtype != np.float32 or not array.flags.c_contiguous:
        raise TypeError("a kernel needs a contiguous float32 array")
    return Matrix(array.ctypes.data, rows, columns, columns, 1)


def table_of(matrices: Iterable[Matrix]) -> Table:
    """A list of matrices in a form that a kernel can index with `pick`."""
    return np.array(list(matrices), np.int64).reshape(-1, len(Matrix._fields))


@intrinsic
def pointer(_context: Any, _address: Any) -> Any:
    result = types.CPointer(types.float32)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64), generate


@helper
def pick(table: Table, index: int) -> Matrix:
    return Matrix(table[index, 0], table[index, 1], table[index, 2], table[index, 3], table[index, 4])


@helper
def row(m: Matrix, index: int) -> Any:
    """A pointer to a row's first value."""
    return pointer(m.address + FLOAT_BYTES * index * m.row_step)


@helper
def rows(m: Matrix, start: int, stop: int) -> Matrix:
    return Matrix(m.address + FLOAT_BYTES * start * m.row_step, stop - start, m.columns, m.row_step, m.column_step)


@helper
def columns(m: Matrix, start: int, stop: int) -> Matrix:
    return Matrix(m.address + FLOAT_BYTES * start * m.column_step, m.rows, stop - start, m.row_step, m.column_step)


@helper
def transposed(m: Matrix) -> Matrix:
    return Matrix(m.address, m.columns, m.rows, m.column_step, m.row_step)


@helper
def span(m: Matrix) -> int:
    """The floats from its first value to its last, with any that lie between its rows."""
    return (m.rows - 1) * m.row_step + m.columns if m.rows else 0


@helper
def copy(source: Matrix, target: Matrix) -> None:
    is_one_run = source.columns == source.row_step == target.row_step
    for i in range(1 if is_one_run else source.rows):
        old, new = row(source, i), row(target, i)
        for j in range(span(source) if is_one_run else source.columns):
            new[j] = old[j]


@helper
def fill(m: Matrix, value: np.float32) -> None:
    is_one_run = m.columns == m.row_step
    for i in range(1 if is_one_run else m.rows):
        values = row(m, i)
        for j in range(span(m) if is_one_run else m.columns):
            values[j] = value
