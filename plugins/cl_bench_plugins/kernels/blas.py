"""Matrix products, through the BLAS that SciPy ships or through `tiles`."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from cl_bench_plugins.kernels.compiler import helper
from cl_bench_plugins.kernels.matrix import Matrix, pointer, row, transposed
from cl_bench_plugins.kernels.tiles import Finish, is_tiled, tiled_product

_PLAIN, _TRANSPOSED = ord("N"), ord("T")


def _routine(name: str) -> Any:
    """A Fortran routine that takes a tuple of arguments. It is linked by name, so that its callers can be cached."""
    symbol = f"cl_bench_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))

    @intrinsic
    def call(_context: Any, given: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            # All go by reference. On a little-endian machine an int64 serves as a char or an integer of either width.
            references = [
                builder.bitcast(
                    value if isinstance(kind, types.CPointer) else cgutils.alloca_once_value(builder, value),
                    cgutils.voidptr_t,
                )
                for kind, value in zip(given, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            ]
            signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(references))
            builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), references)

        return types.void(given), generate

    return call


_sgemm, _sgemv = _routine("sgemm"), _routine("sgemv")


@helper
def _row_times(a: Matrix, b: Matrix, out: Matrix, scale: np.float32, keep: np.float32) -> None:
    # Fortran reads rows as columns, so a matrix with contiguous rows is already transposed for it.
    if b.column_step == 1 and b.row_step >= b.columns:
        mode, height, width, step = _PLAIN, b.columns, b.rows, b.row_step
    else:
        mode, height, width, step = _TRANSPOSED, b.rows, b.columns, b.column_step
    if height == 1 and step == 1:  # One long contiguous vector is far faster than many of length 1.
        mode, height, width, step = _PLAIN + _TRANSPOSED - mode, width, 1, width
    x, y = pointer(a.address), pointer(out.address)
    _sgemv((mode, height, width, scale, pointer(b.address), step, x, a.column_step, keep, y, out.column_step))


@helper
def _outer(a: Matrix, b: Matrix, out: Matrix, scale: np.float32, keep: np.float32) -> None:
    right = row(b, 0)
    for i in range(out.rows):
        left, result = scale * row(a, i)[0], row(out, i)
        if keep:
            for j in range(out.columns):
                result[j] += left * right[j]
        else:
            for j in range(out.columns):
                result[j] = left * right[j]


@helper
def blas_product(a: Matrix, b: Matrix, out: Matrix, scale: np.float32, add: bool) -> None:
    keep = np.float32(add)
    if a.columns == 1 and out.columns > 1 and b.column_step == 1:
        _outer(a, b, out, scale, keep)
    elif a.columns == 1 and a.row_step == 1 and out.row_step == 1:
        _outer(transposed(b), transposed(a), transposed(out), scale, keep)
    elif out.rows == 1:
        _row_times(a, b, out, scale, keep)
    elif out.columns == 1:
        _row_times(transposed(b), transposed(a), transposed(out), scale, keep)
    else:
        a_is_plain, b_is_plain = (
            a.column_step == 1 and a.row_step >= a.columns,
            b.column_step == 1 and b.row_step >= b.columns,
        )
        a_mode, a_step = (_PLAIN, a.row_step) if a_is_plain else (_TRANSPOSED, a.column_step)
        b_mode, b_step = (_PLAIN, b.row_step) if b_is_plain else (_TRANSPOSED, b.column_step)
        left, right, result = pointer(a.address), pointer(b.address), pointer(out.address)
        _sgemm(
            (
                b_mode,
                a_mode,
                out.columns,
                out.rows,
                a.columns,
                scale,
                right,
                b_step,
                left,
                a_step,
                keep,
                result,
                out.row_step,
            )
        )


@helper
def product(a: Matrix, b: Matrix, out: Matrix, scale: np.float32, add: bool) -> None:
    """Sets `out`, whose rows are contiguous, to `scale * a @ b`, or adds that to it."""
    if is_tiled(a, out):
        tiled_product(a, b, out, Finish(scale, add, False, 0))
    else:
        blas_product(a, b, out, scale, add)


@helper
def multiply(a: Matrix, b: Matrix, out: Matrix) -> None:
    product(a, b, out, np.float32(1), False)


@helper
def multiply_add(a: Matrix, b: Matrix, out: Matrix) -> None:
    product(a, b, out, np.float32(1), True)
