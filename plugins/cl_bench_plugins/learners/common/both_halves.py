"""Giving a network an activation of two halves, such as [relu(z), relu(-z)], in place of its ReLUs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

import cl_bench
from cl_bench_plugins.learners.common.layers import Layer, generator_for, inputs_noted, layers_of, trying

_PLAIN = (nn.Flatten, nn.Linear, nn.Conv2d, nn.ReLU, nn.MaxPool2d)
_ON_THE_WAY = ("pool", "dropout", "flatten", "view", "reshape", "squeeze", "contiguous", "movedim", "mean", "amax")


def with_two_halves(net: nn.Module, problem: cl_bench.Problem, seed: int, activation: Any) -> nn.Module:
    """`activation` is a module's class that joins its functions `first` and `second` along dimension 1."""
    generator = generator_for(seed, problem.device)
    with inputs_noted(layers_of(net)) as inputs, trying(net, problem) as x, _SecondHalves({}, activation) as halves:
        net(x)
    widened = [layer for layer, h in inputs.items() if h in halves.of and _can_be_widened(layer)]
    if not widened and len(inputs) > 1:
        raise cl_bench.NotApplicable("it needs a network in which a ReLU feeds a trained layer")
    is_plain = type(net) is nn.Sequential and all(type(module) in _PLAIN for module in net)
    is_plain = (
        is_plain and widened == layers_of(net)[1:] and len(widened) == sum(type(m) is nn.ReLU for m in net.children())
    )
    for layer in widened:
        layer.weight = nn.Parameter(torch.cat([layer.weight, layer.weight], dim=1))
        setattr(layer, "in_features" if isinstance(layer, nn.Linear) else "in_channels", layer.weight.shape[1])
        drawn = layer.weight if is_plain else layer.weight.data[:, layer.weight.shape[1] // 2 :]
        bound = cl_bench.initial_bound(layer)
        nn.init.uniform_(drawn, -bound, bound, generator=generator)
    if not is_plain:
        return WithTwoHalves(net, widened, activation)
    for name in [name for name, module in net.named_children() if type(module) is nn.ReLU]:
        setattr(net, name, activation())
    return net


class WithTwoHalves(nn.Module):
    """Any network, in which the `widened` layers are given the second half beside the first."""

    def __init__(self, net: nn.Module, widened: list[Layer], activation: Any) -> None:
        super().__init__()
        self.net, self.halves = net, activation()
        self.second_halves: dict[torch.Tensor, torch.Tensor] = {}
        for layer in widened:
            layer.register_forward_pre_hook(self.join)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        try:
            with _SecondHalves(self.second_halves, self.halves):
                return self.net(x)
        finally:
            self.second_halves.clear()

    def join(self, layer: nn.Module, arguments: tuple[torch.Tensor, ...]) -> torch.Tensor:
        return torch.cat(
            [arguments[0], self.second_halves[arguments[0]]], dim=-1 if isinstance(layer, nn.Linear) else 1
        )


class _SecondHalves(TorchFunctionMode):
    """Gives the first half for each ReLU. It keeps the second, and pools and reshapes that alike."""

    def __init__(self, of: dict[torch.Tensor, torch.Tensor], activation: Any) -> None:
        super().__init__()
        self.of, self.activation = of, activation

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, first, other = getattr(function, "__name__", ""), args[0] if args else None, None
        if name in ("relu", "relu_"):
            is_in_place = name == "relu_" or (kwargs or {}).get("inplace")
            z = args[0].clone() if is_in_place else args[0]
            result = args[0].copy_(self.activation.first(z)) if is_in_place else self.activation.first(z)
            self.of[result] = self.activation.second(z)
            return result
        if isinstance(first, torch.Tensor) and first in self.of and any(word in name for word in _ON_THE_WAY):
            other = function(self.of[first], *args[1:], **(kwargs or {}))
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and other is not None:
            self.of[result] = other
        elif result is first and name.endswith("_"):  # It has been changed in place.
            self.of.pop(args[0], None)
        return result


def _can_be_widened(layer: Layer) -> bool:
    return isinstance(layer.weight, nn.Parameter) and layer.weight.requires_grad and getattr(layer, "groups", 1) == 1
