"""The network that gradient learners share, so that update rules are compared on equal terms."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import nn

from cl_bench.errors import unknown
from cl_bench.interfaces.problem import Problem

# Each activation's module, and its gain for Kaiming initialisation.
_ACTIVATIONS: dict[str, tuple[type[nn.Module], float]] = {
    "relu": (nn.ReLU, math.sqrt(2)),
    "leaky-relu": (nn.LeakyReLU, math.sqrt(2 / (1 + 0.01**2))),
    "elu": (nn.ELU, math.sqrt(2)),
    "tanh": (nn.Tanh, 5 / 3),
    "sigmoid": (nn.Sigmoid, 1.0),
    "linear": (nn.Identity, 1.0),
}
_INITS = ("xavier", "kaiming")


def network(
    problem: Problem, seed: int, hidden: Sequence[int] = (100, 100), activation: str = "relu", init: str = "xavier"
) -> nn.Sequential:
    """An MLP on `problem.device`: `Flatten`, a `Linear` and an activation for each hidden layer, then a `Linear`.

    The weights depend on the arguments alone. Biases are zero. Weights are uniform within `sqrt(6 / (in + out))` for
    "xavier", and within `gain * sqrt(3 / in)` for "kaiming", where the output layer's gain is 1.
    """
    if activation not in _ACTIVATIONS:
        raise ValueError(unknown("activation", activation, _ACTIVATIONS))
    if init not in _INITS:
        raise ValueError(unknown("init", init, _INITS))
    activation_class, hidden_gain = _ACTIVATIONS[activation]
    generator = torch.Generator().manual_seed(seed)
    modules: list[nn.Module] = [nn.Flatten()]
    for depth, (fan_in, fan_out) in enumerate(itertools.pairwise([problem.inputs, *hidden, problem.outputs])):
        is_hidden = depth < len(hidden)
        gain = hidden_gain if is_hidden else 1.0
        bound = math.sqrt(6 / (fan_in + fan_out)) if init == "xavier" else gain * math.sqrt(3 / fan_in)
        # Made on the meta device, since a real Linear would draw from the global generator.
        layer = nn.Linear(fan_in, fan_out, device="meta")
        layer.weight = nn.Parameter(torch.empty(fan_out, fan_in).uniform_(-bound, bound, generator=generator))
        layer.bias = nn.Parameter(torch.zeros(fan_out))
        modules += [layer, activation_class()] if is_hidden else [layer]
    return nn.Sequential(*modules).to(problem.device)
