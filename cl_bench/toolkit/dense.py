"""Quicker dense layers on a CPU."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_LEAST_WIDTH = 128  # Below it, looking at each call costs more than is gained.


def quick_dense_layers(device: torch.device, width: int) -> contextlib.AbstractContextManager:
    """For the forward pass of a network of this width. Within it, wide dense layers use oneDNN on a CPU with AVX-512.

    In float32 torch uses MKL, which takes twice as long on AMD's processors.
    """
    is_plain = not (torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active())
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    fits = device.type == "cpu" and width >= _LEAST_WIDTH
    return _OneDnn() if fits and is_plain and has_onednn else contextlib.nullcontext()


class _OneDnn(TorchFunctionMode):
    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_wide = function is functional.linear and len(args) == 3 and args[1].numel() >= _LEAST_WIDTH**2
        if is_wide and args[0].numel() and args[0].dtype == args[1].dtype == torch.float32:
            return _Linear.apply(*args)
        return function(*args, **(kwargs or {}))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        ctx.save_for_backward(x if weight.requires_grad else None, weight)
        # It gives a view, which autograd would let no later layer change in place.
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "").detach()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (x, weight), (of_x, of_weight, of_bias) = ctx.saved_tensors, ctx.needs_input_grad
        rows = gradients[0].reshape(-1, len(weight))
        return (
            _Linear.apply(gradients[0], weight.T, None) if of_x else None,
            _Linear.apply(rows.T, x.reshape(len(rows), -1).T, None) if of_weight else None,
            rows.sum(0) if of_bias else None,
        )
