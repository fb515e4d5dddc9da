"""Low-rank adaptation (Hu et al., 2021) of any network's dense layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import torch
from pydantic import Field, PositiveInt
from torch import nn
from torch.nn import functional

from cl_bench.errors import InputError, NotApplicable

# What timm and transformers call these layers, in the order of a fused layer's thirds.
_ATTENTION = {
    "query": ("query", "q", "q_lin", "q_proj", "query_proj"),
    "key": ("key", "k", "k_lin", "k_proj", "key_proj"),
    "value": ("value", "v", "v_lin", "v_proj", "value_proj"),
}
_FUSED = ("qkv", "Wqkv")


class Pair(nn.Module):
    """Gives `scale` x B A x. Earlier pairs are stacked in `old_a` and `old_b`, which start empty.

    `magnitudes` may be set to a parameter, with a further factor for each earlier pair and then the present one.
    """

    old_a: torch.Tensor
    old_b: torch.Tensor
    magnitudes: nn.Parameter | None

    def __init__(self, weight: torch.Tensor, rank: int, scale: float, dropout: float) -> None:
        super().__init__()
        self.rank, self.scale, self.dropout = rank, scale, nn.Dropout(dropout)
        self.register_parameter("magnitudes", None)
        self.register_buffer("old_a", weight.new_zeros(0, weight.shape[1]))
        self.register_buffer("old_b", weight.new_zeros(weight.shape[0], 0))
        self.renew()

    @property
    def a(self) -> torch.Tensor:
        return self.lora_a.weight

    @property
    def b(self) -> torch.Tensor:
        return self.lora_b.weight

    def renew(self) -> None:
        """A is drawn on the CPU, so that it is the same on every device."""
        self.lora_a = nn.Linear(self.old_a.shape[1], self.rank, bias=False).to(self.old_a)
        self.lora_b = nn.Linear(self.rank, len(self.old_b), bias=False).to(self.old_a)
        nn.init.zeros_(self.b)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.lora_b(self.lora_a(self.dropout(x)) * self._factor())

    def change(self) -> torch.Tensor:
        """What all its pairs add to the weight."""
        return self.old_change() + (self.b * self._factor()) @ self.a

    def old_change(self) -> torch.Tensor:
        factors = 1.0 if self.magnitudes is None else self.magnitudes[:-1].repeat_interleave(self.rank)
        return (self.old_b * (self.scale * factors)) @ self.old_a

    def _factor(self) -> torch.Tensor | float:
        return self.scale if self.magnitudes is None else self.scale * self.magnitudes[-1]


class LoraLayer(nn.Module):
    """Stands in for a dense layer. Its outputs are in equal `parts`, and those at `places` have a pair."""

    def __init__(self, base: nn.Linear, parts: int, places: list[int], rank: int, scale: float, dropout: float) -> None:
        super().__init__()
        self.base, self.parts, self.places = base, parts, places
        self.in_features, self.out_features = base.in_features, base.out_features
        self.pairs: Any = nn.ModuleList(Pair(base.weight.chunk(parts)[0], rank, scale, dropout) for _ in places)
        self.train(base.training)

    @property
    def weight(self) -> torch.Tensor:
        """With the pairs in it. Some models, such as BEiT and EVA, read this and never call the layer."""
        return self._add(self.base.weight, [pair.change() for pair in self.pairs], dim=0)

    @property
    def bias(self) -> torch.Tensor | None:
        return self.base.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if len(self.pairs[0].old_a):  # Added to the weight, earlier pairs cost nothing for each token.
            weight = self._add(self.base.weight, [pair.old_change() for pair in self.pairs], dim=0)
            y = functional.linear(x, weight, self.bias)
        else:
            y = self.base(x)
        return self._add(y, [pair(x) for pair in self.pairs], dim=-1)

    def _add(self, whole: torch.Tensor, changes: list[torch.Tensor], dim: int) -> torch.Tensor:
        if self.parts == 1:
            return whole + changes[0]
        parts = list(whole.chunk(self.parts, dim))
        for place, change in zip(self.places, changes, strict=True):
            parts[place] = parts[place] + change
        return torch.cat(parts, dim)


class Lora:
    """Freezes all of a network but its head, and gives some of its dense layers a pair to train: W x + scale B A x.

    A is `(rank, inputs)`, and starts as torch's `Linear` does. B starts at zero, so no output changes. Batch statistics
    are frozen too. Make this in a learner's constructor.

    Args:
        net: The network, which is changed in place.
        rank: Of each pair.
        targets: `query`, `key` and `value` find those of every attention, whatever the model calls them. If they are
            one layer, each has a pair on its third. Any other is the end of some layers' names, such as `mlp.fc1`.
        scale: The paper's alpha / rank.
        dropout: On the input of a pair that is being trained.
        head: What stays trainable, if that is not `net.head`.

    Attributes:
        layers: What now stands in for each target. Each has its own `pairs`.
        pairs: Each has the weights `a` and `b`, and those of earlier pairs stacked in `old_a` and `old_b`.
    """

    @dataclass(frozen=True)
    class Settings:
        """The type of a network's parameter `lora`. The network then calls `Lora(self, **vars(lora))`."""

        rank: PositiveInt = 8
        targets: Annotated[Sequence[str], Field(min_length=1)] = ("query", "value")
        scale: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def __init__(
        self,
        net: nn.Module,
        rank: int = 8,
        targets: Sequence[str] = ("query", "value"),
        *,
        scale: float = 1.0,
        dropout: float = 0.0,
        head: nn.Module | None = None,
    ) -> None:
        if rank < 1 or not targets or isinstance(targets, str):
            raise InputError("LoRA needs a rank of 1 or more, and a list of targets, such as [query, value]")
        if getattr(net, "frozen", False):
            raise NotApplicable("a frozen network trains only its head, so it takes no LoRA. Give it frozen: false")
        if any(isinstance(module, LoraLayer) for module in net.modules()):
            raise NotApplicable("it adds a LoRA of its own, and this network has one. Give the network lora: null")
        if not isinstance(head := getattr(net, "head", None) if head is None else head, nn.Module):
            raise NotApplicable("LoRA leaves a network's `head` to be trained, and this one has none")
        found = _find(net, targets, head)
        for parameter in set(net.parameters()) - set(head.parameters()):
            parameter.requires_grad_(False)
        for name, module in list(net.named_modules()):
            if isinstance(module, nn.modules.batchnorm._BatchNorm) and module not in head.modules():
                net.set_submodule(name, _InEvalMode(module).eval())
        self.layers: list[LoraLayer] = []
        for name, (layer, parts, places) in found.items():
            self.layers.append(LoraLayer(layer, parts, places, rank, scale, dropout))
            net.set_submodule(name, self.layers[-1])
        self.pairs: list[Pair] = [pair for layer in self.layers for pair in layer.pairs]

    @torch.no_grad()
    def freeze_and_add(self) -> None:
        """Freezes the present pairs, which stay in force, and adds new ones. If none was trained, they are dropped."""
        is_trained = any(pair.b.any() for pair in self.pairs)
        for pair in self.pairs:
            if is_trained:
                pair.old_a, pair.old_b = torch.cat([pair.old_a, pair.a]), torch.cat([pair.old_b, pair.b], dim=1)
            pair.renew()

    @torch.no_grad()
    def merge_and_add(self) -> None:
        """Adds all pairs to the frozen weights for good, and starts new ones. So nothing grows with the tasks."""
        for layer in self.layers:
            with torch.autocast(layer.base.weight.device.type, enabled=False):
                layer.base.weight.copy_(layer.weight)
        for pair in self.pairs:
            pair.old_a, pair.old_b, pair.magnitudes = pair.old_a[:0].clone(), pair.old_b[:, :0].clone(), None
            pair.renew()


