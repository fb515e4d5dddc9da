"""Quicker frozen dense layers on a CPU."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_LEAST_WIDTH = 128  # Below it, looking at each call costs more than is gained.


def quick_dense_layers(tokens: torch.Tensor) -> contextlib.AbstractContextManager:
    """Within this, frozen dense layers use oneDNN, if they work on such tokens in float32 on a CPU with AVX-512.

    In float32 torch uses MKL, which takes twice as long on AMD's processors.
    """
    is_plain = not (torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active())
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    fits = tokens.is_cpu and tokens.dtype == torch.float32 and tokens.shape[-1] >= _LEAST_WIDTH and len(tokens)
    return _OneDnn() if fits and is_plain and has_onednn else contextlib.nullcontext()


class _OneDnn(TorchFunctionMode):
    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_frozen = function is functional.linear and not any(getattr(p, "requires_grad", False) for p in args[1:])
        if is_frozen and len(args) == 3 and args[1].numel() >= _LEAST_WIDTH**2:
            return _FrozenLinear.apply(*args)
        return function(*args, **(kwargs or {}))


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        ctx.save_for_backward(weight)
        # It gives a view, which autograd would let no later layer change in place.
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "").detach()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return _FrozenLinear.apply(gradients[0], ctx.saved_tensors[0].T, None), None, None
