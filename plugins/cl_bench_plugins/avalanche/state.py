"""A strategy's state between experiences: keeping it small, and turning it into what the harness can save.

Every attribute is walked, so one that a later Avalanche adds is saved too, or else refused by the harness.
"""

import logging
from typing import Any

import torch

from cl_bench_plugins.avalanche.datasets import columns_of, dataset_of, is_flat
from cl_bench_plugins.avalanche.library import avalanche

# Attributes that never change, or that each experience or minibatch writes before it reads.
_NOT_STATE = {
    *("_criterion", "evaluator", "loss", "replay_loader", "buffer_dataloader", "buffer_dliter", "reference_gradients"),
    *("G", "w_bef", "batch_logits", "mb_buffer_x", "mb_buffer_y", "mb_buffer_tid", "mb_buffer_out"),
}


def tidied(value: Any) -> Any:
    """`value`, changed in place to hold only what it would hold after saving and loading.

    Avalanche's memories are views of views of every experience so far, which grow without end and slow each read.
    """
    if is_flat(value):
        return value
    if _is_dataset(value):
        return dataset_of(*columns_of(value))
    if type(value) is torch.Tensor:
        return value.clone() if value.untyped_storage().nbytes() > value.nbytes else value
    if isinstance(value, set):
        return set(sorted(value))  # noqa: C414 (a set's order, which Avalanche uses, depends on how it was filled)
    if isinstance(value, list):
        value[:] = map(tidied, value)
    elif isinstance(value, dict):
        value.update({key: tidied(item) for key, item in value.items()})
    elif _is_walked(value) and not _is_weights(value):
        vars(value).update(tidied(_state_of(value)))
    return value


def frozen(value: Any) -> Any:
    """Modules, optimisers, tensors and plain values stand for themselves. Anything else is a pair: kind and content."""
    if _is_dataset(value):
        return "dataset", columns_of(value)
    if _is_weights(value):
        return "weights", (value.name, value.data)
    if isinstance(value, set):
        return "set", sorted(value)
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", [frozen(item) for item in value]
    if isinstance(value, dict):
        return "dict", {key: frozen(item) for key, item in value.items()}
    if _is_walked(value):
        return type(value).__name__, {name: frozen(item) for name, item in _state_of(value).items()}
    return value


def thawed(saved: Any, existing: Any = None) -> Any:
    """The inverse of `frozen`. It fills the objects that the constructor made, `existing`, where there are any."""
    if not isinstance(saved, tuple):
        return saved
    kind, content = saved
    if kind == "dataset":
        return dataset_of(*content)
    if kind == "weights":
        name, data = content
        return avalanche().training.utils.ParamData(name, init_tensor=data, device=data.device)
    if kind == "set":
        return set(content)
    if kind in ("list", "tuple"):
        present = dict(enumerate(existing or ()))
        items = [thawed(item, present.get(index)) for index, item in enumerate(content)]
        return items if kind == "list" else tuple(items)
    if kind == "dict":
        mapping = {} if existing is None else existing
        items_by_key = {key: thawed(item, mapping.get(key)) for key, item in content.items()}
        mapping.clear()
        mapping.update(items_by_key)
        return mapping
    if kind == "ReservoirSamplingBuffer":  # The one kind of object that learning adds.
        existing = avalanche().training.storage_policy.ReservoirSamplingBuffer(0)
    if type(existing).__name__ != kind:
        raise ValueError(f"the saved state holds a {kind}, which the strategy's constructor does not make")
    vars(existing).update({name: thawed(item, vars(existing).get(name)) for name, item in content.items()})
    return existing


def _is_dataset(value: Any) -> bool:
    return avalanche().benchmarks.utils.AvalancheDataset in type(value).__mro__  # `isinstance` is slow on a Protocol.


def _is_weights(value: Any) -> bool:
    return type(value) is avalanche().training.utils.ParamData


def _is_walked(value: Any) -> bool:
    return "avalanche" in type(value).__module__.split(".") and not isinstance(value, torch.nn.Module)


def _state_of(value: Any) -> dict[str, Any]:
    return {
        name: item
        for name, item in vars(value).items()
        if name not in _NOT_STATE and not isinstance(item, torch.device | logging.Logger)
    }
