"""Which of a sheet's columns are the targets, the inputs and the task column."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from cl_bench import InputError
from cl_bench_plugins.table.settings import Settings
from cl_bench_plugins.table.sheet import Column, Sheet, folded, listing

_ROW_LABELS = re.compile(r"Unnamed: 0(\.\d+)*")  # What pandas calls an index that it wrote and read again.
_LEAVE_OUT = "Leave it out with `ignore`, or choose the inputs with `features`."


@dataclass(frozen=True)
class Roles:
    targets: list[Column]
    inputs: list[Column]
    categorical: list[Column]
    task: Column | None

    @property
    def rows(self) -> int:
        return len(self.targets[0].cells)


def assign_roles(sheet: Sheet, settings: Settings) -> Roles:
    names = _Names(sheet)
    targets = names.find("target", settings.target)
    tasks = names.find("task_column", [settings.task_column] if settings.task_column else [])
    ignored = names.find("ignore", settings.ignore)
    if len(tasks) > 1:
        raise InputError(f"`task_column` must name one column, and {settings.task_column!r} has {len(tasks)}.")
    if settings.features:
        inputs = [column for column in names.find("features", settings.features) if column not in ignored]
    else:
        taken = {*targets, *tasks, *ignored}
        inputs = [column for column in sheet.columns if column not in taken and not _ROW_LABELS.fullmatch(column.name)]
        _refuse_namesakes(inputs, [*targets, *tasks])
        _refuse_other_splits(inputs, targets[0])
    if leaked := [column.name for column in targets if column in inputs]:
        raise InputError(f"{listing(leaked)} is both a `target` and among the `features`. Take it out of one.")
    if not inputs:
        raise InputError("no column is left as an input. Check `features` and `ignore`.")

    roles = Roles(targets, inputs, names.find("categorical", settings.categorical), tasks[0] if tasks else None)
    for column in [*targets, *tasks]:
        _check(column, roles, "", may_be_images=False)
    for column in inputs:
        _check(column, roles, _LEAVE_OUT, may_be_images=len(inputs) == 1)
    return roles


class _Names:
    def __init__(self, sheet: Sheet) -> None:
        self.is_text = sheet.separator is not None
        self.exact: dict[str, list[Column]] = defaultdict(list)
        self.spellings: dict[str, dict[str, None]] = defaultdict(dict)
        self.known = list(dict.fromkeys(column.array or column.name for column in sheet.columns))
        for column in sheet.columns:
            for name in filter(None, [column.name, column.array]):
                self.exact[name].append(column)
                self.spellings[folded(name)][name] = None

    def find(self, parameter: str, wanted: Sequence[str]) -> list[Column]:
        return list(dict.fromkeys(column for name in wanted for column in self._one(parameter, name)))

    def _one(self, parameter: str, name: str) -> list[Column]:
        matches = [name] if name in self.exact else list(self.spellings.get(folded(name), ()))
        if not matches:
            close = get_close_matches(folded(name), self.spellings, n=1)
            hint = f" Closest: {listing(self.spellings[close[0]])}." if close else ""
            header = " If that is not the header, set `header_row`: 0 means none." if self.is_text else ""
            raise InputError(f"`{parameter}`: no column {name!r}.{hint} The columns are {listing(self.known)}.{header}")
        if len(matches) > 1:
            raise InputError(
                f"{name!r} could be any of the columns {listing(matches)}, which differ only in case or spacing. "
                f"Spell one exactly in `{parameter}`."
            )
        columns = self.exact[matches[0]]
        if len(columns) > 1 and not columns[0].array and parameter != "ignore":
            raise InputError(f"`{parameter}`: {len(columns)} columns are named {matches[0]!r}. Rename all but one.")
        return columns


def _refuse_namesakes(inputs: list[Column], others: list[Column]) -> None:
    """A second `Label` beside the target `label` would most likely give the answer away."""
    by_name = {folded(column.name): column for column in others}
    for column in inputs:
        if twin := by_name.get(folded(column.name)):
            raise InputError(
                f"the columns {twin.name!r} and {column.name!r} differ only in case or spacing. "
                f"List {column.name!r} in `features` if it is an input, or else in `ignore`."
            )


def _refuse_other_splits(inputs: list[Column], target: Column) -> None:
    """Arrays such as `x_test` and `y_test` are further rows, and not inputs for `y_train`."""
    names = dict.fromkeys(column.array or column.name for column in inputs)
    others = [name for name in names if {"test", "val", "valid"} & set(folded(name).split())]
    if others and "train" in folded(target.array or target.name).split():
        raise InputError(
            f"{listing(others)} seem to be a held-out set, which `table` cuts from the rows itself. "
            "Choose the inputs with `features`."
        )


def _check(column: Column, roles: Roles, fix: str, may_be_images: bool) -> None:
    fault = column.fault
    if not fault and len(column.cells) != roles.rows:
        fault = f"has {len(column.cells):,} rows where the target has {roles.rows:,}"
    if not fault and column.holds_images and not may_be_images:
        fault = f"has the shape {column.cells.shape}, and such an array can only be the sole input"
    if fault:
        raise InputError(f"{column.array or column.name!r} {fault}. {fix}".strip())
