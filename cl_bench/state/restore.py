"""From a snapshot back into a newly constructed learner or metric.

Objects that the constructor made are filled in place wherever they fit, because its closures and optimisers point to
them. Nothing in a snapshot is imported or called. A class can only be one that is loaded already, and whose instances
are no more than their attributes.
"""

import enum
import functools
import inspect
import itertools
import json
import random
import sys
from collections import defaultdict, deque
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from cl_bench.interfaces.problem import Problem
from cl_bench.registry.ownership import is_ours
from cl_bench.state import common, objects
from cl_bench.state.common import CannotSave, Snapshot
from cl_bench.state.walk import walk

_ABSENT = object()
_IMMUTABLE = {"tuple": tuple, "frozenset": frozenset, "Size": torch.Size}
_FROM_ARGUMENTS = {"complex": complex, "range": range, "slice": slice}
_COLLECTIONS = {cls.__name__: cls for cls in objects.COLLECTIONS}
_MAPPINGS = {cls.__name__: cls for cls in objects.MAPPINGS}
_FACTORIES = {cls.__name__: cls for cls in (int, float, list, dict, set, deque)}
_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}

Node = dict[str, Any]


def restore(owner: Any, snapshot: Snapshot, device: torch.device, problem: Problem | None = None) -> None:
    """Loads a snapshot into `owner`. Raises CannotSave if it holds something that cannot be made again."""
    document = json.loads(snapshot.tree)
    restorer = _Restorer(snapshot.blocks, device, [owner, problem])
    with torch.no_grad():
        restorer.value(document["root"], owner, "self", is_owner=True)
    if restorer.problems:
        raise CannotSave.listing(restorer.problems)


