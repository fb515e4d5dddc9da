"""A matrix product for processors with AVX2 or AVX-512.

At the sizes here, a general BLAS spends much of its time copying its operands, and leaves ReLU to another pass over
memory. This copies at most a narrow panel of the right operand, keeps a tile of the result in registers, and applies
ReLU as it stores the tile. Other processors use BLAS alone.
"""

import itertools
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cl_bench_plugins.kernels.compiler import helper
from cl_bench_plugins.kernels.matrix import Matrix, columns, pointer, row, rows

_FEATURES = {} if numba.config.CPU_NAME else binding.get_host_cpu_features()
_SUITS_THIS_PROCESSOR = bool(_FEATURES.get("avx2") and _FEATURES.get("fma"))
_HAS_AVX512 = bool(_FEATURES.get("avx512f"))

_LANES, _FEWEST_LANES = 16 if _HAS_AVX512 else 8, 8
_PANEL_WIDTH = 3 * _LANES
# With AVX2 a panel takes 20 KB of the first-level cache. With AVX-512 it has OpenBLAS's depth, to round as that does.
_PANEL_DEPTH = 448 if _HAS_AVX512 else 208
_WIDE_ROWS, _MIDDLE_ROWS, _NARROW_ROWS = (8, 12, 8) if _HAS_AVX512 else (4, 6, 8)  # To fill the vector registers.
_FEW_ROWS = 32
_COLUMNS_AHEAD = 12  # How far ahead a transposed left operand is prefetched.
_BAND_ROWS = 1024 if _HAS_AVX512 else 256  # So many rows of the left operand stay in the second-level cache.
_LARGEST_LEFT_OPERAND = 2**17
_LARGEST_SMALL_PRODUCT = 100**3 if _HAS_AVX512 else 0  # Up to so many multiplications, OpenBLAS copies nothing.

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(64)


class Finish(NamedTuple):
    """What is done to each entry of a product as it is stored."""

    scale: np.float32
    add: bool  # To what is there.
    relu: bool
    gate: int  # Unless 0, the entry becomes zero where the float this many bytes away is not positive.


class _Emitter:
    """The few LLVM instructions that a tile is made of."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder, self.lanes, self.vector = builder, lanes, ir.VectorType(_FLOAT, lanes)
        signature = ir.FunctionType(self.vector, [self.vector] * 3)
        self._fma = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fma.v{lanes}f32")

    def at(self, matrix: Matrix, i: Any, j: Any) -> Any:
        """A pointer to an entry. The matrix's fields are LLVM values."""
        builder = self.builder
        offset = builder.add(builder.mul(i, matrix.row_step), builder.mul(j, matrix.column_step))
        return builder.gep(builder.inttoptr(matrix.address, _FLOAT.as_pointer()), [offset])

    def vector_at(self, start: Any, index: int) -> Any:
        return self.builder.bitcast(self.builder.gep(start, [_INDEX(index * self.lanes)]), self.vector.as_pointer())

    def spread(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.vector(ir.Undefined), scalar, _INDEX(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), self.lanes)(None))

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.call(self._fma, [a, b, c])

    def prefetch(self, place: Any) -> None:
        """Asks for a cache line. The place need not exist."""
        flag = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(self.builder.module, signature, "llvm.prefetch.p0")
        to_read, into_every_level, data = flag(0), flag(3), flag(1)
        self.builder.call(function, [self.builder.bitcast(place, cgutils.voidptr_t), to_read, into_every_level, data])

    def accumulate(self, a: Matrix, a_rows: list[Any], b: Matrix, sums: list[list[Any]], prefetches: bool) -> None:
        """Adds the products of these rows of `a` with `b` to `sums`, which has a list of vectors for each."""
        builder = self.builder
        with cgutils.for_range(builder, a.columns) as loop:
            start = self.at(b, loop.index, _INDEX(0))
            right = [builder.load(self.vector_at(start, j), align=4) for j in range(len(sums[0]))]
            if prefetches:
                self.prefetch(self.at(a, a_rows[-1], builder.add(loop.index, _INDEX(_COLUMNS_AHEAD))))
            for i, totals in zip(a_rows, sums, strict=True):
                left = self.spread(builder.load(self.at(a, i, loop.index)))
                for vector, total in zip(right, totals, strict=True):
                    builder.store(self.fma(left, vector, builder.load(total)), total)
            body = builder.block
        if not _HAS_AVX512:
            self.keep_rolled(body.terminator)

    def keep_rolled(self, back_edge: Any) -> None:
        """Unrolled, a tile's loop needs more vector registers than AVX2 has, and runs at half the speed."""
        module = self.builder.module
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))  # LLVM names a loop by a node that holds itself.
        loop.operands = (loop, module.add_metadata(["llvm.loop.unroll.disable"]))
        back_edge.set_metadata("llvm.loop", loop)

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

    def put_row(self, sums: list[Any], start: Any, width: Any, finish: Finish) -> None:
        """Only the last vector may reach past `width`."""
        builder = self.builder
        *whole, last = (builder.fmul(total, self.spread(finish.scale)) for total in sums)
        for j, value in enumerate(whole):
            self.put(value, self.vector_at(start, j), finish)
        offset = _INDEX(len(whole) * self.lanes)
        last_width = builder.sub(width, offset)
        with builder.if_else(builder.icmp_signed("==", last_width, _INDEX(self.lanes))) as (full, partial):
            with full:
                self.put(last, self.vector_at(start, len(whole)), finish)
            with partial, cgutils.for_range(builder, last_width) as lane:
                place = builder.gep(start, [builder.add(lane.index, offset)])
                self.put(builder.extract_element(last, lane.index), place, finish)


