"""From a row and lists of values to a row for each combination."""

import dataclasses
import itertools
import json
import math
from collections.abc import Mapping
from typing import Any

from cl_bench.errors import InputError, unknown
from cl_bench.suite.assignments import split_assignment
from cl_bench.suite.choice import Choice
from cl_bench.suite.document import parse_document
from cl_bench.suite.schema import MAX_RUNS

Values = Mapping[str, list[Any]]


def swept_rows(choice: Choice, values: Values, by_flag: bool = False) -> list[Choice]:
    """A value that is listed twice gives one row."""
    if math.prod(map(len, values.values())) > MAX_RUNS:
        raise InputError(f"the sweep of {choice.entry.name} has more than {MAX_RUNS:,} rows")
    rows = {}
    for combination in itertools.product(*values.values()):
        swept = dict(zip(values, combination, strict=True))
        name = " ".join([choice.entry.name, *(f"{key}={_in_words(value)}" for key, value in swept.items())])
        entry = choice.entry.with_parameters(swept).model_copy(update={"name": name, "grid": {}})
        changes: dict[str, Any] = {"entry": entry, "swept": swept, "overrides": dict(choice.overrides)}
        changes |= {"sweep_of": choice.entry.name, "is_swept_by_flag": by_flag}
        rows[name] = dataclasses.replace(choice, **changes, has_sweep=False)
    return list(rows.values())


def read_flag(text: str, choices: list[Choice]) -> tuple[list[Choice], str, list[Any]]:
    """The rows that `ROW.PARAMETER=A,B,C` names, the parameter and the values."""
    parts = split_assignment(text, (name for choice in choices for name in choice.own_names))
    if not parts or not parts[2]:
        raise InputError(f"--sweep takes ROW.PARAMETER=A,B,C, as in replay.buffer=50,200,500, not {text!r}")
    name, parameter, values = parts
    if any(choice.sweep_of and name in choice.names for choice in choices):
        raise InputError(f"--sweep {text}: the suite sweeps {name} already. Change its sweep there.")
    if rows := [choice for choice in choices if name in choice.own_names]:
        return rows, parameter, parse_document(f"[{values}]", f"--sweep {text}").data
    known = {choice.own_names["/" in name]: None for choice in choices}
    raise InputError(f"--sweep {text}: {unknown('selected row', name, known)}")


def _in_words(value: Any) -> str:
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value, separators=(",", ":"))
