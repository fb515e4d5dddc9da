"""The options of a strategy or benchmark, read from Avalanche's signature."""

import inspect
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import TypeAdapter, ValidationError

import cl_bench


def unknown(what: str, word: str, known: Iterable[str]) -> cl_bench.InputError:
    by_folded = {name.casefold(): name for name in known}
    closest = "".join(f" Closest: {by_folded[name]!r}." for name in get_close_matches(word.casefold(), by_folded, n=1))
    return cl_bench.InputError(f"no {what} {word!r}.{closest} Known: {', '.join(by_folded.values())}.")


class Options:
    """The parameters of `function` but the `withheld`. `supplied` are defaults that take the place of Avalanche's."""

    def __init__(self, owner: str, function: Callable, withheld: Collection[str], supplied: Mapping[str, Any]) -> None:
        self.owner, self.supplied = owner, supplied
        self.parameters = {
            name: parameter
            for name, parameter in inspect.signature(function).parameters.items()
            if name not in withheld and parameter.kind is not parameter.VAR_KEYWORD
        }
        self.defaults = {name: supplied.get(name, parameter.default) for name, parameter in self.parameters.items()}

    def __str__(self) -> str:
        return ", ".join(
            f"{name}={json.dumps(default)}{'*' * (name in self.supplied)}" for name, default in self.defaults.items()
        )

    def filled(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        return self.defaults | {name: self._checked(name, value) for name, value in (given or {}).items()}

    def _checked(self, name: str, value: Any) -> Any:
        if name not in self.parameters:
            raise unknown(f"{self.owner} option", name, self.parameters)
        if value is None and self.defaults[name] is None:
            return None
        annotation = self.parameters[name].annotation
        kind = type(self.defaults[name]) if annotation is inspect.Parameter.empty else annotation
        whole = int(value) if isinstance(value, float) and value.is_integer() else value  # YAML reads 1e3 as a float.
        try:
            checked = TypeAdapter(kind).validate_python(whole, strict=True)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Input ")
        else:
            if type(checked) is int and checked < 1:
                problem = "should be at least 1"
            elif type(checked) is float and not 0 <= checked < float("inf"):
                problem = "should be finite and at least 0"
            else:
                return checked
        raise cl_bench.InputError(f"{self.owner}'s option {name} {problem}, not {value!r}")
