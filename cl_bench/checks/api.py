"""The checks, for a plugin's own tests."""

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from cl_bench.checks.examine import examine
from cl_bench.checks.selection import Request, select
from cl_bench.errors import InputError
from cl_bench.interfaces.learner import Learner
from cl_bench.interfaces.metric import Metric
from cl_bench.interfaces.stream import Stream
from cl_bench.registry.catalog import Kind, Provider, Registration

_BASES: dict[Kind, type] = {"learner": Learner, "stream": Stream, "metric": Metric}


class _Unregistered(Registration):
    code_version = ""  # It may come from a notebook, where there is no file to hash.


def check(
    target: type | str, /, *, plugin: str | PathLike[str] | Iterable[str | PathLike[str]] = (), **parameters: Any
) -> None:
    """Runs the checks of `clbench check` on a class or a registered name, with parameters as a suite would give them.

    Failures raise AssertionError, and warnings are Python's. A plugin that cannot be checked, for want of a parameter
    or its data, raises `cl_bench.InputError`, so that no test passes without checking.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line, and not these.
    if isinstance(target, str):
        paths = [plugin] if isinstance(plugin, str | PathLike) else plugin
        selection = select(Request(names=(target,), plugins=tuple(map(Path, paths))))
        reports, registrations = selection.unusable, [registration for registration, _ in selection.chosen]
    else:
        reports, registrations = [], [_unregistered(target)]
    given = to_jsonable_python(parameters, fallback=_refuse)
    reports += [examine(registration, given) for registration in registrations]

    for outcome, error in (("failed", AssertionError), ("not checked", InputError)):
        if found := [str(report) for report in reports if report.outcome == outcome]:
            raise error("\n".join(found))
    for report in reports:
        for finding in report.findings:
            warnings.warn(f"{report.title}\n{finding}", stacklevel=2)


def _unregistered(cls: type) -> Registration:
    for kind, base in _BASES.items():
        if isinstance(cls, type) and issubclass(cls, base):
            return _Unregistered(kind, cls.__name__, cls, Provider(cls.__module__))
    raise InputError(f"check takes a name, or a subclass of cl_bench.Learner, Stream or Metric, not {cls!r}")


def _refuse(value: object) -> None:
    raise InputError(f"a parameter must be something that a suite could hold, not {value!r}")
