"""A learner's `network` parameter, and finding the network that it names while a learner is built."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from cl_bench.errors import InputError
from cl_bench.records.model import Component
from cl_bench.registry.catalog import Catalog

MLP = "mlp"
MLP_PARAMETERS = ("hidden", "channels", "activation", "init")  # A learner takes these itself, for that network alone.
TRAINING_PARAMETERS = ("frozen", "lora")  # These of a network's do not change its features.

# For the `network` of a learner that is no GradientLearner. The network is then checked, and is part of the identity.
NetworkSetting = Annotated[str | Mapping[str, Any] | None, "a registered network"]

_in_use: list[Catalog] = []


def name_and_parameters(network: Any) -> tuple[str, dict[str, Any]]:
    """From `resnet-18` or `{use: resnet-18, width: 20}`."""
    parameters = dict(network) if isinstance(network, Mapping) else {"use": network}
    if not isinstance(name := parameters.pop("use", None), str):
        raise InputError(f"network must be a name, or a mapping with the name under 'use', not {network!r}.")
    return name, parameters


def is_on_frozen_features(learner: Any, settings: Mapping[str, Any]) -> bool:
    """Whether, with these settings, a class is given the features of its `network`, and not that parameter."""
    wish = getattr(learner, "on_frozen_features", False)
    return bool(wish(dict(settings)) if callable(wish) else wish)


def is_pretrained(cls: Any, network: Component) -> bool:
    """Its class or its settings say so, or its `weights` name a file."""
    said = network.settings.get("pretrained", getattr(cls, "pretrained", False))
    return said is True or str(network.settings.get("weights")) in network.files


@contextlib.contextmanager
def using(catalog: Catalog) -> Iterator[None]:
    """Within this, a plugin that asks for another by name gets the one that its command knows."""
    _in_use.append(catalog)
    try:
        yield
    finally:
        _in_use.pop()


def catalog_in_use() -> Catalog:
    return _in_use[-1] if _in_use else _installed()


@functools.cache
def _installed() -> Catalog:
    return Catalog(afresh=False)