class _Restorer:
    def __init__(self, saved: list[torch.Tensor], device: torch.device, roots: list[Any]) -> None:
        self.problems: list[str] = []
        made = list(walk(roots))
        self._constructed = {_name_of(cls): cls for cls in set(map(type, made))}
        self._named = [(common.left_to_constructor(value), value) for value in made if _is_known_by_name(value)]
        self._saved, self._device = saved, device
        self._blocks: dict[int, torch.Tensor] = {}
        self._restored: dict[int, Any] = {}
        self._claimed: set[Any] = set()  # Objects and memory that have been filled already.

    def value(self, node: Any, existing: Any, path: str, is_owner: bool = False) -> Any:
        if not isinstance(node, dict):
            return node
        kind = node["is"]
        if kind == "same":
            return self._restored.get(node["as"]) if self.problems else self._restored[node["as"]]
        if kind == "unsaved":
            return self._keep(node, existing) if "id" in node else existing
        if kind == "left":
            if common.left_to_constructor(existing) != node["what"]:
                existing = self._found_again(node, path)
            if common.left_to_constructor(existing) != node["what"]:
                name = node["what"].partition(" (")[0]  # A lambda is known by its code too.
                self.problems.append(f"{path} is {name}, which is not what the constructor puts there")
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

    def _found_again(self, node: Node, path: str) -> Any:
        """Something that is not saved, and was put there after the constructor."""
        if "device" in node:
            return torch.device("cpu") if node["device"] == "cpu" else self._device
        if "of" in node:
            owner = self.value(node["of"], _ABSENT, path)
            function = inspect.getattr_static(owner, node["name"], None)
            return MethodType(function, owner) if inspect.isfunction(function) else _ABSENT
        if "module" in node and common.name_in_module(found := _defined(node["module"], node["name"])):
            return found
        alike = [value for name, value in self._named if name == node["what"]]
        return alike[0] if len(alike) == 1 else _ABSENT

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
            cls = type(existing) if _is_of_class(existing, node) else self._class(node, (tuple,), path)
            return tuple.__new__(cls or tuple, items)
        return _IMMUTABLE[kind](items) if kind in _IMMUTABLE else _FROM_ARGUMENTS[kind](*items)

    def _collection(self, node: Node, existing: Any, path: str) -> Any:
        cls = _COLLECTIONS[node["is"]]
        if type(existing) is not cls or getattr(existing, "maxlen", None) != node.get("maxlen"):
            existing = deque(maxlen=node["maxlen"]) if cls is deque else cls()
        return self._fill_collection(node, self._keep(node, existing), path)

    def _fill_collection(self, node: Node, collection: Any, path: str) -> Any:
        """It may be of a subclass, whose own methods are passed by."""
        cls: Any = _COLLECTIONS[node["is"]]
        items = self._items(node, collection, path)
        cls.__init__(collection, items, *([node["maxlen"]] if cls is deque else []))
        return collection

    def _mapping(self, node: Node, existing: Any, path: str) -> Any:
        cls = _MAPPINGS[node["is"]]
        return self._fill_mapping(node, self._keep(node, existing if type(existing) is cls else cls()), path)

    def _fill_mapping(self, node: Node, mapping: Any, path: str) -> Any:
        cls: Any = _MAPPINGS[node["is"]]
        if cls is defaultdict:
            builtin = _FACTORIES.get((node["factory"] or {}).get("what", ""))
            mapping.default_factory = builtin or self.value(node["factory"], mapping.default_factory, path)
        present = dict(cls.items(mapping))
        cls.clear(mapping)
        other_keys = iter(present)
        for place, (key_node, item) in enumerate(node["pairs"]):
            key = self.value(key_node, next(other_keys, _ABSENT), path)
            where = path + common.entry(key, place)
            cls.__setitem__(mapping, key, self.value(item, present.get(key, _ABSENT), where))
        return mapping

    def _block(self, node: Node, existing: Any) -> torch.Tensor:
        """The node's block of memory, loaded over the existing tensor's or array's own where that is the same size."""
        number = node["block"]
        if number not in self._blocks:
            saved = self._saved[number]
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
        if "hooks" in node:
            self._check_hooks(tensor, node, path)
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
        if family is torch.Generator and generator.device.type != node["device"]:
            # A GPU's generator is another algorithm than the CPU's, so only its seed can carry over.
            generator.manual_seed(int.from_bytes(state[:8].numpy().tobytes(), sys.byteorder))
        else:
            common.set_generator_state(generator, state)
        return self._keep(node, generator)

    def _object(self, node: Node, existing: Any, path: str, is_owner: bool) -> Any:
        if not is_owner and not _is_of_class(existing, node):
            if not (cls := self._class(node, objects.TORCH_PARTS, path)):
                return None
            existing = _blank(cls)
            if node["is"] == "custom" and not is_ours(cls.load_state_dict):
                # That method expects an instance that has been constructed. Its attributes are restored afterwards.
                self.value(node["state"], _ABSENT, f"{path}.state_dict()")
                return self._keep(node, existing)
        self._keep(node, existing)
        if node["is"] == "custom":
            state = self.value(node["state"], _ABSENT, f"{path}.state_dict()")
            if not self.problems:
                existing.load_state_dict(state)
            return existing
        self._check_hooks(existing, node, path)
        if container := node.get("container"):
            (self._fill_mapping if container["is"] in _MAPPINGS else self._fill_collection)(container, existing, path)
        if node.get("items_are_attributes"):
            object.__setattr__(existing, "__dict__", existing)
        self._fill(existing, node["attributes"], path)
        return existing

    def _check_hooks(self, owner: Any, node: Node, path: str) -> None:
        if len(objects.hooks_of(owner)) != node["hooks"]:
            self.problems.append(f"{path} has hooks that the constructor does not register")

    def _fill(self, owner: Any, saved: Node, path: str) -> None:
        """Attributes that the snapshot lacks are kept, so that a later version of a class may add some."""
        present = objects.attributes_of(owner) if saved else {}
        names = [name for name in saved if name not in objects.bookkeeping(owner)]
        values = {name: self.value(saved[name], present.get(name, _ABSENT), f"{path}.{name}") for name in names}
        for name, value in values.items():
            if value is not _ABSENT:
                objects.set_attribute(owner, name, value)
        if isinstance(owner, torch.nn.Module):  # The constructor's None would hide the layer that has taken its place.
            for name in {*owner._parameters, *owner._buffers, *owner._modules} - saved.keys():
                vars(owner).pop(name, None)

    def _class(self, node: Node, bases: tuple[type, ...], path: str) -> Any:
        """The class for an object that the constructor has not put there."""
        name = node["module"], node["class"]
        cls = self._constructed.get(name) or _defined(*name) or _newest_subclass(name, bases)
        if isinstance(cls, type) and (issubclass(cls, bases) or (tuple not in bases and objects.is_plain(cls))):
            return cls
        self.problems.append(f"{path} is a {node['class']}, which only the constructor can make")
        return None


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


def _is_known_by_name(value: Any) -> bool:
    if type(value) in (FunctionType, BuiltinFunctionType):
        is_bound = not isinstance(getattr(value, "__self__", None), ModuleType | None)
        return not (is_bound or getattr(value, "__closure__", None) or value.__name__ == "<lambda>")
    return issubclass(type(value), type | torch.dtype | enum.Enum | Problem)


def _name_of(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def _defined(module: str, name: str) -> Any:
    def member(scope: Any, name: str) -> Any:
        return (scope.__members__ if isinstance(scope, enum.EnumType) else getattr(scope, "__dict__", {})).get(name)

    return functools.reduce(member, name.split("."), sys.modules.get(module))


def _newest_subclass(name: tuple[str, str], bases: tuple[type, ...]) -> type | None:
    """For one that its module does not hold under its name. A plugin that was imported again leaves old ones behind."""
    classes = list(bases)
    for cls in classes:  # Grows to every subclass.
        classes += type.__subclasses__(cls)
    return next((cls for cls in reversed(classes) if _name_of(cls) == name and "<locals>" not in name[1]), None)


def _blank(cls: type) -> Any:
    compiled: Any = next(base for base in cls.__mro__ if base in objects.COMPILED_BASES)
    blank = compiled.__new__(cls)
    if isinstance(blank, torch.nn.Module):
        torch.nn.Module.__init__(blank)
    elif isinstance(blank, torch.optim.Optimizer):
        torch.optim.Optimizer.__init__(blank, [torch.zeros(0)], {})
    return blank
