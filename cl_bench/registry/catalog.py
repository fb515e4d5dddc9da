"""Every stream, learner, metric and suite that plugins have registered."""

import contextlib
import functools
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal, get_args

import pluggy

from cl_bench import hooks
from cl_bench.errors import InputError, closest, one_line
from cl_bench.registry import sources

Kind = Literal["stream", "learner", "metric", "suite"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Provider:
    """An installed package, or a plugin given by path."""

    name: str
    version: str = ""
    path: Path | None = None


@dataclass(frozen=True)
class Registration:
    """One name that a plugin has registered."""

    kind: Kind
    name: str
    target: Any
    provider: Provider

    def load(self) -> type:
        """The class, imported now if it was registered as "module:Class"."""
        found = self.target
        if isinstance(found, str):
            module, _, attribute = found.partition(":")
            with contextlib.redirect_stdout(sys.stderr):
                found = functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
        if not isinstance(found, type):
            raise TypeError(f"{self.provider.name} registers {found!r} as {self.kind} {self.name!r}, which is no class")
        return found

    @functools.cached_property
    def code_version(self) -> str:
        """The class's own `version`, or else a hash of its plugin's code."""
        cls = self.load()
        if "version" in vars(cls):
            return str(vars(cls)["version"])
        if self.provider.path:
            return f"code-{sources.code_digest(sources.plugin_roots(self.provider.path))}"
        home = Path(inspect.getfile(sys.modules[cls.__module__]))
        depth = cls.__module__.count(".") + (home.name == "__init__.py")
        return f"code-{sources.code_digest([home.parents[depth - 1] if depth else home])}"


class Catalog:
    """Loads the installed plugins and those at `paths`. One that fails is noted in `faults`; the rest still work."""

    def __init__(self, paths: Iterable[Path] = (), debug: bool = False) -> None:
        self.paths: list[Path] = []
        self.faults: list[str] = []
        self._debug = debug
        self._registered: dict[Kind, dict[str, list[Registration]]] = {kind: {} for kind in KINDS}
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        sources.forget_plugins()
        for entry_point in sorted(entry_points(group=hooks.PROJECT), key=lambda point: point.value):
            self._add(_provider_of(entry_point), entry_point.load)
        self.add_paths(paths)

    def add_paths(self, paths: Iterable[Path]) -> None:
        for path in map(sources.locate_plugin, paths):
            if path not in self.paths:
                self.paths.append(path)
                self._add(Provider(path.name, path=path), functools.partial(sources.import_plugin, path))

    def names(self, kind: Kind) -> list[str]:
        return sorted(self._registered[kind])

    def registrations(self, kind: Kind) -> list[Registration]:
        return [registration for name in self.names(kind) for registration in self._registered[kind][name]]

    def find(self, kind: Kind, name: str) -> Registration:
        found = self._registered[kind].get(name)
        if not found:
            faults = "".join(f"\n{fault}" for fault in self.faults)
            raise InputError(f"no {kind} {name!r}.{closest(name, self.names(kind))} See clbench list.{faults}")
        if len(found) > 1:
            raise InputError(_clash(found))
        return found[0]

    def warnings(self) -> list[str]:
        """The plugins that failed, and the names that two plugins claim."""
        claims = [found for by_name in self._registered.values() for found in by_name.values()]
        return [*self.faults, *(_clash(found) for found in claims if len(found) > 1)]

    def _add(self, provider: Provider, load: Callable[[], Any]) -> None:
        plugin = None
        try:
            with contextlib.redirect_stdout(sys.stderr):
                loaded = load()
                if self._manager.is_registered(loaded):
                    return
                plugin = loaded
                self._manager.register(plugin)
                self._manager.check_pending()
                found = [entry for kind in KINDS for entry in self._collect(kind, plugin, provider)]
            if not self._manager.get_hookcallers(plugin):
                raise TypeError("it has no hook. Put @cl_bench.hookimpl above clbench_learners() or its like")
        except (Exception, SystemExit) as error:
            if self._debug:
                raise
            if plugin is not None and self._manager.is_registered(plugin):
                self._manager.unregister(plugin)
            self.faults.append(f"plugin {provider.path or provider.name} failed to load: {_explain(error, provider)}")
            return
        for registration in found:
            self._registered[registration.kind].setdefault(registration.name, []).append(registration)

    def _collect(self, kind: Kind, plugin: Any, provider: Provider) -> list[Registration]:
        hook = f"clbench_{kind}s"
        others = [other for other in self._manager.get_plugins() if other is not plugin]
        found = []
        for offered in self._manager.subset_hook_caller(hook, others)():
            if not isinstance(offered, Mapping) or not all(isinstance(name, str) for name in offered):
                raise TypeError(f"{hook}() must return a dict whose keys are names, not {offered!r}")
            for name, target in offered.items():
                if kind == "suite":
                    target = Path(getattr(plugin, "__file__", ".")).parent / target
                found.append(Registration(kind, name, target, provider))
        return found


def _provider_of(entry_point: EntryPoint) -> Provider:
    package = entry_point.dist
    return Provider(package.name, package.version) if package else Provider(entry_point.value)


def _clash(found: list[Registration]) -> str:
    owners = " and ".join(str(registration.provider.path or registration.provider.name) for registration in found)
    return f"{found[0].kind} {found[0].name!r} is registered by both {owners}. Rename one of them."


def _explain(error: BaseException, provider: Provider) -> str:
    if isinstance(error, pluggy.PluginValidationError):
        known = ", ".join(f"clbench_{kind}s" for kind in KINDS)
        return f"{' '.join(str(error).split())}. The hooks are {known}, and take no arguments."
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(str(provider.path))]
    return one_line(error) + (f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else "")
