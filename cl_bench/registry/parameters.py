"""A plugin's parameters, read from its constructor's signature."""

import contextlib
import dataclasses
import inspect
import json
import sys
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from cl_bench.errors import closest, unknown
from cl_bench.registry.catalog import Kind
from cl_bench.registry.inheritance import call_to_parent, constructors
from cl_bench.registry.networks import NetworkSetting

# The arguments that the harness itself passes, first and by position.
_SUPPLIED: dict[Kind, tuple[str, ...]] = {
    "stream": ("seed",),
    "learner": ("problem", "seed"),
    "metric": (),
    "tracker": ("folder",),
    "network": ("problem", "seed"),
}
_REQUIRED = inspect.Parameter.empty
_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


class ParameterError(ValueError):
    """A parameter is unknown, missing or wrong."""

    def __init__(self, parameter: str, message: str) -> None:
        super().__init__(message)
        self.parameter = parameter


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any = Any
    default: Any = _REQUIRED
    is_sure: bool = True  # False for a parent's parameter, where the child may change what it passes on.
    names_a_network: bool = False
    shapes_the_mlp: bool = False  # Of such a one: whether the learner's `hidden` and the like are for that network.

    @property
    def required(self) -> bool:
        return self.default is _REQUIRED

    @cached_property
    def _adapter(self) -> TypeAdapter:
        with contextlib.suppress(Exception):  # A type that pydantic does not know is left unchecked.
            adapter = TypeAdapter(self.annotation)
            adapter.json_schema()
            return adapter
        return TypeAdapter(Any)

    @cached_property
    def is_a_choice(self) -> bool:
        is_union = typing.get_origin(self.annotation) in (typing.Union, UnionType)
        options = typing.get_args(self.annotation) if is_union else [self.annotation]
        return all(option is NoneType or typing.get_origin(option) is typing.Literal for option in options)

    def convert(self, value: Any) -> Any:
        """A suite's value as the type that the constructor asks for."""
        if value is None and self.default is None:
            return None
        if self.dataclass and isinstance(value, dict):
            return self._instance(self.dataclass, value)
        if self.dataclass and self._adapter.json_schema() == {}:
            raise ParameterError(
                self.name, f"{self.name} must be a mapping of its fields, not {json.dumps(value)[:80]}."
            )
        try:
            return self._adapter.validate_json(json.dumps(value), strict=True)
        except ValidationError:
            with contextlib.suppress(ValidationError):  # YAML reads 1e4 as a float, though it is whole.
                return self._adapter.validate_json(json.dumps(_whole(value)), strict=True)
        hint = closest(value, self._adapter.json_schema().get("enum", [])) if isinstance(value, str) else ""
        shown = json.dumps(value, ensure_ascii=False)
        raise ParameterError(self.name, f"{self.name} must be {self.expects()}, not {shown[:80]}.{hint}")

    def expects(self) -> str:
        """The values that it takes, in words."""
        if self.names_a_network:
            return "a network's name, or a mapping of 'use' and its parameters"
        schema = self._adapter.json_schema()
        return "a mapping" if self.dataclass else _in_words(schema, schema.get("$defs", {}))

    @cached_property
    def dataclass(self) -> type | None:
        """The dataclass that it takes, if it takes one and perhaps None."""
        is_union = typing.get_origin(self.annotation) in (typing.Union, UnionType)
        options = set(typing.get_args(self.annotation) if is_union else [self.annotation]) - {NoneType}
        cls = type(self.default) if options == {Any} else options.pop() if len(options) == 1 else None
        return cls if isinstance(cls, type) and dataclasses.is_dataclass(cls) else None

    @cached_property
    def fields(self) -> dict[str, "Parameter"]:
        """A dataclass's fields, each with the default that this parameter's default gives it."""
        if not self.dataclass:
            return {}
        fields = {}
        for field in (field for field in dataclasses.fields(self.dataclass) if field.init):
            default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            default = _REQUIRED if default is dataclasses.MISSING else default
            default = getattr(self.default, field.name) if isinstance(self.default, self.dataclass) else default
            declared = inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, annotation=field.type)
            annotation = _annotation(declared, getattr(sys.modules.get(self.dataclass.__module__), "__dict__", {}))
            fields[field.name] = Parameter(f"{self.name}.{field.name}", annotation, default)
        return fields

    def with_field(self, whole: Any, path: list[str], value: Any) -> Any:
        """The suite's value for this parameter, or else its default, with one field changed."""
        if not path:
            return value
        if whole is _REQUIRED and self.dataclass:
            whole = {name: as_setting(field.default) for name, field in self.fields.items() if not field.required}
        elif whole is _REQUIRED:
            whole = {} if self.required or self.default is None else as_setting(self.default)
        if isinstance(whole, str) and (self.names_a_network or "a mapping" in self.expects()):  # A name, for short.
            whole = {"use": whole}
        if not isinstance(whole, dict):
            raise ParameterError(f"{self.name}.{path[0]}", f"{self.name} has no fields, so {path[0]!r} cannot be set.")
        inner = self.fields.get(path[0], Parameter(f"{self.name}.{path[0]}"))
        return whole | {path[0]: inner.with_field(whole.get(path[0], _REQUIRED), path[1:], value)}

    def _instance(self, cls: type, given: dict[str, Any]) -> Any:
        values = {}
        for name, value in given.items():
            if field := self.fields.get(name):
                # A default may be a function or a dtype, which a suite can only leave as it is.
                is_default = not field.required and json.dumps(as_setting(field.default)) == json.dumps(value)
                values[name] = field.default if is_default else field.convert(value)
            elif name not in (field.name for field in dataclasses.fields(cls)):
                raise ParameterError(f"{self.name}.{name}", f"{self.name} has {unknown('field', name, self.fields)}")
        try:
            return cls(**values)
        except (TypeError, ValueError, AssertionError) as error:
            raise ParameterError(self.name, f"{self.name} is refused: {error}") from error


