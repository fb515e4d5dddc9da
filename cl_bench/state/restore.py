"""From a snapshot back into a newly constructed learner or metric.

Objects that the constructor made are filled in place wherever they fit, because its closures and optimisers point to
them. Nothing in a snapshot is imported or called: a class can only be one that is loaded already, and is a torch
module, optimiser or scheduler, or a named tuple.
"""

import itertools
import json
import random
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from cl_bench.state import common
from cl_bench.state.common import CannotSave, Snapshot

_ABSENT = object()
_IMMUTABLE = {"tuple": tuple, "frozenset": frozenset, "Size": torch.Size}
_FROM_ARGUMENTS = {"complex": complex, "range": range, "slice": slice}
_COLLECTIONS = {cls.__name__: cls for cls in (list, set, deque)}
_MAPPINGS = {cls.__name__: cls for cls in (dict, OrderedDict, defaultdict, Counter)}
_FACTORIES = {cls.__name__: cls for cls in (int, float, list, dict, set, deque)}
_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}

Node = dict[str, Any]


def restore(owner: Any, snapshot: Snapshot, device: torch.device) -> None:
    """Loads a snapshot into `owner`. Raises CannotSave if it holds something that the constructor has not made."""
    document = json.loads(snapshot.tree)
    with torch.no_grad():
        restored = _Restorer(document["blocks"], snapshot.memory, device).value(document["root"], owner, "self", True)
    assert restored is owner


class _Restorer:
    def __init__(self, sizes: list[int], memory: bytes, device: torch.device) -> None:
        self._memory, self._device = np.frombuffer(memory, np.uint8), device
        self._starts = [0, *itertools.accumulate(sizes)]
        self._blocks: dict[int, torch.Tensor] = {}
        self._restored: dict[int, Any] = {}
        self._claimed: set[Any] = set()  # Objects and memory that have been filled already.

    def value(self, node: Any, existing: Any, path: str, is_owner: bool = False) -> Any:
        if not isinstance(node, dict):
            return node
        kind = node["is"]
        if kind == "same":
            return self._restored[node["as"]]
        if kind == "left":
            if common.left_to_constructor(existing) != node["what"]:
                raise CannotSave(f"{path} is {node['what']}, which is not what the constructor puts there")
            return existing
        if "id" not in node:
            return self._immutable(node, existing, path)
        if id(existing) in self._claimed:
            existing = _ABSENT
        if kind in ("tensor", "parameter"):
            return self._tensor(node, existing, path)
        if kind == "array":
            return self._array(node, existing)
        if kind in _COLLECTIONS:
            return self._collection(node, existing, path)
        if kind in _MAPPINGS:
            return self._mapping(node, existing, path)
        if kind == "generator":
            return self._generator(node, existing, path)
        return self._object(node, existing, path, is_owner)

    def _keep(self, node: Node, value: Any) -> Any:
        self._restored[node["id"]] = value
        self._claimed.add(id(value))
        return value

    def _items(self, node: Node, existing: Any, path: str) -> list[Any]:
        present = list(existing) if isinstance(existing, list | tuple | deque) else []
        pairs = zip(node["items"], itertools.chain(present, itertools.repeat(_ABSENT)), strict=False)
        return [self.value(item, other, f"{path}[{index}]") for index, (item, other) in enumerate(pairs)]

    def _immutable(self, node: Node, existing: Any, path: str) -> Any:
        kind = node["is"]
        if kind == "bytes":
            return bytes.fromhex(node["hex"])
        if kind == "scalar":
            return np.frombuffer(bytes.fromhex(node["hex"]), _plain_dtype(node))[0]
        items = self._items(node, existing, path)
        if kind == "namedtuple":
            cls = type(existing) if _is_of_class(existing, node) else _loaded_class(node, (tuple,), path)
            return tuple.__new__(cls, items)
        return _IMMUTABLE[kind](items) if kind in _IMMUTABLE else _FROM_ARGUMENTS[kind](*items)

    def _collection(self, node: Node, existing: Any, path: str) -> Any:
        cls = _COLLECTIONS[node["is"]]
        if type(existing) is not cls or getattr(existing, "maxlen", None) != node.get("maxlen"):
            existing = deque(maxlen=node["maxlen"]) if cls is deque else cls()
        items = self._items(node, self._keep(node, existing), path)
        existing.clear()
        (existing.update if cls is set else existing.extend)(items)
        return existing

    def _mapping(self, node: Node, existing: Any, path: str) -> Any:
        cls = _MAPPINGS[node["is"]]
        mapping = self._keep(node, existing if type(existing) is cls else cls())
        if cls is defaultdict:
            builtin = _FACTORIES.get((node["factory"] or {}).get("what", ""))
            mapping.default_factory = builtin or self.value(node["factory"], mapping.default_factory, path)
        present = dict(mapping)
        mapping.clear()
        for (key_node, item), other_key in zip(
            node["pairs"], itertools.chain(present, itertools.repeat(_ABSENT)), strict=False
        ):
            key = self.value(key_node, other_key, path)
            where = f"{path}[{key!r}]" if isinstance(key, str | int) else f"{path}[...]"
            mapping[key] = self.value(item, present.get(key, _ABSENT), where)
        return mapping

    def _block(self, node: Node, existing: Any) -> torch.Tensor:
        """The node's block of memory, loaded over the existing tensor's or array's own where that is the same size."""
        number = node["block"]
        if number not in self._blocks:
            saved = torch.from_numpy(self._memory[self._starts[number] : self._starts[number + 1]].copy())
            device = self._device if node.get("device", "cpu") != "cpu" else torch.device("cpu")
            is_dense = isinstance(existing, torch.Tensor) or (type(existing) is np.ndarray and existing.dtype != object)
            block, _ = (common.memory_of(existing) if is_dense else None) or (None, 0)
            fits = block is not None and (len(block), block.device.type) == (len(saved), device.type)
            if block is None or not fits or common.block_key(block) in self._claimed:
                block = torch.empty(len(saved), dtype=torch.uint8, device=device)
            self._blocks[number] = block.copy_(saved)
            self._claimed.add(common.block_key(block))
        return self._blocks[number]

    def _tensor(self, node: Node, existing: Any, path: str) -> torch.Tensor:
        block, dtype = self._block(node, existing), getattr(torch, node["dtype"])
        view = torch.empty(0, dtype=dtype, device=block.device)
        view.set_(block.untyped_storage(), node["offset"], node["shape"], node["strides"])
        cls = torch.nn.Parameter if node["is"] == "parameter" else torch.Tensor
        if type(existing) is cls and (existing.dtype, existing.device) == (dtype, view.device) and existing.is_leaf:
            if existing.shape != view.shape:
                existing.grad = None
            existing.data = view
            tensor = existing
        else:
            tensor = torch.nn.Parameter(view, requires_grad=False) if cls is torch.nn.Parameter else view
        self._keep(node, tensor).requires_grad_(node["requires_grad"])
        tensor.grad = self.value(node["grad"], tensor.grad, f"{path}.grad")
        self._fill(tensor, node["attributes"], path)
        return tensor

    def _array(self, node: Node, existing: Any) -> np.ndarray:
        if "block" not in node:
            return self._keep(node, np.empty(node["shape"], _plain_dtype(node)))
        memory = self._block(node, existing).numpy()
        array = np.ndarray(node["shape"], _plain_dtype(node), memory, node["offset"], node["strides"])
        is_same = type(existing) is np.ndarray and existing.__array_interface__ == array.__array_interface__
        return self._keep(node, existing if is_same else array)

    def _generator(self, node: Node, existing: Any, path: str) -> Any:
        family = common.GENERATORS[node["family"]]
        seeds, state = self.value(node.get("seeds"), _ABSENT, path), self.value(node["state"], _ABSENT, path)
        generator: Any
        if family is torch.Generator:
            generator = torch.Generator(self._device if node["device"] != "cpu" else "cpu")
            fits = isinstance(existing, family) and existing.device.type == generator.device.type
        elif family is random.Random:
            generator, fits = random.Random(0), isinstance(existing, family)
        else:
            bits = _BIT_GENERATORS[state["bit_generator"]](np.random.SeedSequence(**seeds) if seeds else 0)
            generator = family(bits)
            fits = isinstance(existing, family) and _lineage(existing) == _lineage(generator)
        generator = existing if fits else generator
        common.set_generator_state(generator, state)
        return self._keep(node, generator)

    def _object(self, node: Node, existing: Any, path: str, is_owner: bool) -> Any:
        if not is_owner and not _is_of_class(existing, node):
            if node["is"] == "custom":
                raise CannotSave(f"{path} is a {node['class']}, which is not what the constructor puts there")
            existing = _blank(node, path)
        self._keep(node, existing)
        if node["is"] == "custom":
            existing.load_state_dict(self.value(node["state"], _ABSENT, f"{path}.state_dict()"))
        elif common.attributes_of(existing)[1] != node["hooks"]:
            raise CannotSave(f"{path} has hooks that the constructor does not register")
        else:
            self._fill(existing, node["attributes"], path)
        return existing

    def _fill(self, owner: Any, saved: Node, path: str) -> None:
        """Attributes that the snapshot lacks are kept, so that a later version of a class may add some."""
        present = vars(owner)
        values = {name: self.value(item, present.get(name, _ABSENT), f"{path}.{name}") for name, item in saved.items()}
        for name, value in values.items():
            present.pop(name, None)  # Brings back their order too.
            present[name] = value


