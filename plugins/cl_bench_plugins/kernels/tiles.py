"""A matrix product for processors whose widest vectors are AVX2's.

At the sizes here, a general BLAS spends much of its time copying its operands, and leaves ReLU to another pass over
memory. This copies at most a narrow panel of the right operand, keeps a tile of the result in registers, and applies
ReLU as it stores the tile. Other processors use BLAS alone.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cl_bench_plugins.kernels.compiler import helper
from cl_bench_plugins.kernels.matrix import Matrix, columns, pointer, row, rows

LANES = 8
_PANEL_WIDTH, _PANEL_DEPTH = 3 * LANES, 208  # A panel takes 20 KB of the first-level cache.
_FEW_ROWS = 32
_BAND_ROWS = 256  # So many rows of the left operand stay in the second-level cache from panel to panel.
_LARGEST_LEFT_OPERAND = 2**17

_FEATURES = binding.get_host_cpu_features()
_SUITS_THIS_PROCESSOR = bool(
    _FEATURES.get("avx2") and _FEATURES.get("fma") and not _FEATURES.get("avx512f") and not numba.config.CPU_NAME
)

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class Finish(NamedTuple):
    """What is done to each entry of a product as it is stored."""

    scale: np.float32
    add: bool  # To what is there.
    relu: bool
    gate: int  # Unless 0, the entry becomes zero where the float this many bytes away is not positive.


class _Emitter:
    """The few LLVM instructions that a tile is made of."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        self._fma = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fma.v{LANES}f32")

    def at(self, matrix: Matrix, i: Any, j: Any) -> Any:
        """A pointer to an entry. The matrix's fields are LLVM values."""
        builder = self.builder
        offset = builder.add(builder.mul(i, matrix.row_step), builder.mul(j, matrix.column_step))
        return builder.gep(builder.inttoptr(matrix.address, _FLOAT.as_pointer()), [offset])

    def vector_at(self, start: Any, index: int) -> Any:
        return self.builder.bitcast(self.builder.gep(start, [_INDEX(index * LANES)]), _VECTOR.as_pointer())

    def spread(self, scalar: Any) -> Any:
        first = self.builder.insert_element(_VECTOR(ir.Undefined), scalar, _INDEX(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.call(self._fma, [a, b, c])

    def put(self, value: Any, place: Any, finish: Finish) -> None:
        """For a vector or a single float. The finish's fields are LLVM values."""
        builder, zero = self.builder, value.type(None)
        result = cgutils.alloca_once_value(builder, value)
        with builder.if_then(finish.add):
            builder.store(builder.fadd(value, builder.load(place, align=4)), result)
        value = builder.load(result)
        with builder.if_then(finish.relu):
            builder.store(builder.select(builder.fcmp_ordered("<", value, zero), zero, value), result)
        with builder.if_then(builder.icmp_signed("!=", finish.gate, _INDEX(0))):
            gate = builder.load(cgutils.pointer_add(builder, place, finish.gate), align=4)
            builder.store(builder.select(builder.fcmp_ordered("<=", gate, zero), zero, value), result)
        builder.store(builder.load(result), place, align=4)


def _tile(height: int, vectors: int) -> Any:
    """Computes up to `height` rows of `out`, which is at most `vectors` wide. All of those can be read in `b`."""

    @intrinsic
    def tile(_context: Any, a: Any, b: Any, out: Any, finish: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            a, b, out = (Matrix(*cgutils.unpack_tuple(builder, argument)) for argument in arguments[:3])
            emit, zero, finish = _Emitter(builder), _INDEX(0), Finish(*cgutils.unpack_tuple(builder, arguments[3]))
            has_row = [builder.icmp_signed("<", _INDEX(i), out.rows) for i in range(height)]
            # A row that is not there is computed from the first, and not stored.
            a_rows = [builder.select(has_row[i], _INDEX(i), zero) for i in range(height)]
            sums = [[cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(vectors)] for _ in range(height)]
            with cgutils.for_range(builder, a.columns) as loop:
                right = [builder.load(emit.vector_at(emit.at(b, loop.index, zero), j), align=4) for j in range(vectors)]
                for i in range(height):
                    left = emit.spread(builder.load(emit.at(a, a_rows[i], loop.index)))
                    for j in range(vectors):
                        builder.store(emit.fma(left, right[j], builder.load(sums[i][j])), sums[i][j])

            last_width = builder.sub(out.columns, _INDEX((vectors - 1) * LANES))
            for i in range(height):
                with builder.if_then(has_row[i], likely=True):
                    start = emit.at(out, _INDEX(i), zero)
                    *whole, last = (builder.fmul(builder.load(total), emit.spread(finish.scale)) for total in sums[i])
                    for j, value in enumerate(whole):
                        emit.put(value, emit.vector_at(start, j), finish)
                    with builder.if_else(builder.icmp_signed("==", last_width, _INDEX(LANES))) as (full, partial):
                        with full:
                            emit.put(last, emit.vector_at(start, vectors - 1), finish)
                        with partial, cgutils.for_range(builder, last_width) as lane:
                            place = builder.gep(start, [builder.add(lane.index, _INDEX((vectors - 1) * LANES))])
                            emit.put(builder.extract_element(last, lane.index), place, finish)

        return types.void(a, b, out, finish), generate

    return tile


# Each fills most of the sixteen vector registers.
_wide_tile, _middle_tile, _narrow_tile = _tile(4, 3), _tile(6, 2), _tile(8, 1)


@intrinsic
def _panel_on_stack(_context: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        memory = cgutils.alloca_once(builder, _FLOAT, size=_PANEL_WIDTH * _PANEL_DEPTH)
        memory.align = 64
        return builder.ptrtoint(memory, _INDEX)

    return types.int64(), generate


@helper
def is_tiled(a: Matrix, out: Matrix) -> bool:
    """BLAS is left the vectors, and the matrices that are too large for the cache."""
    is_matrix = min(out.rows, out.columns, a.columns) > 1
    return _SUITS_THIS_PROCESSOR and is_matrix and a.rows * a.columns <= _LARGEST_LEFT_OPERAND


@helper
def _copy_panel(b: Matrix, panel: Matrix) -> None:
    """Pads its rows with zeros to whole vectors."""
    if b.column_step == 1 and b.columns == _PANEL_WIDTH:
        for k in range(b.rows):
            old, new = row(b, k), row(panel, k)
            for j in range(_PANEL_WIDTH):
                new[j] = old[j]
        return
    new = pointer(panel.address)
    for j in range(-(-b.columns // LANES) * LANES):
        old = pointer(columns(b, j, j + 1).address)
        for k in range(b.rows):
            new[k * _PANEL_WIDTH + j] = old[k * b.row_step] if j < b.columns else np.float32(0)


@helper
def _band_product(a: Matrix, b: Matrix, out: Matrix, finish: Finish) -> None:
    panel = Matrix(_panel_on_stack(), _PANEL_DEPTH, _PANEL_WIDTH, _PANEL_WIDTH, 1)
    depth = -(-a.columns // -(-a.columns // _PANEL_DEPTH))  # In equal parts.
    for k in range(0, a.columns, depth):
        left, is_last = columns(a, k, min(k + depth, a.columns)), k + depth >= a.columns
        now = Finish(finish.scale, finish.add or k > 0, finish.relu and is_last, finish.gate if is_last else 0)
        for j in range(0, out.columns, _PANEL_WIDTH):
            strip = columns(out, j, min(j + _PANEL_WIDTH, out.columns))
            right = columns(rows(b, k, k + left.columns), j, j + strip.columns)
            if right.column_step != 1 or right.columns % LANES or out.rows > _FEW_ROWS:
                _copy_panel(right, panel)
                right = panel
            if strip.columns > 2 * LANES:
                for i in range(0, out.rows, 4):
                    _wide_tile(rows(left, i, out.rows), right, rows(strip, i, out.rows), now)
            elif strip.columns > LANES:
                for i in range(0, out.rows, 6):
                    _middle_tile(rows(left, i, out.rows), right, rows(strip, i, out.rows), now)
            else:
                for i in range(0, out.rows, 8):
                    _narrow_tile(rows(left, i, out.rows), right, rows(strip, i, out.rows), now)


@helper
def tiled_product(a: Matrix, b: Matrix, out: Matrix, finish: Finish) -> None:
    for start in range(0, out.rows, _BAND_ROWS):
        stop = min(start + _BAND_ROWS, out.rows)
        _band_product(rows(a, start, stop), b, rows(out, start, stop), finish)
