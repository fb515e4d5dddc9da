"""The squares of each example's own gradients, summed. A batch's gradient gives only the square of their sum."""

import contextlib
from collections.abc import Callable

import torch
from torch import nn

from cl_bench_plugins.learners.common.directions import gradients_of

# From the network's outputs for some rows of the batch, and those rows, to a row of numbers for each example.
Terms = Callable[[torch.Tensor, slice], torch.Tensor]
Call = tuple[nn.Linear, torch.Tensor, torch.Tensor]  # A layer, its input and its output.
_MOST_ENTRIES = 2**24  # In the gradients of one layer, for all the examples of a batch.


def summed_squared_gradients(net: nn.Module, x: torch.Tensor, terms: Terms) -> list[torch.Tensor]:
    """For each trained parameter, the sum over examples and terms of (d term / d parameter) ** 2.

    The network must treat each example by itself, as it does in eval mode.
    """
    parameters = [parameter for parameter in net.parameters() if parameter.requires_grad]
    if found := _of_dense_layers(net, x, terms, parameters):
        return found
    sums = [torch.zeros_like(parameter) for parameter in parameters]
    for rows in (slice(row, row + 1) for row in range(len(x))):
        for term in (term for term in terms(net(x[rows]), rows)[0] if term):  # A term of zero has no weight.
            for total, g in zip(sums, gradients_of(term, parameters, retain_graph=True), strict=True):
                total.addcmul_(g, g)
    return sums


def _of_dense_layers(
    net: nn.Module, x: torch.Tensor, terms: Terms, parameters: list[nn.Parameter]
) -> list[torch.Tensor] | None:
    """An example's gradient in a dense layer is an outer product, so a batch's squares sum in one matrix product."""
    layers = [m for m in net.modules() if type(m) is nn.Linear and any(p.requires_grad for p in m.parameters())]
    if sum(p.requires_grad for layer in layers for p in layer.parameters()) != len(parameters):
        return None
    calls: list[Call] = []

    def note(layer: nn.Linear, arguments: tuple[torch.Tensor, ...], z: torch.Tensor) -> torch.Tensor:
        calls.append((layer, arguments[0].detach().clone(), z))
        return z.clone()  # An activation may work in place.

    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(note, prepend=True))
        values = terms(net(x), slice(None))
    if len({layer for layer, h, _ in calls if h.shape[:-1] == x.shape[:1]}) != len(calls) or len(calls) != len(layers):
        return _over_tokens(calls, values, parameters) if _rows_are_examples(calls, values, layers) else None
    outputs = [z for _, _, z in calls]
    squares = [torch.zeros_like(z) for z in outputs]
    for column in values.T[values.detach().any(0)]:
        for total, delta in zip(squares, gradients_of(column.sum(), outputs, retain_graph=True), strict=True):
            total.addcmul_(delta, delta)
    sums: dict[torch.Tensor | None, torch.Tensor] = {}
    for (layer, h, _), total in zip(calls, squares, strict=True):
        sums |= {layer.weight: total.T @ h.square(), layer.bias: total.sum(0)}
    return [sums[parameter] for parameter in parameters]


def _rows_are_examples(calls: list[Call], values: torch.Tensor, layers: list[nn.Linear]) -> bool:
    """Whether each example is one row of each layer's inputs. They may come in any order, and in several calls."""
    if not all(h.dim() > 1 and z.requires_grad and len(h) * m.weight.numel() <= _MOST_ENTRIES for m, h, z in calls):
        return False
    rows, reached = dict.fromkeys(layers, 0), dict.fromkeys(layers, 0)
    deltas = gradients_of(values[0].max(), [z for _, _, z in calls], retain_graph=True) if calls else []
    for (layer, h, _), delta in zip(calls, deltas, strict=True):
        rows[layer] += len(h)
        reached[layer] += int(delta.flatten(1).any(1).sum())  # By the first example. Tokens may come first instead.
    return set(rows.values()) == {len(values)} and max(reached.values()) <= 1


def _over_tokens(calls: list[Call], values: torch.Tensor, parameters: list[nn.Parameter]) -> list[torch.Tensor]:
    """An example's gradient is then a sum of outer products. LoRA's are small, so a whole batch's are made at once."""
    sums: dict[torch.Tensor, torch.Tensor] = {parameter: torch.zeros_like(parameter) for parameter in parameters}
    for column in values.T[values.detach().any(0)]:
        deltas = gradients_of(column.sum(), [z for _, _, z in calls], retain_graph=True)
        with torch.autocast(values.device.type, enabled=False):
            for (layer, h, _), delta in zip(calls, deltas, strict=True):
                tokens, slopes = (each.reshape(len(h), -1, each.shape[-1]).to(layer.weight) for each in (h, delta))
                if layer.weight in sums:
                    sums[layer.weight] += (slopes.mT @ tokens).square().sum(0)
                if layer.bias in sums:
                    sums[layer.bias] += slopes.sum(1).square().sum(0)
    return list(sums.values())