def _plain_dtype(node: Node) -> np.dtype:
    dtype = np.dtype(node["dtype"])
    if dtype.hasobject:
        raise CannotSave("arrays of Python objects are never loaded")
    return dtype


def _lineage(generator: Any) -> tuple[str, str]:
    seeds = generator.bit_generator.seed_seq if isinstance(generator, np.random.Generator) else None
    return common.generator_state(generator)["bit_generator"], repr(seeds)


def _is_of_class(existing: Any, node: Node) -> bool:
    return type(existing).__qualname__ == node["class"]


def _loaded_class(node: Node, bases: tuple[type, ...], path: str) -> Any:
    classes = list(bases)
    for cls in classes:  # Grows to every subclass.
        classes += type.__subclasses__(cls)
    # The newest comes first, since a plugin that was imported again leaves its old classes behind.
    for cls in reversed(classes):
        if (cls.__module__, cls.__qualname__) == (node["module"], node["class"]) and "<locals>" not in node["class"]:
            return cls
    raise CannotSave(f"{path} is a {node['class']}, which the constructor does not make")


def _blank(node: Node, path: str) -> Any:
    if node["class"] == "SimpleNamespace":
        return SimpleNamespace()
    blank = object.__new__(_loaded_class(node, common.WALKED, path))
    if isinstance(blank, torch.nn.Module):
        torch.nn.Module.__init__(blank)
    elif isinstance(blank, torch.optim.Optimizer):
        torch.optim.Optimizer.__init__(blank, [torch.zeros(0)], {})
    return blank