def _tile(height: int, vectors: int, lanes: int = _LANES) -> Any:
    """Computes up to `height` rows of `out`, which is at most `vectors` wide. All of those can be read in `b`."""

    @intrinsic
    def tile(_context: Any, a: Any, b: Any, out: Any, finish: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            a, b, out = (Matrix(*cgutils.unpack_tuple(builder, argument)) for argument in arguments[:3])
            emit, zero, finish = (
                _Emitter(builder, lanes),
                _INDEX(0),
                Finish(*cgutils.unpack_tuple(builder, arguments[3])),
            )
            has_row = [builder.icmp_signed("<", _INDEX(i), out.rows) for i in range(height)]
            # A row that is not there is computed from the first, and not stored.
            a_rows = [builder.select(has_row[i], _INDEX(i), zero) for i in range(height)]
            sums = [
                [cgutils.alloca_once_value(builder, emit.vector(None)) for _ in range(vectors)] for _ in range(height)
            ]
            if _HAS_AVX512:
                # Each column of a transposed operand is in another cache line, which the processor fetches too late.
                is_transposed = builder.icmp_signed("==", a.row_step, _INDEX(1))
                with builder.if_else(builder.and_(is_transposed, has_row[-1])) as (transposed, otherwise):
                    with transposed:
                        every_row = [_INDEX(i) for i in range(height)]
                        emit.accumulate(a._replace(row_step=_INDEX(1)), every_row, b, sums, prefetches=True)
                    with otherwise:
                        emit.accumulate(a, a_rows, b, sums, prefetches=False)
            else:
                emit.accumulate(a, a_rows, b, sums, prefetches=False)

            # Stored in a loop: unrolled, the finish takes longer to compile than all the rest of a kernel.
            done = cgutils.alloca_once(builder, emit.vector, size=height * vectors)
            for index, total in enumerate(itertools.chain(*sums)):
                builder.store(builder.load(total), builder.gep(done, [_INDEX(index)]))
            with cgutils.for_range(builder, builder.select(has_row[-1], _INDEX(height), out.rows)) as loop:
                first = builder.gep(done, [builder.mul(loop.index, _INDEX(vectors))])
                values = [builder.load(builder.gep(first, [_INDEX(j)])) for j in range(vectors)]
                emit.put_row(values, emit.at(out, loop.index, zero), out.columns, finish)

        return types.void(a, b, out, finish), generate

    return tile


_wide_tile, _middle_tile = _tile(_WIDE_ROWS, 3), _tile(_MIDDLE_ROWS, 2)
_narrow_tile, _narrowest_tile = _tile(_NARROW_ROWS, 1), _tile(_NARROW_ROWS, 1, _FEWEST_LANES)


@intrinsic
def _panel_on_stack(_context: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        memory = cgutils.alloca_once(builder, _FLOAT, size=_PANEL_WIDTH * _PANEL_DEPTH)
        memory.align = 64
        return builder.ptrtoint(memory, _INDEX)

    return types.int64(), generate


@intrinsic
def _copy_panel_row(_context: Any, old: Any, new: Any) -> Any:
    """As whole vectors. From a loop, LLVM would copy one float at a time, in case the two overlap."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        emit, (old, new) = _Emitter(builder, _LANES), arguments
        for j in range(_PANEL_WIDTH // _LANES):
            builder.store(builder.load(emit.vector_at(old, j), align=4), emit.vector_at(new, j), align=4)

    return types.void(old, new), generate


@helper
def is_tiled(a: Matrix, out: Matrix) -> bool:
    """BLAS is left the vectors, what is too large for the cache, and what it has a fast path for."""
    is_matrix = min(out.rows, out.columns, a.columns) > 1
    size = a.rows * a.columns
    suits_its_size = size <= _LARGEST_LEFT_OPERAND and size * out.columns > _LARGEST_SMALL_PRODUCT
    return _SUITS_THIS_PROCESSOR and is_matrix and suits_its_size


@helper
def _copy_panel(b: Matrix, panel: Matrix) -> None:
    """Pads its rows with zeros to whole vectors."""
    if b.column_step == 1 and b.columns == _PANEL_WIDTH:
        for k in range(b.rows):
            _copy_panel_row(row(b, k), row(panel, k))
        return
    new = pointer(panel.address)
    for j in range(_FEWEST_LANES if b.columns <= _FEWEST_LANES else -(-b.columns // _LANES) * _LANES):
        old = pointer(columns(b, j, j + 1).address)
        for k in range(b.rows):
            new[k * _PANEL_WIDTH + j] = old[k * b.row_step] if j < b.columns else np.float32(0)


@helper
def _next_depth(remaining: int) -> int:
    """The last two parts are about equal, so that neither is thin."""
    if _PANEL_DEPTH < remaining < 2 * _PANEL_DEPTH:
        return -(-(remaining // 2) // _LANES) * _LANES
    return min(remaining, _PANEL_DEPTH)


@helper
def _strip_product(a: Matrix, panel: Matrix, strip: Matrix, finish: Finish) -> None:
    if strip.columns > 2 * _LANES:
        for i in range(0, strip.rows, _WIDE_ROWS):
            _wide_tile(rows(a, i, strip.rows), panel, rows(strip, i, strip.rows), finish)
    elif strip.columns > _LANES:
        for i in range(0, strip.rows, _MIDDLE_ROWS):
            _middle_tile(rows(a, i, strip.rows), panel, rows(strip, i, strip.rows), finish)
    elif strip.columns > _FEWEST_LANES:
        for i in range(0, strip.rows, _NARROW_ROWS):
            _narrow_tile(rows(a, i, strip.rows), panel, rows(strip, i, strip.rows), finish)
    else:
        for i in range(0, strip.rows, _NARROW_ROWS):
            _narrowest_tile(rows(a, i, strip.rows), panel, rows(strip, i, strip.rows), finish)


@helper
def _band_product(a: Matrix, b: Matrix, out: Matrix, finish: Finish) -> None:
    panel = Matrix(_panel_on_stack(), _PANEL_DEPTH, _PANEL_WIDTH, _PANEL_WIDTH, 1)
    k = 0
    while k < a.columns:
        left = columns(a, k, k + _next_depth(a.columns - k))
        is_last = k + left.columns == a.columns
        now = Finish(finish.scale, finish.add or k > 0, finish.relu and is_last, finish.gate if is_last else 0)
        for j in range(0, out.columns, _PANEL_WIDTH):
            strip = columns(out, j, min(j + _PANEL_WIDTH, out.columns))
            right = columns(rows(b, k, k + left.columns), j, j + strip.columns)
            if right.column_step != 1 or right.columns % _LANES or out.rows > _FEW_ROWS:
                _copy_panel(right, panel)
                right = panel
            _strip_product(left, right, strip, now)
        k += left.columns


@helper
def tiled_product(a: Matrix, b: Matrix, out: Matrix, finish: Finish) -> None:
    for start in range(0, out.rows, _BAND_ROWS):
        stop = min(start + _BAND_ROWS, out.rows)
        _band_product(rows(a, start, stop), b, rows(out, start, stop), finish)