class _InEvalMode(nn.Sequential):
    def train(self, mode: bool = True) -> Self:
        return super().train(False)


def _find(net: nn.Module, targets: Sequence[str], head: nn.Module) -> dict[str, tuple[nn.Linear, int, list[int]]]:
    """By name: each target layer, the number of its parts, and those that get a pair."""
    dense = {name: m for name, m in net.named_modules() if isinstance(m, nn.Linear) and m not in head.modules()}
    whole: set[str] = set()
    thirds: dict[str, set[int]] = {}
    for target in targets:
        ends = tuple(f".{end}" for end in _ATTENTION.get(target, [target]))
        named = {name for name in dense if f".{name}".endswith(ends)}
        fused = [name for name in dense if target in _ATTENTION and _is_in_thirds(net, name, dense[name])]
        if not (named or fused):
            known = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in dense)) or "none"
            fault = NotApplicable if target in _ATTENTION else InputError
            raise fault(f"LoRA finds no {target!r} in this network. Its dense layers, which targets may name: {known}")
        whole |= named
        for name in fused:
            thirds.setdefault(name, set()).add(list(_ATTENTION).index(target))
    if both := whole & thirds.keys():
        raise InputError(f"LoRA's targets name both the whole of {min(both)} and a third of it")
    return {
        name: (layer, 1, [0]) if name in whole else (layer, 3, sorted(thirds[name]))
        for name, layer in dense.items()
        if name in whole or name in thirds
    }


def _is_in_thirds(net: nn.Module, name: str, layer: nn.Linear) -> bool:
    """Some of timm's models, such as TinyViT and MaxViT, lay a fused layer out head by head instead."""
    path, _, own = name.rpartition(".")
    attention = net.get_submodule(path)
    is_by_head = hasattr(attention, "key_dim") or getattr(attention, "head_first", False)
    return own in _FUSED and layer.out_features % 3 == 0 and not is_by_head
