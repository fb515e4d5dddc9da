"""From a registered class and its parameters to its report."""

import contextlib
import functools
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cl_bench.activity import Activity
from cl_bench.commands.check import metrics, networks, streams
from cl_bench.commands.check.candidate import RUNS, Candidate, Unavailable, located, reason
from cl_bench.commands.check.clusters import CPU
from cl_bench.commands.check.learners import order
from cl_bench.commands.check.report import Finding, Report
from cl_bench.commands.check.selection import title_of
from cl_bench.errors import InputError, NotApplicable
from cl_bench.registry.catalog import Catalog, Registration
from cl_bench.registry.components import defaults_of, resolve
from cl_bench.registry.networks import name_and_parameters, using
from cl_bench.registry.parameters import ParameterError, signature_of
from cl_bench.running.environment import fixed_environment

_BY_KIND = {
    "learner": (order.check_learner, order.ADVICE),
    "network": (networks.check_network, networks.ADVICE),
    "stream": (streams.check_stream, streams.ADVICE),
    "metric": (metrics.check_metric, metrics.ADVICE),
}
_refused: list[list[Any]] = []  # For each check that is going on, the hosts that it has asked for.


def examine(
    registration: Registration,
    parameters: Mapping[str, Any],
    catalog: Catalog,
    data_dir: Path | None = None,
    debug: bool = False,
) -> Report:
    """Raises InputError for a wrong parameter. Whatever is the plugin's fault is in the report."""
    report = Report(title_of(registration))
    try:
        signature_of(registration.load(), registration.kind)
    except (Exception, SystemExit) as error:
        if debug:
            raise
        seen = reason(error) if isinstance(error, ParameterError) else f"it raised {located(error)}"
        cause = "a missing package, a wrong name in its hook, or a constructor that lacks the harness's arguments."
        report.add(Finding("failure", "it loads", f"{seen}.", cause, "mend that. --debug shows the traceback."))
        return report

    check, advice = _BY_KIND[registration.kind]
    lacks = []
    for stand_in in _stand_ins(registration, parameters, catalog):
        report = Report(report.title)
        if stand_in:
            report.notes.append(
                f"It was checked with network: {json.dumps(stand_in['network'])}. "
                f"For another, pass --set {registration.name}.network=..."
            )
        try:
            with using(catalog), fixed_environment(CPU, data_dir), _without_downloads(report):
                bound = _bound(registration, {**parameters, **stand_in})
                candidate = Candidate(*bound, advice, report, debug, _on_import(registration))
                candidate.passes(RUNS, check, candidate)
            return report
        except Unavailable as lack:
            lacks.append(lack)
            if not isinstance(lacks[0].__cause__, NotApplicable):
                break
        except InputError:
            if not lacks:  # Otherwise its parameters are for its own network.
                raise
    fix = f"pass --set {registration.name}.KEY=VALUE or --data-dir DIR. cl_bench.check takes parameters as keywords."
    return Report(report.title, [Finding("not checked", "", f"{reason(lacks[0])}.", "", fix)])


def _stand_ins(registration: Registration, parameters: Mapping[str, Any], catalog: Catalog) -> Iterator[dict[str, Any]]:
    """What to add to the parameters, until the plugin can be checked. It is nothing, or a learner's `network`.

    A network's class method `stand_in(settings)` gives the settings of a small, untrained one, or None. It is asked
    with those of a learner's default network. If the learner declines that, each network is asked with None.
    """
    is_free = registration.kind == "learner" and signature_of(registration.load(), "learner").takes_a_network
    if not is_free or "network" in parameters or not (default := defaults_of(registration).get("network")):
        yield {}
        return

    def offer(name: str, settings: dict[str, Any] | None) -> dict[str, Any]:
        with contextlib.suppress(Exception):  # It has none to offer, or it is broken, as its own check will show.
            return {"network": {"use": name, **catalog.find("network", name).load().stand_in(settings)}}
        return {}

    yield offer(*name_and_parameters(default))
    yield from filter(None, (offer(entry.name, None) for entry in catalog.registrations("network")))


@contextlib.contextmanager
def _without_downloads(report: Report) -> Iterator[None]:
    """A check takes seconds, so no host can be looked up. What goes wrong after an attempt is put down to that."""
    _refuse_lookups()
    _refused.append(hosts := list[Any]())
    try:
        yield
    except Unavailable:
        if not hosts:
            raise
    else:
        if not (hosts and report.has("failure")):
            return
    finally:
        _refused.pop()
    report.findings.clear()
    raise Unavailable("its data is not here. A run would download it, but the checks do not")


@functools.cache  # An audit hook cannot be taken out again.
def _refuse_lookups() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if _refused and event == "socket.getaddrinfo":
            _refused[-1].append(arguments[0])
            raise OSError("the checks download nothing")

    sys.addaudithook(on_event)


def _on_import(registration: Registration) -> Activity | None:
    provider = registration.provider
    return None if provider.is_built_in or provider.kinds & {"stream", "metric"} else provider.activity


def _bound(registration: Registration, parameters: Mapping[str, Any]) -> tuple[functools.partial, list[str]]:
    """The class with its parameters as a suite would give them, and the files that they name."""
    cls = registration.load()
    signature = signature_of(cls, registration.kind)
    try:
        component = resolve(registration, parameters, {})
    except ParameterError as error:
        if error.parameter.partition(".")[0] not in {name.partition(".")[0] for name in parameters}:
            raise Unavailable(str(error)) from error
        raise InputError(f"{registration.kind} {registration.name!r}: {error}") from None
    passed = signature.convert({name: component.settings[name] for name in component.passed})
    return functools.partial(cls, **passed), list(component.files)
