"""A registered class with its parameters filled in: resolving one from a suite, and building it again."""

import dataclasses
import enum
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cl_bench.errors import InputError, one_line
from cl_bench.files import digest_of
from cl_bench.records.model import Component
from cl_bench.records.variants import SPANS_TASK, by_content, changed_defaults, is_cosine_without_length, settings_of
from cl_bench.registry.catalog import Catalog, Kind, Registration
from cl_bench.registry.inheritance import constructors
from cl_bench.registry.named_files import current_digest, listed_by
from cl_bench.registry.networks import (
    MLP,
    MLP_PARAMETERS,
    TRAINING_PARAMETERS,
    catalog_in_use,
    is_on_frozen_features,
    name_and_parameters,
    using,
)
from cl_bench.registry.parameters import ParameterError, as_setting, signature_of

_PATH_WORDS = ("path", "file", "dir", "folder", "root", "tokenizer")
_identified: list[Component] = []


class CodeChanged(Exception):
    """A plugin's code, or a file that it reads, is not what the run was planned with."""


def resolve(
    registration: Registration, given: Mapping[str, Any], folders: Mapping[str, Path], catalog: Catalog | None = None
) -> Component:
    """Checks `given` and works out the identity. A parameter's paths are relative to its entry in `folders`.

    A learner's network is looked for in `catalog`.
    """
    signature = signature_of(registration.load(), registration.kind)
    defaults, converted = signature.defaults, signature.convert(given)
    folders = {name.partition(".")[0]: folder for name, folder in folders.items()}
    pinned, network = _pinned(registration, converted, folders, catalog or catalog_in_use())
    converted |= pinned
    former = _former_defaults(registration)
    values, passed, distinctive = {**defaults, **converted}, set(), {}
    paths: dict[str, list[Path]] = {name: [] for name in values}
    settings = {name: _plain(value, name, folders.get(name, Path()), paths[name]) for name, value in values.items()}
    try:
        listed = listed_by(registration.load(), settings)
    except InputError as error:
        at_fault = (name for name in paths for path in paths[name] if str(error).startswith(str(path)))
        raise ParameterError(next(at_fault, ""), str(error)) from error
    files: dict[str, str] = {}
    for name in values:
        try:
            named = {str(path): str(current_digest(path, listed.get(str(path)))) for path in paths[name]}
        except OSError as error:
            raise ParameterError(name, f"{name} names a file that cannot be read: {error}") from error
        if named or name not in defaults or settings[name] != _plain(defaults[name], name, Path(), []):
            passed.add(name)
        # An identity leaves out each parameter's first default, so that a new parameter or default changes none.
        if settings[name] != former[name] if name in former else name in passed:
            distinctive[name] = by_content(settings[name], named)
        files |= named

    is_frozen = is_on_frozen_features(registration.load(), settings)
    shapes_the_mlp = signature.shapes_the_mlp and not is_frozen
    if signature.takes_a_network and "network" in settings and (settings["network"] or shapes_the_mlp):
        if is_frozen and isinstance(settings["network"], dict):
            settings["network"] = {k: v for k, v in settings["network"].items() if k not in TRAINING_PARAMETERS}
        shape = converted if shapes_the_mlp else {}
        network = _network(settings["network"], shape, catalog or catalog_in_use(), folders.get("network", Path()))
        settings["network"] = {"use": network.use, **{name: network.settings[name] for name in network.passed}}
        settings["network"] = settings["network"] if network.passed else network.use
        for name in MLP_PARAMETERS if shapes_the_mlp else ():
            if name in network.passed or network.use != MLP:
                settings.pop(name, None)
        distinctive["network"] = network.identity
        if network.is_built_in and settings["network"] == defaults.get("network"):
            del distinctive["network"]
            passed.discard("network")
    if constructors(registration.load()) and is_cosine_without_length(settings.get("schedule")):
        settings, distinctive = settings | SPANS_TASK, distinctive | SPANS_TASK
    version = registration.version(settings)
    return Component(
        use=registration.name,
        version=version,
        identity=digest_of([registration.name, version, distinctive]),
        settings=settings,
        passed=sorted(passed),
        public=sorted(passed & {*signature.choices, *getattr(registration.load(), "public_settings", ())}),
        former_defaults=former,
        files=files | (network.files if network else {}),
        code=registration.code,
        package=registration.provider.package,
        summary=(registration.load().__doc__ or "").strip().partition("\n")[0],
        source=_cited(registration.load()),
        plugin=str(registration.provider.path) if registration.provider.path else None,
        network=network,
    )


def _pinned(
    registration: Registration, given: Mapping[str, Any], folders: Mapping[str, Path], catalog: Catalog
) -> tuple[dict[str, Any], Component | None]:
    """What its `pin_settings` makes exact, such as a model's revision, and the network that it asked about."""
    if not hasattr(cls := registration.load(), "pin_settings"):
        return {}, None
    _identified.clear()
    try:
        with using(catalog):
            pinned = cls.pin_settings({n: _plain(value, n, folders.get(n, Path()), []) for n, value in given.items()})
    except (InputError, OSError) as error:
        raise ParameterError(next((name for name in given if str(error).startswith(name)), ""), str(error)) from error
    return pinned, next(iter(_identified), None)


def identify_network(network: Component) -> str:
    """A component whose `pin_settings` asks this has the network in its record."""
    _identified[:] = [network]
    return digest_of([network.identity, sorted(network.code.values())])


