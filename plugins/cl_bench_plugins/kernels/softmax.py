"""The softmax, and the gradients of the two losses."""

import math

import numpy as np

from cl_bench_plugins.kernels.compiler import helper, reduction
from cl_bench_plugins.kernels.matrix import Matrix, copy, row, rows, span

f32 = np.float32

_LOG2_E = f32(1 / math.log(2))
# ln 2 in two parts. The first has so few bits that its multiples are exact.
_LN2_HIGH = f32(355 / 512)
_LN2_LOW = f32(math.log(2) - 355 / 512)
_TAYLOR = tuple(f32(1 / math.factorial(power)) for power in range(7, -1, -1))


@helper
def _exp(x: np.float32) -> np.float32:
    """For x <= 0, to within float32 rounding. Unlike the C library's, it is vectorised in a loop."""
    clamped = x if x > f32(-87) else f32(-87)
    twos = np.floor(clamped * _LOG2_E + f32(0.5))
    rest = clamped - twos * _LN2_HIGH - twos * _LN2_LOW
    series = f32(0)
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    result = series * np.int32((np.int32(twos) + 127) << 23).view(np.float32)
    return result if x > f32(-87) else x - x  # Zero, or NaN for NaN.


@helper
def _largest(m: Matrix) -> np.float32:
    """Of the first row. Floats are compared as integers of the same order, which the compiler will vectorise."""
    values, largest = row(m, 0), np.int32(-(2**31))
    for j in range(m.columns):
        bits = f32(values[j]).view(np.int32)
        largest = max(largest, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
    return np.int32(largest ^ ((largest >> 31) & 0x7FFFFFFF)).view(np.float32)


@reduction
def _total(m: Matrix) -> np.float32:
    values, total = row(m, 0), f32(0)
    for j in range(m.columns):
        total += values[j]
    return total


@reduction
def _dot(a: Matrix, b: Matrix) -> np.float32:
    left, right, total = row(a, 0), row(b, 0), f32(0)
    for j in range(a.columns):
        total += left[j] * right[j]
    return total


@helper
def softmax(m: Matrix) -> None:
    """Of each row, in place. Whatever lies between the rows is overwritten."""
    for i in range(m.rows):
        values, largest = row(m, i), _largest(rows(m, i, i + 1))
        for j in range(m.columns):
            values[j] -= largest
    values = row(m, 0)
    for j in range(span(m)):
        values[j] = _exp(values[j])
    for i in range(m.rows):
        values, scale = row(m, i), f32(1) / _total(rows(m, i, i + 1))
        for j in range(m.columns):
            values[j] *= scale


@helper
def through_softmax(probabilities: Matrix, change: Matrix, scale: np.float32) -> None:
    """Multiplies each row of `change` by `scale` and the softmax's Jacobian, which is its own transpose."""
    for i in range(change.rows):
        p, values = row(probabilities, i), row(change, i)
        mean = _dot(rows(probabilities, i, i + 1), rows(change, i, i + 1))
        for j in range(change.columns):
            values[j] = scale * p[j] * (values[j] - mean)


@helper
def loss_gradient(prediction: Matrix, labels: Matrix, has_classes: bool, examples: int, out: Matrix) -> None:
    """Of the mean loss over `examples`, of which these rows are some. Labels of classes are one-hot."""
    copy(prediction, out)
    if has_classes:
        softmax(out)
    scale = f32(1 / examples if has_classes else 2 / (examples * out.columns))
    for i in range(out.rows):
        values, label = row(out, i), row(labels, i)
        for j in range(out.columns):
            values[j] = scale * (values[j] - label[j])
