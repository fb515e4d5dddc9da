"""What a network's layers are given, noted in one forward pass."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.nn import functional

from cl_bench.errors import NotApplicable
from cl_bench.interfaces.problem import Problem
from cl_bench.toolkit.networks import blank

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


@dataclass
class Trace:
    """The head is the last `nn.Linear` that the pass went through."""

    net: nn.Module
    x: torch.Tensor
    calls: list[tuple[nn.Module, torch.Tensor]] = field(default_factory=list)  # Each layer, and its input.
    _unflattened: dict[torch.Tensor, torch.Tensor] = field(default_factory=dict)
    _last_output: tuple[torch.Tensor, int] | None = None

    def __post_init__(self) -> None:
        with contextlib.ExitStack() as hooks:
            for module in self.net.modules():
                if isinstance(module, (nn.Linear, nn.Flatten, *_CONVOLUTIONS)):
                    hooks.enter_context(module.register_forward_hook(self._note, prepend=True))
            self.output = self.net(self.x)

    def hidden(self) -> list[torch.Tensor]:
        """Each layer's input but the first's, with a convolution's channels kept apart. The head's comes last."""
        *body, (head, features) = self.up_to_head()
        # A dense layer that is applied at each position has no units along dimension 1, and a shortcut nothing new.
        inputs = [h for layer, h in body if isinstance(layer, _CONVOLUTIONS) or h.dim() == 2]
        inputs = [h for h in dict.fromkeys(inputs) if h is not body[0][1]]
        if body or len(list(self.net.parameters())) > len(list(head.parameters())):
            inputs.append(features)
        return [self._unflattened.get(h, h) for h in inputs]

    def final_layer(self) -> tuple[tuple[torch.Tensor, ...], Callable[..., torch.Tensor]]:
        head, features = self.up_to_head()[-1]
        own = dict(head.named_parameters(recurse=False))
        assert self._last_output
        output, version = self._last_output
        is_plain = type(head).forward is nn.Linear.forward and "weight" in own
        if head is self.calls[-1][0] and output is self.output and output._version == version and is_plain:
            return tuple(own.values()), functools.partial(functional.linear, features)
        # Something follows the head, such as a softmax, so the whole network is run again.
        names = {parameter: name for name, parameter in self.net.named_parameters()}
        keys = [names[parameter] for parameter in head.parameters()]
        return tuple(head.parameters()), lambda *values: torch.func.functional_call(
            self.net, dict(zip(keys, values, strict=True)), self.x
        )

    def _note(self, module: nn.Module, arguments: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        if isinstance(module, nn.Flatten):
            self._unflattened[output] = arguments[0]
        else:
            self.calls.append((module, arguments[0]))
            self._last_output = output, output._version

    def up_to_head(self) -> list[tuple[nn.Module, torch.Tensor]]:
        places = [place for place, (layer, _) in enumerate(self.calls) if isinstance(layer, nn.Linear)]
        if not places:
            raise NotApplicable("no linear head")
        return self.calls[: places[-1] + 1]


def head_parameters(net: nn.Module, problem: Problem) -> list[nn.Parameter]:
    """The trained ones of the last dense layer, and of any that read the same input, as the heads of tasks do."""
    modes = {module: module.training for module in net.modules()}
    with torch.no_grad():
        calls = Trace(net.eval(), blank(problem)).calls
    for module, mode in modes.items():
        module.training = mode
    dense = [(layer, h) for layer, h in calls if isinstance(layer, nn.Linear)]
    if not dense:
        raise NotApplicable("head_lr needs a network whose head is an nn.Linear")
    return [p for layer, h in dense if h is dense[-1][1] for p in layer.parameters() if p.requires_grad]
