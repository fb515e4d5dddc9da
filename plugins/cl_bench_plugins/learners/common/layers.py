"""Finding a network's layers, and watching what they are given."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

import cl_bench

Layer = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d


def layers_of(net: nn.Module) -> list[Layer]:
    return [module for module in net.modules() if isinstance(module, Layer)]


def layers_in_order(net: nn.Module, problem: cl_bench.Problem) -> list[Layer]:
    """Those that an input goes through, as it meets them, up to the head: the last dense one."""
    with inputs_noted(layers_of(net)) as inputs, trying(net, problem) as x, torch.no_grad():
        net(x)
    layers = list(inputs)
    while layers and not isinstance(layers[-1], nn.Linear):
        layers.pop()
    if not layers:
        raise cl_bench.NotApplicable("it needs a network whose head is an nn.Linear")
    return layers


def head_name(net: nn.Module, problem: cl_bench.Problem) -> str:
    """That of its last dense layer, which must have an output for each class."""
    head = layers_in_order(net, problem)[-1]
    if len(head.weight) != problem.outputs:
        raise cl_bench.NotApplicable("it needs a network whose last nn.Linear has an output for each class")
    return next(name for name, module in net.named_modules() if module is head)


def is_plain_mlp(net: nn.Module, activation: str) -> bool:
    """Whether it is as `cl_bench.network` makes one with this activation and no channels."""
    _, _, usual, _ = cl_bench.network(cl_bench.Problem("regression", (1,), 1), 0, [1], activation)
    modules = list(net) if type(net) is nn.Sequential else []
    parameters = list(net.parameters())
    return (
        list(map(type, modules)) == [nn.Flatten, *[nn.Linear, type(usual)] * (len(modules) // 2 - 1), nn.Linear]
        and all(repr(module) == repr(usual) for module in modules[2::2])
        and not any(module._forward_hooks or module._forward_pre_hooks for module in net.modules())
        and len(parameters) == len(modules)  # A weight and a bias for each layer, and none shared.
        and all(parameter.requires_grad and parameter.dtype == torch.float32 for parameter in parameters)
    )


@contextlib.contextmanager
def inputs_noted(layers: Iterable[Layer]) -> Iterator[dict[Layer, torch.Tensor]]:
    """Gives a dict that fills with each layer's first input."""
    inputs: dict[Layer, torch.Tensor] = {}

    def note(layer: Layer, arguments: tuple[torch.Tensor, ...]) -> None:
        inputs.setdefault(layer, arguments[0])

    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        yield inputs


@contextlib.contextmanager
def trying(net: nn.Module, problem: cl_bench.Problem) -> Iterator[torch.Tensor]:
    """Gives made-up inputs, with the network in eval mode so that they leave no mark on it."""
    with in_eval_mode(net):
        x = torch.rand(2, *problem.input_shape, generator=torch.Generator().manual_seed(0))
        yield x.to(problem.device, problem.input_dtype if problem.tokenizer else x.dtype)


@contextlib.contextmanager
def in_eval_mode(net: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in net.modules()}
    net.eval()
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def generator_for(seed: int, device: torch.device) -> torch.Generator:
    """Apart from the one that a network is seeded by, which would draw the initial weights over again."""
    return torch.Generator(device).manual_seed(seed ^ 0x5EED_C0DE)


def version_by_network(settings: Mapping[str, Any]) -> int:
    """For a method whose version 2 differs only on attention or layer norms, which these three networks lack."""
    network = settings.get("network", "mlp")
    return 1 if (network["use"] if isinstance(network, Mapping) else network) in ("mlp", "convnet", "resnet-18") else 2
