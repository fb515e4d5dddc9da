"""What `--benchmark`, `--learner`, `--set`, `--sweep` and `--rerun` do to a suite's rows."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from cl_bench.errors import InputError, closest, unknown
from cl_bench.registry.catalog import Catalog
from cl_bench.suite.assignments import split_assignment
from cl_bench.suite.choice import Choice
from cl_bench.suite.document import parse_document
from cl_bench.suite.options import Options
from cl_bench.suite.schema import LearnerEntry, Suite, describe
from cl_bench.suite.sweeps import read_flag, swept_rows


def choose_rows(suite: Suite, options: Options, catalog: Catalog) -> list[Choice]:
    """Every row of the suite, selected or not, and the rows that `--learner` adds."""
    titles = [benchmark.title for benchmark in suite.benchmarks]
    benchmarks, learners = _composed(options.benchmarks) or titles, _composed(options.learners)
    for name in benchmarks:
        if name not in titles:
            raise InputError(f"--benchmark: {unknown('benchmark', name, titles)}")
    choices = [
        Choice(
            benchmark.title, (index, place), entry, benchmark.defaults, benchmark.title in benchmarks and not learners
        )
        for index, benchmark in enumerate(suite.benchmarks)
        for place, entry in enumerate(benchmark.learners)
    ]
    for choice in list(choices):
        if values := suite.benchmarks[choice.position[0]].sweep.get(choice.entry.name):
            place, choice.has_sweep = choices.index(choice) + 1, True
            choices[place:place] = swept_rows(choice, values)
    for name in learners:
        rows = [choice for choice in choices if choice.benchmark in benchmarks and name in choice.names]
        if not rows:
            _require_registered(name, choices, catalog)
            for index, title in enumerate(titles):
                if title in benchmarks:
                    position = index, sum(choice.benchmark == title for choice in choices)
                    entry, defaults = LearnerEntry(name=name, use=name), suite.benchmarks[index].defaults
                    rows.append(Choice(title, position, entry, defaults, added_by_flag=True))
            choices += rows
        for choice in rows:
            choice.selected = True
    if not any(choice.selected for choice in choices):
        raise InputError("there is nothing to run: list 'learners' in the suite, or pass --learner")

    for override in _composed(options.overrides):
        _apply(override, choices)
    choices += _swept_by_flags(_composed(options.sweeps), choices)
    if repeated := [label for label, count in Counter(choice.own_names[1] for choice in choices).items() if count > 1]:
        raise InputError(f"a sweep would make a second row {repeated[0]!r}. Rename the first.")
    for name in _composed(options.rerun):
        selected = [choice for choice in choices if choice.selected]
        if not any(name in choice.names for choice in selected):
            raise InputError(f"--rerun: {unknown('selected row', name, {c.entry.name: c for c in selected})}")
        for choice in selected:
            choice.rerun |= name in choice.names
    return choices


def _swept_by_flags(texts: list[str], choices: list[Choice]) -> list[Choice]:
    """They run beside their row."""
    sweeps: dict[Choice, dict[str, list[Any]]] = defaultdict(dict)
    for text in texts:
        rows, parameter, values = read_flag(text, [choice for choice in choices if choice.selected])
        for choice in rows:
            sweeps[choice][parameter] = values
    added = [row for choice, values in sweeps.items() for row in swept_rows(choice, values, by_flag=True)]
    for choice in sweeps:
        choice.has_sweep = True
    return added


def _composed(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(unicodedata.normalize("NFC", name) for name in names))


def _require_registered(name: str, choices: list[Choice], catalog: Catalog) -> None:
    if name not in catalog.names("learner"):
        hint = closest(name, [*(choice.entry.name for choice in choices), *catalog.names("learner")])
        faults = "".join(f"\n{fault}" for fault in catalog.faults)
        raise InputError(
            f"--learner: the selected benchmarks have no row {name!r}, and no such learner is registered.{hint} "
            f"See clbench list, or pass its --plugin.{faults}"
        )


def _apply(override: str, choices: list[Choice]) -> None:
    parts = split_assignment(override, (name for choice in choices for name in choice.names))
    if not parts:
        raise InputError(f"--set takes ROW.PARAMETER=VALUE or BENCHMARK/ROW.PARAMETER=VALUE, not {override!r}")
    name, path, text = parts
    if not (rows := [choice for choice in choices if name in choice.names]):
        known = {choice.names["/" in name]: None for choice in choices}
        raise InputError(f"--set {override}: {unknown('row', name, known)}")
    key = path.removeprefix("params.")
    for choice in rows:
        value = parse_document(text, f"--set {override}").data
        if key in choice.swept:
            raise InputError(f"--set {override}: the suite sweeps {key}, so it cannot be set too")
        choice.entry = _with_value(choice.entry, key, value, key != path, override)
        choice.overrides[key] = text


def _with_value(entry: LearnerEntry, key: str, value: Any, under_params: bool, override: str) -> LearnerEntry:
    if not under_params and key in ("name", "use", "params"):
        raise InputError(f"--set {override}: {key!r} cannot be set. For a parameter so named, write params.{key}")
    # A whole value replaces the fields of it that the suite sets.
    fields = {name: item for name, item in entry.model_dump().items() if not name.startswith(f"{key}.")}
    (fields["params"] if under_params or key in entry.params else fields)[key] = value
    if under_params and key in entry.inline:
        del fields[key]
    try:
        return LearnerEntry.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"--set {override}: {describe(error.errors()[0])}") from None
