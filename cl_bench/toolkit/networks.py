"""Building a registered network, and telling afterwards which one a module is."""

import contextlib
import copy
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import nn

from cl_bench.activity import note_network
from cl_bench.errors import InputError, NotApplicable
from cl_bench.interfaces.problem import Problem
from cl_bench.registry.catalog import Catalog, Registration
from cl_bench.registry.parameters import ParameterError, as_setting, signature_of

OWN = "own"
_NAME = "clbench_name"

Recipe = Callable[[Problem, int], nn.Module]


def recipe(name: str, parameters: Mapping[str, Any], catalog: Catalog, offered: Mapping[str, Any] = {}) -> Recipe:
    """A registered network with its parameters bound. It is given those of `offered` that it has."""
    registration = catalog.find("network", name)
    signature = signature_of(registration.load(), "network")
    try:
        converted = signature.convert(as_setting(dict(parameters)))
    except ParameterError as error:
        raise InputError(f"network {name!r}: {error}") from None
    changed = {key: value for key, value in parameters.items() if value != signature.defaults.get(key)}
    for key in (key for key in changed if isinstance(changed[key], dict) and key in signature.parameters):
        usual = {name: as_setting(field.default) for name, field in signature.parameters[key].fields.items()}
        changed[key] = {
            name: value for name, value in changed[key].items() if name not in usual or value != usual[name]
        }
    shown = [key if value == {} else f"{key}={_in_words(value)}" for key, value in changed.items()]
    taken = {key: value for key, value in offered.items() if key in signature.parameters}
    return _bound(registration, taken | converted, f"{name} ({', '.join(shown)})" if shown else name)


def build(make: Recipe, problem: Problem, seed: int) -> nn.Module:
    """On the problem's device. Torch's own initialisers then give every learner the same weights for a seed."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        net = make(problem, seed)
        if not isinstance(net, nn.Module):
            raise InputError(f"a network must be a torch.nn.Module, not a {type(net).__name__}")
        require_tokens_taken(problem, "its network", net, net.modules())
        net.to(problem.device)
        if any(map(nn.parameter.is_lazy, net.parameters())):
            with torch.no_grad():
                net.eval()(blank(problem))
        net.train()  # A model from `from_pretrained` comes in eval mode.
    return net


def blank(problem: Problem) -> torch.Tensor:
    """A batch of one input, to try a network on."""
    return torch.zeros(1, *problem.input_shape, dtype=problem.input_dtype, device=problem.device)


def require_tokens_taken(problem: Problem, who: str, owner: Any, modules: Iterable[nn.Module]) -> None:
    """Ids would pass for numbers. A learner or a network takes them if it says so, or else if it has an embedding."""
    if not problem.tokenizer:
        return
    embeds = (isinstance(m, nn.Embedding | nn.EmbeddingBag) or getattr(m, "takes_tokens", False) for m in modules)
    if not (any(embeds) if (said := getattr(owner, "takes_tokens", None)) is None else said):
        raise NotApplicable(
            f"{who} needs vectors, and the stream gives token ids. Give the stream an `encoder` in place of its "
            "`tokenizer`, or give the benchmark a pretrained text network, if the learner can work on one. Code of "
            "your own that reads ids without an nn.Embedding sets takes_tokens = True"
        )


def named(net: nn.Module, name: str) -> Any:
    with contextlib.suppress(AttributeError):  # Whatever else a network returns is refused by `build`.
        setattr(net, _NAME, name)
    return net


def name_of(net: nn.Module) -> str:
    """That of the registered network which holds all its parameters."""
    count = len(list(net.parameters()))
    whole = (module for module in net.modules() if _NAME in vars(module) and len(list(module.parameters())) == count)
    return next((vars(module)[_NAME] for module in whole), OWN)


def _bound(registration: Registration, parameters: dict[str, Any], title: str) -> Recipe:
    """A closure, into which saving a learner does not look."""

    def make(problem: Problem, seed: int) -> nn.Module:
        note_network(registration)
        with registration.activity:
            return named(registration.load()(problem, seed, **copy.deepcopy(parameters)), title)

    return make


def _in_words(value: Any) -> str:
    """A file goes by its last part, and a digest by its first letters."""
    if not isinstance(value, str):
        return json.dumps(as_setting(value))
    return value[:8] if re.fullmatch("[0-9a-f]{32,}", value) else value.replace("\\", "/").rpartition("/")[2]
