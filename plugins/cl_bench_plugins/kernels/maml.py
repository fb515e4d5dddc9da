"""The kernel of `maml`.

The second-order gradient is the query loss's gradient, carried back through each inner step as `v <- v - alpha H v`.
Each product with the Hessian is one forward and one backward pass of tangents, so no Hessian is formed.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from cl_bench_plugins.kernels import dense
from cl_bench_plugins.kernels.batchwise import predict_then_learn
from cl_bench_plugins.kernels.blas import multiply, multiply_add, product
from cl_bench_plugins.kernels.compiler import Table, helper, kernel
from cl_bench_plugins.kernels.dense import RELU, Network, units, without_bias
from cl_bench_plugins.kernels.matrix import Matrix, copy, fill, pick, row, rows, span, transposed
from cl_bench_plugins.kernels.memory import Layout, Workspace, borrowed, check_block
from cl_bench_plugins.kernels.optimizers import Optimizer, step
from cl_bench_plugins.kernels.softmax import loss_gradient, softmax, through_softmax
from cl_bench_plugins.learners.buffer import label_vectors

if TYPE_CHECKING:
    from cl_bench_plugins.learners.maml import Maml

ENGINE = "numba"
f32 = np.float32


class Adaptation(NamedTuple):
    copies: Network  # The tables of the network before each inner step and after the last, one after another.
    tangent: Network  # Its weights are v. Its outputs and deltas are the changes that v causes in a copy's.
    gradients: Table
    x: Matrix
    labels: Matrix
    support: int
    queries: int
    inner_lr: float
    has_classes: bool


def learn_block(
    learner: "Maml", x: torch.Tensor, y: torch.Tensor, batch_size: int, predict: bool
) -> torch.Tensor | None:
    check_block(learner.problem, x, y, batch_size)
    if predict:
        return predict_then_learn(learner, x, y, batch_size)
    buffer = learner.buffer
    learner.recent.add(x, y)
    kept, due = learner.toss_coins(len(x))
    new_x, new_y = x[torch.from_numpy(kept)].flatten(1), y[torch.from_numpy(kept)]
    # Positions count through the history: the buffer, followed by the examples that this block adds to it.
    ends = (len(buffer) + np.cumsum(kept))[due]
    sizes = [(end, min(end, buffer.capacity)) for end in ends.tolist()]
    runs = [end - stored + learner.random_runs(stored)[:, 0] for end, stored in sizes if stored >= learner.updates_from]
    if runs:
        old_x, old_y = buffer.latest(len(buffer))
        labels = label_vectors(learner.problem, torch.cat([old_y, new_y]))
        _run_updates(learner, torch.cat([old_x, new_x]), labels, np.array(runs, np.int64))
    buffer.add(new_x, new_y)
    return None


def _run_updates(learner: "Maml", history: torch.Tensor, labels: torch.Tensor, runs: Table) -> None:
    count = max(learner.support_size, learner.queries)
    with Workspace() as workspace:
        layout = Layout.of_mlp(learner.net, workspace)
        with borrowed(layout, learner.optimizer) as optimizer:
            *copies, tangent = (
                workspace.network(layout.table(weights), count, RELU, keeps_outputs=True, keeps_deltas=True)
                for weights in (optimizer.weights, *(layout.blank() for _ in range(learner.inner_steps + 1)))
            )
            weights, outputs, deltas = (np.concatenate([net[field] for net in copies]) for field in range(3))
            adaptation = Adaptation(
                Network(weights, outputs, deltas, RELU),
                tangent,
                layout.table(optimizer.gradient),
                workspace.with_ones(history),
                workspace.hold(labels),
                learner.support_size,
                learner.queries,
                float(learner.inner_lr),
                learner.problem.kind == "classification",
            )
            _train(adaptation, runs, optimizer)


@helper
def _copy_at(work: Adaptation, inner_step: int) -> Network:
    own = slice(inner_step * len(work.gradients), (inner_step + 1) * len(work.gradients))
    return Network(work.copies.weights[own], work.copies.outputs[own], work.copies.deltas[own], RELU)


@helper
def _gradient(work: Adaptation, net: Network, start: int, stop: int, into: Table, scale: np.float32, add: bool) -> None:
    x = rows(work.x, start, stop)
    labels = rows(work.labels, start, stop)
    loss_gradient(dense.forward(net, x), labels, work.has_classes, x.rows, dense.last_delta(net, x.rows))
    dense.backward(net, x, into, scale, add)


@helper
def _carry_back(work: Adaptation, net: Network, x: Matrix) -> None:
    """`v <- v - alpha H v`, where `net` still holds the passes of one inner step. ReLU has no curvature of its own."""
    v, shape, count, last = work.tangent, net.weights, x.rows, len(net.weights) - 1
    for layer in range(last + 1):
        change = units(v.outputs, shape, layer, count)
        multiply(dense.layer_input(net, x, layer), pick(v.weights, layer), change)
        if layer:
            multiply_add(units(v.outputs, shape, layer - 1, count), without_bias(pick(net.weights, layer)), change)
        if layer < last:
            dense.through_activation(units(net.outputs, shape, layer, count), change, RELU)

    change, prediction = dense.last_delta(v, count), units(net.outputs, shape, last, count)
    copy(units(v.outputs, shape, last, count), change)
    if work.has_classes:
        softmax(prediction)
        through_softmax(prediction, change, f32(1 / count))
    else:
        for j in range(span(change)):
            row(change, 0)[j] *= f32(2 / span(change))

    rate = f32(-work.inner_lr)
    for layer in range(last, -1, -1):
        delta, change, own = (
            units(net.deltas, shape, layer, count),
            units(v.deltas, shape, layer, count),
            pick(v.weights, layer),
        )
        if layer:
            earlier = units(v.deltas, shape, layer - 1, count)
            multiply(change, transposed(without_bias(pick(net.weights, layer))), earlier)
            multiply_add(delta, transposed(without_bias(own)), earlier)
            dense.through_activation(units(net.outputs, shape, layer - 1, count), earlier, RELU)
            product(transposed(units(v.outputs, shape, layer - 1, count)), delta, without_bias(own), rate, True)
        product(transposed(dense.layer_input(net, x, layer)), change, own, rate, True)


@kernel
def _train(work: Adaptation, runs: Table, optimizer: Optimizer) -> None:
    depth, parts = len(work.gradients), runs.shape[1]
    inner_steps = len(work.copies.weights) // depth - 1
    for update in range(len(runs)):
        for layer in range(depth):
            fill(pick(work.gradients, layer), f32(0))
        for part in range(parts):
            start, split = runs[update, part], runs[update, part] + work.support
            for inner_step in range(inner_steps):
                net, adapted = _copy_at(work, inner_step), _copy_at(work, inner_step + 1)
                for layer in range(depth):
                    copy(pick(net.weights, layer), pick(adapted.weights, layer))
                _gradient(work, net, start, split, adapted.weights, f32(-work.inner_lr), True)
            adapted = _copy_at(work, inner_steps)
            _gradient(work, adapted, split, split + work.queries, work.tangent.weights, f32(1 / parts), False)
            for inner_step in range(inner_steps - 1, -1, -1):
                _carry_back(work, _copy_at(work, inner_step), rows(work.x, start, split))
            for layer in range(depth):
                total, share = pick(work.gradients, layer), row(pick(work.tangent.weights, layer), 0)
                for j in range(span(total)):
                    row(total, 0)[j] += share[j]
        step(optimizer)
