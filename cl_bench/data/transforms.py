"""torchvision's transforms, as a suite names them."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from cl_bench.errors import InputError, closest, unknown


def composed(entries: Sequence[str | Mapping[str, Any]]) -> Any:
    from torchvision.transforms import v2

    return v2.Compose(_each(entries) or [v2.Identity()])


def _each(entries: Any) -> list[Any]:
    if isinstance(entries, str) or not isinstance(entries, Sequence):
        raise InputError(f"transforms are given as a list, not as {entries!r}")
    return [_transform(entry) for entry in entries]


def _transform(entry: Any) -> Any:
    from torchvision.transforms import v2

    arguments = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
    if not isinstance(name := arguments.pop("use", None), str):
        raise InputError(f"{entry!r} is neither a transform's name nor a mapping of `use` and its arguments")
    known = {key: cls for key, cls in vars(v2).items() if isinstance(cls, type) and issubclass(cls, v2.Transform)}
    if name not in known:
        raise InputError(f"torchvision.transforms.v2 has no transform {name!r}.{closest(name, known)}")
    try:
        return known[name](**{key: _argument(key, value) for key, value in arguments.items()})
    except Exception as error:
        raise InputError(f"{name}: {error}") from error


def _argument(key: str, value: Any) -> Any:
    """What YAML cannot write is made from a name or a list."""
    from torchvision.transforms import v2

    if key == "transforms":
        return _each(value)
    if key in ("transformation_matrix", "mean_vector"):
        return torch.tensor(value, dtype=torch.float32)
    choices: Mapping[str, Any] | None = {
        "interpolation": v2.InterpolationMode.__members__,
        "policy": v2.AutoAugmentPolicy.__members__,
        "dtype": {name: found for name, found in vars(torch).items() if isinstance(found, torch.dtype)},
    }.get(key)
    if choices is None or not isinstance(value, str):
        return value
    by_name = {name.lower(): choice for name, choice in choices.items()}
    if (name := value.rpartition(".")[2].lower().replace("-", "_")) not in by_name:
        raise InputError(unknown(key, value, by_name))
    return by_name[name]
