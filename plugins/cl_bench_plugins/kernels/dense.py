"""The forward and backward passes of an MLP.

A layer's weights are `(inputs + 1, outputs)`, with the bias as the last row, and its input has a last column of ones.
So one matrix product adds the bias, and one gives the gradient of weights and bias together.
"""

import math
from typing import NamedTuple

import numpy as np

from cl_bench_plugins.kernels.blas import multiply, product
from cl_bench_plugins.kernels.compiler import Table, helper
from cl_bench_plugins.kernels.matrix import Matrix, columns, pick, row, rows, span, transposed
from cl_bench_plugins.kernels.tiles import Finish, is_tiled, tiled_product

f32 = np.float32

ACTIVATIONS = ("relu", "leaky-relu", "elu", "tanh", "sigmoid", "linear")
RELU, LEAKY_RELU, ELU, TANH, SIGMOID, LINEAR = range(len(ACTIVATIONS))


class Network(NamedTuple):
    """A matrix for each layer. Hidden layers' `outputs` and `deltas` have the extra column; the last layer's do not."""

    weights: Table
    outputs: Table
    deltas: Table  # The loss's gradient in each layer's pre-activations.
    activation: int


@helper
def layer_input(net: Network, x: Matrix, layer: int) -> Matrix:
    return x if layer == 0 else rows(pick(net.outputs, layer - 1), 0, x.rows)


@helper
def units(table: Table, weights: Table, layer: int, count: int) -> Matrix:
    """A layer's outputs or deltas for `count` examples, less any extra column."""
    return columns(rows(pick(table, layer), 0, count), 0, pick(weights, layer).columns)


@helper
def without_bias(weights: Matrix) -> Matrix:
    return rows(weights, 0, weights.rows - 1)


@helper
def activate(h: Matrix, activation: int) -> None:
    """In one run over the rows and the ones between them, which is what makes it fast."""
    values, count = row(h, 0), span(h)
    if activation == RELU:
        for j in range(count):
            values[j] = f32(0) if values[j] < 0 else values[j]
    elif activation == LEAKY_RELU:
        for j in range(count):
            values[j] = f32(0.01) * values[j] if values[j] < 0 else values[j]
    elif activation == ELU:
        for j in range(count):
            values[j] = math.expm1(values[j]) if values[j] < 0 else values[j]
    elif activation != LINEAR:
        for i in range(h.rows):  # These two would change the ones.
            values = row(h, i)
            for j in range(h.columns):
                values[j] = math.tanh(values[j]) if activation == TANH else f32(1) / (f32(1) + math.exp(-values[j]))


@helper
def through_activation(h: Matrix, change: Matrix, activation: int) -> None:
    """Multiplies `change` by the activation's slope, which is found from its output `h`."""
    outputs, values, count = row(h, 0), row(change, 0), span(h)
    if activation == RELU:
        for j in range(count):
            values[j] = f32(0) if outputs[j] <= 0 else values[j]
    elif activation == LEAKY_RELU:
        for j in range(count):
            values[j] *= f32(1) if outputs[j] > 0 else f32(0.01)
    elif activation == ELU:
        for j in range(count):
            values[j] *= f32(1) if outputs[j] > 0 else outputs[j] + f32(1)
    elif activation == TANH:
        for j in range(count):
            values[j] *= f32(1) - outputs[j] * outputs[j]
    elif activation == SIGMOID:
        for j in range(count):
            values[j] *= outputs[j] * (f32(1) - outputs[j])


@helper
def forward_layers(net: Network, x: Matrix, start: int, stop: int) -> Matrix:
    """Runs these layers, and returns the last one's output."""
    for layer in range(start, stop):
        out = units(net.outputs, net.weights, layer, x.rows)
        h, is_hidden = layer_input(net, x, layer), layer < len(net.weights) - 1
        if net.activation == RELU and is_tiled(h, out):
            tiled_product(h, pick(net.weights, layer), out, Finish(f32(1), False, is_hidden, 0))
        else:
            multiply(h, pick(net.weights, layer), out)
            activate(out, net.activation if is_hidden else LINEAR)
    return units(net.outputs, net.weights, stop - 1, x.rows)


@helper
def forward(net: Network, x: Matrix) -> Matrix:
    return forward_layers(net, x, 0, len(net.weights))


@helper
def last_delta(net: Network, count: int) -> Matrix:
    return units(net.deltas, net.weights, len(net.weights) - 1, count)


@helper
def backward(net: Network, x: Matrix, gradients: Table, scale: np.float32, add: bool) -> None:
    """From the last layer's delta, sets `gradients` to `scale` times the gradient, or adds that to them."""
    for layer in range(len(net.weights) - 1, -1, -1):
        delta = units(net.deltas, net.weights, layer, x.rows)
        product(transposed(layer_input(net, x, layer)), delta, pick(gradients, layer), scale, add)
        if layer:
            earlier = units(net.deltas, net.weights, layer - 1, x.rows)
            h, back = (
                units(net.outputs, net.weights, layer - 1, x.rows),
                transposed(without_bias(pick(net.weights, layer))),
            )
            if net.activation == RELU and is_tiled(delta, earlier):
                tiled_product(delta, back, earlier, Finish(f32(1), False, False, h.address - earlier.address))
            else:
                multiply(delta, back, earlier)
                through_activation(h, earlier, net.activation)
