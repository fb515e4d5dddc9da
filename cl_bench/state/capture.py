"""From a learner or metric to a snapshot."""

import json
import random
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from cl_bench.state import common
from cl_bench.state.common import CannotSave, Snapshot

_MAPPINGS = (dict, OrderedDict, defaultdict, Counter)


def capture(owner: Any) -> Snapshot:
    """The state of a learner or metric. Raises CannotSave, naming the attribute, if that cannot be had exactly."""
    capturer = _Capturer()
    try:
        tree = capturer.node(owner, "self", is_owner=True)
    except RecursionError:
        raise CannotSave("its attributes are nested too deeply") from None
    blocks = [block.cpu().numpy().data for block in capturer.blocks]
    document = {"blocks": [len(block) for block in blocks], "root": tree}
    return Snapshot(json.dumps(document, separators=(",", ":")).encode(), b"".join(blocks))


class _Capturer:
    def __init__(self) -> None:
        self.blocks: list[torch.Tensor] = []
        self._block_numbers: dict[tuple[str, int, int], int] = {}
        self._seen: dict[int, tuple[int, Any]] = {}  # Holds each object, so that its id is not used again.

    def node(self, value: Any, path: str, is_owner: bool = False) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._seen:
            return {"is": "same", "as": self._seen[id(value)][0]}
        if (description := common.left_to_constructor(value)) is not None:
            return {"is": "left", "what": description}
        if (unchanging := self._immutable(value, path)) is not None:
            return unchanging
        number = len(self._seen)
        self._seen[id(value)] = number, value
        return {"id": number, **self._mutable(value, path, is_owner)}

    def _immutable(self, value: Any, path: str) -> dict[str, Any] | None:
        if isinstance(value, np.generic) and value.dtype.kind in "biufcmMSU":
            return {"is": "scalar", "dtype": value.dtype.str, "hex": value.tobytes().hex()}
        if type(value) is bytes:
            return {"is": "bytes", "hex": value.hex()}
        if type(value) is complex:
            return {"is": "complex", "items": [value.real, value.imag]}
        if type(value) in (range, slice):
            return {"is": type(value).__name__, "items": self._items((value.start, value.stop, value.step), path)}
        if type(value) in (tuple, frozenset, torch.Size):
            return {"is": type(value).__name__, "items": self._items(value, path)}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return {"is": "namedtuple", **_class_of(value), "items": self._items(value, path)}
        return None

    def _mutable(self, value: Any, path: str, is_owner: bool) -> dict[str, Any]:
        if type(value) in (torch.Tensor, torch.nn.Parameter):
            return self._tensor(value, path)
        if type(value) is np.ndarray and value.dtype.kind in "biufcmMSU":
            return self._array(value)
        if type(value) in (list, set, deque):
            limit = {"maxlen": value.maxlen} if isinstance(value, deque) else {}
            return {"is": type(value).__name__, **limit, "items": self._items(value, path)}
        if type(value) in _MAPPINGS:
            pairs = [[self.node(key, path), self.node(item, _at(path, key))] for key, item in value.items()]
            factory = {"factory": self.node(value.default_factory, path)} if isinstance(value, defaultdict) else {}
            return {"is": type(value).__name__, **factory, "pairs": pairs}
        if isinstance(value, common.GENERATORS) and not isinstance(value, random.SystemRandom):
            return self._generator(value, path)
        if common.saves_itself(value):
            return {"is": "custom", **_class_of(value), "state": self.node(value.state_dict(), f"{path}.state_dict()")}
        if is_owner or isinstance(value, common.WALKED) or type(value) is SimpleNamespace:
            if any(vars(cls).get("__slots__") for cls in type(value).__mro__) or isinstance(
                value, torch.jit.ScriptModule
            ):
                raise CannotSave(f"{path} keeps its attributes where they cannot be read")
            attributes, hooks = common.attributes_of(value)
            saved = {name: self.node(item, f"{path}.{name}") for name, item in attributes.items()}
            return {"is": "object", **_class_of(value), "hooks": hooks, "attributes": saved}
        raise CannotSave(f"{path} is a {type(value).__qualname__}, which cannot be saved")

    def _items(self, values: Any, path: str) -> list[Any]:
        return [self.node(item, f"{path}[{index}]") for index, item in enumerate(values)]

    def _tensor(self, tensor: torch.Tensor, path: str) -> dict[str, Any]:
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta or tensor.is_conj():
            raise CannotSave(f"{path} is not an ordinary dense tensor, so it cannot be saved")
        gradient = tensor.grad if tensor.is_leaf else None
        return {
            "is": "parameter" if isinstance(tensor, torch.nn.Parameter) else "tensor",
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "device": tensor.device.type,
            "block": self._block(common.storage_bytes(tensor)),
            "offset": tensor.storage_offset(),
            "shape": list(tensor.shape),
            "strides": list(tensor.stride()),
            # A result that autograd made comes back as a plain tensor: its graph is not state.
            "requires_grad": tensor.requires_grad and tensor.is_leaf,
            "grad": self.node(gradient, f"{path}.grad"),
            "attributes": {name: self.node(item, f"{path}.{name}") for name, item in vars(tensor).items()},
        }

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        node = {"is": "array", "dtype": array.dtype.str, "shape": list(array.shape)}
        if not array.size:
            return node
        if common.memory_of(array) is None:
            array = array.copy()
        block, offset = common.memory_of(array) or (torch.empty(0), 0)
        return {**node, "block": self._block(block), "offset": offset, "strides": list(array.strides)}

    def _block(self, block: torch.Tensor) -> int:
        number = self._block_numbers.setdefault(common.block_key(block), len(self.blocks))
        if number == len(self.blocks):
            self.blocks.append(block)
        return number

    def _generator(self, generator: Any, path: str) -> dict[str, Any]:
        family = next(cls for cls in common.GENERATORS if isinstance(generator, cls))
        node = {"is": "generator", "family": common.GENERATORS.index(family)}
        if isinstance(generator, torch.Generator):
            return {**node, "device": generator.device.type, "state": self.node(generator.get_state(), path)}
        if isinstance(generator, np.random.Generator):
            seeds = generator.bit_generator.seed_seq  # `spawn` draws on this, and not on the state.
            node["seeds"] = self.node(seeds.state if isinstance(seeds, np.random.SeedSequence) else None, path)
        return {**node, "state": self.node(common.generator_state(generator), path)}


def _class_of(value: Any) -> dict[str, str]:
    return {"module": type(value).__module__, "class": type(value).__qualname__}


def _at(path: str, key: Any) -> str:
    if path.endswith(("._modules", "._parameters", "._buffers")):
        return f"{path.rpartition('.')[0]}.{key}"
    return f"{path}[{key!r}]" if isinstance(key, str | int) else f"{path}[...]"