def _network(setting: Any, learners: Mapping[str, Any], catalog: Catalog, folder: Path) -> Component:
    """`learners` are the parameters that its learner is given."""
    try:
        name, given = name_and_parameters(setting)
        registration = catalog.find("network", name)
        registration.load()
    except (Exception, SystemExit) as error:
        why = error if isinstance(error, InputError) else f"its network failed to import: {one_line(error)}"
        raise ParameterError("network", str(why)) from error
    for key in (key for key in MLP_PARAMETERS if key in learners):
        if key in given:
            raise ParameterError(key, f"{key!r} is given twice, once under 'network'.")
        if name != MLP:
            fix = f"Leave it out, or give the network's own parameters as network: {{use: {name}, ...}}."
            raise ParameterError(key, f"{key!r} is for the network {MLP!r}, and this row has {name!r}. {fix}")
    try:
        component = resolve(registration, given, dict.fromkeys(given, folder))
    except ParameterError as error:
        raise ParameterError(f"network.{error.parameter}", f"network {name!r}: {error}") from None
    return component.replace(replaces_built_in=catalog.replaces_built_in(registration))


def unloadable(name: str, reason: str) -> Component:
    """Stands in for a class that could not be imported, so that only the runs which need it fail."""
    return Component(use=name, version="unknown", identity=digest_of([name, "unloadable"]), error=reason)


def constructor(component: Component, kind: Kind, catalog: Catalog) -> Callable[..., Any]:
    """The class with its parameters bound, provided that its code and files are still those that were resolved."""
    registration = catalog.find(kind, component.use, component.is_built_in)
    if (version := registration.version(defaults_of(registration) | component.settings)) != component.version:
        raise CodeChanged(
            f"the code of {kind} {component.use!r} has changed: version {component.version} was expected, "
            f"but {version} is here"
        )
    edited = [name for name, digest in component.code.items() if registration.code.get(name, digest) != digest]
    if edited and not component.has_fixed_version:
        raise CodeChanged(f"the code of {kind} {component.use!r} has changed, in {', '.join(edited)}")
    try:
        listed = listed_by(registration.load(), component.settings)
        altered = [p for p, digest in component.files.items() if current_digest(Path(p), listed.get(p)) != digest]
    except (InputError, FileNotFoundError) as error:
        raise CodeChanged(f"the files that {kind} {component.use!r} reads have changed or gone: {error}") from error
    if altered:
        what = f"{altered[0]}{' or a file that it lists' * (altered[0] in listed)}"
        raise CodeChanged(f"{what}, which {kind} {component.use!r} reads, has changed or gone")
    cls, passed = registration.load(), arguments_of(component, registration)
    if component.network and is_on_frozen_features(cls, component.settings):
        passed.pop("network", None)

    def construct(*arguments: Any) -> Any:
        """Each instance gets arguments of its own, since it may change them."""
        with using(catalog):
            return cls(*arguments, **signature_of(cls, kind).convert(passed))

    return construct


def arguments_of(component: Component, registration: Registration) -> dict[str, Any]:
    """What its class must be given today to have the settings that it ran with."""
    former = _former_defaults(registration)
    # In the same code, a default that has changed is one that differs in each process.
    is_same_code = registration.code == component.code and not component.is_built_in
    changed = {} if is_same_code else changed_defaults(component, defaults_of(registration))
    given = {*component.passed, *changed, *former}
    settings, cls = component.settings, registration.load()
    # A subclass's own `schedule` may take only a name. The saved state then brings the length.
    if constructors(cls) and settings_of(component) != settings:
        schedule = signature_of(cls, registration.kind).parameters.get("schedule")
        if not schedule or re.search("mapping|anything", schedule.expects()):
            settings, given = settings_of(component), {*given, "schedule"}
    return {name: value for name, value in (former | settings).items() if name in given}


def _former_defaults(registration: Registration) -> dict[str, Any]:
    """What the class's earlier records ran with, where a default has changed or a parameter has been added since."""
    cls, former = registration.load(), dict[str, Any]()
    for base in reversed(getattr(cls, "__mro__", [cls])):
        former |= vars(base).get("former_defaults", {})
    defaults = signature_of(cls, registration.kind).defaults
    return {name: _plain(value, name, Path(), []) for name, value in former.items() if name in defaults}


def defaults_of(registration: Registration) -> dict[str, Any]:
    """As they were when first asked for, since an instance may change a mutable one."""
    if not registration.defaults:
        defaults = signature_of(registration.load(), registration.kind).defaults
        registration.defaults.update({name: _plain(value, name, Path(), []) for name, value in defaults.items()})
    return registration.defaults


def _cited(cls: Any) -> str:
    """The paragraph of its docstring that begins "Source:"."""
    found = re.search(r"^\s*Source:(.*?)(\n\s*\n|\Z)", cls.__doc__ or "", re.MULTILINE | re.DOTALL)
    return " ".join(found[1].split()) if found else ""


def _plain(value: Any, parameter: str, folder: Path, named: list[Path]) -> Any:
    """`value` as JSON holds it, with paths made absolute. Adds each file that it names to `named`."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Path) or (isinstance(value, str) and _names_a_file(value, parameter, folder)):
        path = (folder / Path(value).expanduser()).resolve()
        if path.exists():
            named.append(path)
        return str(path)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item, str(key), folder, named) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=repr)
        return [_plain(item, parameter, folder, named) for item in items]
    return as_setting(value)


def _names_a_file(text: str, parameter: str, folder: Path) -> bool:
    """Text is a path only if it is there and looks like one: a file called `relu` must not capture an activation."""
    path = folder / os.path.expanduser(text)  # noqa: PTH111 (Path's version raises on "~unknown")
    is_called_a_path = any(word in parameter.lower() for word in _PATH_WORDS)
    if not text or not os.path.exists(path):  # noqa: PTH110 (Path's version raises on very long text)
        return False
    return is_called_a_path or (path.is_file() and any(mark in text for mark in "./\\"))