@dataclass(frozen=True)
class Signature:
    parameters: dict[str, Parameter]
    takes_any_keyword: bool

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: p.default for name, p in self.parameters.items() if p.is_sure and not p.required}

    @property
    def choices(self) -> list[str]:
        """The parameters whose values come from a fixed list."""
        return [name for name, parameter in self.parameters.items() if parameter.is_a_choice]

    @property
    def takes_a_network(self) -> bool:
        """Whether `network` names a registered one, as opposed to being a plugin's own parameter of that name."""
        return "network" in self.parameters and self.parameters["network"].names_a_network

    @property
    def shapes_the_mlp(self) -> bool:
        return self.takes_a_network and self.parameters["network"].shapes_the_mlp

    def convert(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The constructor's keyword arguments for a suite's values."""
        given = self._with_fields(given)
        for name in given:
            if name not in self.parameters and not self.takes_any_keyword:
                raise ParameterError(name, unknown("parameter", name, self.parameters))
        for name, parameter in self.parameters.items():
            if parameter.required and name not in given:
                raise ParameterError(name, f"the parameter {name!r} ({parameter.expects()}) is required.")
        return {name: self.parameters.get(name, Parameter(name)).convert(value) for name, value in given.items()}

    def _with_fields(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A key such as `cfg.lr` sets one field of a dataclass, or one key of a mapping."""
        dotted = [key for key in given if "." in key and key.partition(".")[0] in self.parameters]
        whole = {key: value for key, value in given.items() if key not in dotted}
        for key in sorted(dotted, key=lambda key: key.count(".")):
            name, *path = key.split(".")
            whole[name] = self.parameters[name].with_field(whole.get(name, _REQUIRED), path, given[key])
        return whole


def as_setting(value: Any) -> Any:
    """As JSON holds it. A function or class is its name, and anything else that JSON lacks is its type's name."""

    def name(other: Any) -> str:
        return (other if inspect.isroutine(other) or inspect.isclass(other) else type(other)).__qualname__

    return name(value) if inspect.isclass(value) else to_jsonable_python(value, fallback=name)


@lru_cache(maxsize=256)
def signature_of(cls: Any, kind: Kind) -> Signature:
    """For a class, or a network's function."""
    if inspect.isfunction(cls):
        declared, title = list(inspect.signature(cls).parameters.values()), f"{cls.__name__} must begin ("
    else:
        declared = _declared(inspect.getattr_static(cls, "__init__"))
        title = f"{cls.__name__}.__init__ must begin (self, "
    if len(_positional(declared)) < len(_SUPPLIED[kind]) and not any(p.kind is p.VAR_POSITIONAL for p in declared):
        raise ParameterError("", f"{title}{', '.join(_SUPPLIED[kind])}).")
    if kind == "learner" and (chain := constructors(cls)):
        found = _with_inherited(chain)
    else:
        found = _own(cls if inspect.isfunction(cls) else inspect.getattr_static(cls, "__init__"), declared, kind)
    if kind == "learner" and getattr(cls, "on_frozen_features", False) and "network" not in found.parameters:
        network = Parameter("network", Any, None, names_a_network=True)
        return dataclasses.replace(found, parameters=found.parameters | {"network": network})
    return found


def _declared(constructor: Callable[..., Any]) -> list[inspect.Parameter]:
    return [] if constructor is object.__init__ else list(inspect.signature(constructor).parameters.values())[1:]


def _positional(declared: list[inspect.Parameter]) -> list[str]:
    return [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _own(function: Callable[..., Any], declared: list[inspect.Parameter], kind: Kind) -> Signature:
    supplied = _positional(declared)[: len(_SUPPLIED[kind])]
    scope = vars(sys.modules.get(getattr(function, "__module__", ""), sys.modules["builtins"]))
    parameters = {
        p.name: Parameter(p.name, _annotation(p, getattr(function, "__globals__", scope)), p.default)
        for p in declared
        if p.name not in supplied and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    }
    if kind == "learner" and "network" in parameters and parameters["network"].annotation == NetworkSetting:
        parameters["network"] = dataclasses.replace(parameters["network"], annotation=Any, names_a_network=True)
    return Signature(parameters, takes_any_keyword=any(p.kind is p.VAR_KEYWORD for p in declared))


def _with_inherited(chain: list[tuple[type, Callable[..., Any]]]) -> Signature:
    """A GradientLearner's own parameters, and those of its parents that its `**training` reaches."""
    (_, constructor), *parents = chain
    declared = _declared(constructor)
    own = _own(constructor, declared, "learner")
    rest = next((p.name for p in declared if p.kind is p.VAR_KEYWORD), None)
    inherited, call = _with_inherited(parents) if parents else None, call_to_parent(constructor, rest)
    parameters = dict(own.parameters)
    if "network" in parameters and (not inherited or (inherited.takes_a_network and "network" in call.forwarded)):
        parameters["network"] = dataclasses.replace(
            parameters["network"], annotation=Any, names_a_network=True, shapes_the_mlp=True
        )
    if not (inherited and rest):
        return Signature(parameters, own.takes_any_keyword)

    is_sure = call.is_plain
    taken = {*parameters, *call.fixed, *_positional(_declared(parents[0][1]))[: call.positions]}
    for name, parameter in inherited.parameters.items():
        if name not in taken and (is_sure or not parameter.required):
            parameters[name] = parameter if is_sure else dataclasses.replace(parameter, annotation=Any, is_sure=False)
    return Signature(parameters, takes_any_keyword=inherited.takes_any_keyword or not is_sure)


def _annotation(parameter: inspect.Parameter, scope: dict[str, Any]) -> Any:
    if parameter.annotation is parameter.empty:
        if isinstance(parameter.default, Path):
            return Path
        if type(parameter.default) is int:
            return int | float  # `decay=0` does not mean that only whole numbers will do.
        return type(parameter.default) if isinstance(parameter.default, bool | float | str) else Any
    try:
        holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
        return typing.get_type_hints(holder, scope, include_extras=True)["value"]
    except Exception:  # It may name something imported only for type checkers.
        return Any


def _whole(value: Any) -> Any:
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _in_words(schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    if "$ref" in schema:
        return _in_words(definitions.get(schema["$ref"].rpartition("/")[2], {}), {})
    if "anyOf" in schema:
        return " or ".join(_in_words(option, definitions) for option in schema["anyOf"])
    if "enum" in schema or "const" in schema:
        return "one of " + ", ".join(map(str, schema.get("enum") or [schema["const"]]))
    kind = schema.get("type", "")
    if kind == "array":
        each = f", each {_in_words(schema['items'], definitions)}" if schema.get("items") else ""
        return f"a {'non-empty ' if schema.get('minItems') else ''}list{each}"
    if kind in ("integer", "number"):
        bounds = " and ".join(f"{sign} {schema[key]:g}" for key, sign in _BOUNDS.items() if key in schema)
        return f"{'a whole number' if kind == 'integer' else 'a number'} {bounds}".strip()
    text = "a path" if schema.get("format") == "path" else "text"
    return {"string": text, "boolean": "true or false", "null": "null", "object": "a mapping"}.get(kind, "anything")
