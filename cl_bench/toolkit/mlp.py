"""The network that gradient learners share, so that update rules are compared on equal terms."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, cast, get_args

import torch
from torch import nn

from cl_bench.errors import NotApplicable, unknown
from cl_bench.interfaces.problem import Problem
from cl_bench.registry.networks import MLP
from cl_bench.toolkit.networks import named, require_tokens_taken

Activation = Literal["relu", "leaky-relu", "elu", "tanh", "sigmoid", "linear"]
Init = Literal["xavier", "kaiming", "torch"]

# Each activation's module, and its gain for Kaiming initialisation.
_ACTIVATIONS: dict[str, tuple[type[nn.Module], float]] = {
    "relu": (nn.ReLU, math.sqrt(2)),
    "leaky-relu": (nn.LeakyReLU, math.sqrt(2 / (1 + 0.01**2))),
    "elu": (nn.ELU, math.sqrt(2)),
    "tanh": (nn.Tanh, 5 / 3),
    "sigmoid": (nn.Sigmoid, 1.0),
    "linear": (nn.Identity, 1.0),
}
_INITS = get_args(Init)
_KERNEL = 5


def network(
    problem: Problem,
    seed: int,
    hidden: Sequence[int] = (100, 100),
    activation: str = "relu",
    init: str = "xavier",
    channels: Sequence[int] = (),
) -> nn.Sequential:
    """An MLP on `problem.device`: `Flatten`, a `Linear` and an activation for each hidden layer, then a `Linear`.

    For images, each of `channels` puts three modules in front: a 5x5 `Conv2d` that keeps the size, the activation,
    and a 2x2 `MaxPool2d`.

    The weights depend on the arguments alone. They are uniform within `sqrt(6 / (in + out))` for "xavier", and within
    `gain * sqrt(3 / in)` for "kaiming", where the output layer's gain is 1. Biases are then zero. For "torch", both
    weights and biases are uniform within `1 / sqrt(in)`, as torch's own layers begin.
    """
    if activation not in _ACTIVATIONS:
        raise ValueError(unknown("activation", activation, _ACTIVATIONS))
    if init not in _INITS:
        raise ValueError(unknown("init", init, _INITS))
    require_tokens_taken(problem, f"the network {MLP}", None, ())
    activation_class, hidden_gain = _ACTIVATIONS[activation]
    generator = torch.Generator().manual_seed(seed)

    # Layers are made on the meta device, since a real one would draw from the global generator.
    def initialised(layer: nn.Linear | nn.Conv2d, gain: float) -> nn.Module:
        shape = layer.weight.shape
        vars(layer).update(init_rule=init, init_gain=gain)
        bound = initial_bound(layer)
        layer.weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))
        bias = torch.zeros(shape[0])
        layer.bias = nn.Parameter(bias.uniform_(-bound, bound, generator=generator) if init == "torch" else bias)
        return layer

    widths = [_flattened_width(problem, channels), *hidden]
    modules: list[nn.Module] = []
    for before, after in itertools.pairwise([*problem.input_shape[:1], *channels]):
        convolution = nn.Conv2d(before, after, _KERNEL, padding=_KERNEL // 2, device="meta")
        modules += [initialised(convolution, hidden_gain), activation_class(), nn.MaxPool2d(2)]
    modules.append(nn.Flatten())
    for before, after in itertools.pairwise(widths):
        modules += [initialised(nn.Linear(before, after, device="meta"), hidden_gain), activation_class()]
    modules.append(initialised(nn.Linear(widths[-1], problem.outputs, device="meta"), gain=1.0))
    return named(nn.Sequential(*modules).to(problem.device), MLP)


def initial_bound(layer: nn.Module, init: str | None = None) -> float:
    """The bound of the uniform distribution from which a dense or convolutional layer's weights are drawn.

    That is by `init` if one is given, and otherwise by the layer's `init_rule`. Each is "xavier", "kaiming" or "torch".
    A layer without a rule is taken to have begun as torch's do, within 1 / sqrt(fan-in). One that `network` did not
    make is taken to have ReLU's gain.
    """
    shape = cast(torch.Tensor, layer.weight).shape
    fan_in, fan_out = math.prod(shape[1:]), shape[0] * math.prod(shape[2:])
    init = init or getattr(layer, "init_rule", None)
    if init == "xavier":
        return math.sqrt(6 / (fan_in + fan_out))
    if init == "kaiming":
        return getattr(layer, "init_gain", _ACTIVATIONS["relu"][1]) * math.sqrt(3 / fan_in)
    return fan_in**-0.5


def _flattened_width(problem: Problem, channels: Sequence[int]) -> int:
    if not channels:
        return problem.inputs
    if len(problem.input_shape) != 3:
        raise NotApplicable(f"channels needs images, (channels, height, width), but inputs are {problem.input_shape}")
    _, height, width = problem.input_shape
    if min(height, width) < 2 ** len(channels):
        raise NotApplicable(f"each of channels halves the image, and {height}x{width} is too small for {len(channels)}")
    return channels[-1] * (height >> len(channels)) * (width >> len(channels))
