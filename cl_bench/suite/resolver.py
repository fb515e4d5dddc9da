"""From a suite's entries to components."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cl_bench.errors import InputError, closest, one_line
from cl_bench.records.model import REPORT, Component
from cl_bench.registry import components
from cl_bench.registry.catalog import Catalog, Kind, Registration
from cl_bench.registry.networks import MLP, MLP_PARAMETERS, is_on_frozen_features, is_pretrained
from cl_bench.registry.parameters import ParameterError, signature_of
from cl_bench.suite.choice import Choice
from cl_bench.suite.document import Document, Place
from cl_bench.suite.schema import SUITE_WORDS, Benchmark, Entry


@dataclass
class Resolver:
    """Turns entries into components, and says where a wrong one is written."""

    document: Document
    folder: Path
    catalog: Catalog
    debug: bool

    def metrics(self, benchmark: Benchmark, place: Place) -> dict[str, Component]:
        metrics = {}
        for index, entry in enumerate(benchmark.metrics):
            if entry.name == REPORT:
                message = f"{REPORT!r} is kept for learners' own numbers. Give this metric another 'name'."
                raise self.document.error((*place, "metrics", index), message)
            metrics[entry.name] = self.resolve("metric", entry, (*place, "metrics", index))
        return metrics

    def resolve(self, kind: Kind, entry: Entry, place: Place, choice: Choice | None = None) -> Component:
        try:
            registration = self.catalog.find(kind, entry.use)
        except InputError as error:
            known = self.catalog.names(kind)
            if self.catalog.faults and not closest(entry.use, known, cutoff=0.85):
                return components.unloadable(entry.use, f"no {kind} {entry.use!r}; {'; '.join(self.catalog.faults)}")
            raise InputError(f"{self.where((*place, 'use'), choice)}: {error}") from None
        try:
            registration.load()
        except (Exception, SystemExit) as error:
            if self.debug:
                raise
            reason = f"{kind} {entry.use!r} of {registration.provider.name} failed to import: {one_line(error)}"
            return components.unloadable(entry.use, reason)

        own, shared = entry.inline | entry.params, {}
        try:
            shared = _defaults_for(registration, own, choice.defaults) if choice else {}
            given = shared | own
            by_flag = {*choice.overrides, *(choice.swept if choice.is_swept_by_flag else ())} if choice else set()
            folders = {name: self.folder for name in given if name not in by_flag}
            for name in entry.inline:
                if name in SUITE_WORDS:
                    raise ParameterError(name, f"{name!r} has no use here. A parameter so named goes under 'params'.")
                if name in entry.params:
                    raise ParameterError(name, f"{name!r} is given twice, once under 'params'.")
            component = components.resolve(registration, given, folders, self.catalog)
            if not any(map(_is_of_network, own)) and self._has_untrained_features(registration, component):
                given = {key: value for key, value in given.items() if not _is_of_network(key)}
                component = components.resolve(registration, given, folders, self.catalog)
            return component.replace(replaces_built_in=self.catalog.replaces_built_in(registration))
        except ParameterError as error:
            name = error.parameter if error.parameter in shared | own else error.parameter.partition(".")[0]
            where = self.where((*place, name) if name in entry.inline else (*place, "params", name), choice)
            if name in shared:
                where = self.document.where((*place[:2], "defaults", name))
            if choice and name in choice.from_grid:
                where = self.where((*place, "grid", name), choice)
            if choice and name in choice.swept:
                in_suite = self.document.where((*place[:2], "sweep", choice.sweep_of, name))
                where = f"--sweep {choice.sweep_of}.{name}" if choice.is_swept_by_flag else in_suite
            if choice and name in choice.overrides:
                where = f"--set {choice.entry.name}.{name}={choice.overrides[name]}"
            raise InputError(f"{where}: {kind} {entry.use!r}: {error}") from None

    def _has_untrained_features(self, registration: Registration, learner: Component) -> bool:
        """A learner that trains no network takes the benchmark's only if that is pretrained."""
        if not (learner.network and is_on_frozen_features(registration.load(), learner.settings)):
            return False
        return not is_pretrained(self.catalog.find("network", learner.network.use).load(), learner.network)

    def check_defaults(self, benchmark: Benchmark, place: Place) -> None:
        """A default that no learner at all can take is a misspelling. A row that takes it may be added later."""
        known: set[str] = set()
        listed = [entry.use for entry in benchmark.learners]
        for name in (*listed, *self.catalog.names("learner")):
            if not (unused := [key for key in benchmark.defaults if key.partition(".")[0] not in known]):
                return
            with contextlib.suppress(Exception):  # One that does not load is reported by its own rows.
                known.update(signature_of(self.catalog.find("learner", name).load(), "learner").parameters)
        for key in (key for key in unused if key.partition(".")[0] not in known):
            hint = " It is a key of each row." if key in SUITE_WORDS else closest(key, known)
            raise self.document.error((*place, "defaults", key), f"no learner has a parameter {key!r}.{hint}")

    def where(self, place: Place, choice: Choice | None) -> str:
        return (
            f"--learner {choice.sweep_of or choice.entry.name}"
            if choice and choice.added_by_flag
            else self.document.where(place)
        )


def _is_of_network(key: str) -> bool:
    return key.partition(".")[0] == "network"


def _defaults_for(registration: Registration, own: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a benchmark's defaults that this row's learner has and does not set."""
    signature = signature_of(registration.load(), "learner")
    open_to_them = signature.parameters.keys() - own.keys()
    taken = {key: value for key, value in defaults.items() if key.partition(".")[0] in open_to_them}
    if not signature.shapes_the_mlp:
        return taken
    # An MLP's shape can be given in two places, and the row's wins over either. Another network has no use for it.
    network = own.get("network", {"use": MLP})
    network = network if isinstance(network, dict) else {"use": network}
    shaped = network.keys() if network.get("use") == MLP else MLP_PARAMETERS
    taken = {key: value for key, value in taken.items() if key not in shaped and f"network.{key}" not in own}
    if isinstance(default := taken.get("network"), dict) and default.get("use") == MLP:
        taken["network"] = {key: value for key, value in default.items() if key not in own}
    return taken
