"""A table of the user's own data as a stream."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.table.loading import load
from cl_bench_plugins.table.settings import DecimalMark, HeldOutRows, Kind, Missing, Scale, Settings, Spellings

Name = str | int  # YAML reads a column called 2024 as a number.
Names = Name | Sequence[Name]

_DEFAULT_TASK_SIZE = 1000


class Table(cl_bench.Stream):
    """A CSV, TSV, Parquet or NPZ file of your own, cut into tasks in the file's order.

    `target` names the column or columns to predict, and `kind` overrides the guess between classes and regression. The
    inputs are the other columns, or `features`, less those in `ignore`. Text, and columns listed in `categorical`,
    become one-hot.

    A task is `task_size` rows (1,000 if not given), or a run of rows with the same value in `task_column`. The share
    `held_out` of each is held out: its last rows, or rows spread evenly. Scaling, categories and filling-in are fitted
    on the first task's training rows alone. The seed changes nothing in the data.

    `missing` says what to do with a missing or non-numeric value, and `spellings` with labels such as Cat and cat. A
    text file's `decimal` mark, `separator`, `encoding` and `header_row` (0 for none) are detected unless given.
    """

    version = 1

    def __init__(
        self,
        seed: int,
        path: Path,
        target: Names,
        task_size: PositiveInt | None = None,
        task_column: Name | None = None,
        batch_size: PositiveInt = 10,
        kind: Kind | None = None,
        features: Names | None = None,
        ignore: Names = (),
        categorical: Names = (),
        held_out: Annotated[float, Field(ge=0, lt=1)] = 0.2,
        held_out_rows: HeldOutRows = "last",
        scale: Scale = "auto",
        missing: Missing = "error",
        spellings: Spellings = "error",
        decimal: DecimalMark | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        header_row: NonNegativeInt | None = None,
    ) -> None:
        if task_size is not None and task_column is not None:
            raise cl_bench.InputError("give `task_size` or `task_column`, not both.")
        if not _names(target) or (features is not None and not _names(features)):
            raise cl_bench.InputError("`target`, and `features` if it is given, must name at least one column.")
        separator = "\t" if separator == r"\t" else separator  # YAML expands the escape in double quotes only.
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
            raise cl_bench.InputError(f"`separator` must be one ASCII character between cells, not {separator!r}.")
        settings = Settings(
            target=_names(target),
            task_size=task_size or _DEFAULT_TASK_SIZE,
            task_column=None if task_column is None else str(task_column),
            kind=kind,
            features=() if features is None else _names(features),
            ignore=_names(ignore),
            categorical=_names(categorical),
            held_out=held_out,
            held_out_rows=held_out_rows,
            scale=scale,
            missing=missing,
            spellings=spellings,
            decimal=decimal,
            separator=separator,
            encoding=encoding,
            header_row=header_row,
        )
        self._table = table = load(Path(path), settings)
        self.input_names = tuple(table.inputs.names)
        self.classes = tuple(table.classes or ())
        outputs = len(self.classes) or table.targets.shape[1]
        self.problem = cl_bench.Problem("classification" if self.classes else "regression", table.inputs.shape, outputs)
        self.batch_size, self.length = batch_size, table.length

    def task(self, t: int) -> cl_bench.Task:
        return cl_bench.Task(*map(torch.from_numpy, self._table.task(t)))


def _names(given: Names) -> tuple[str, ...]:
    return (str(given),) if isinstance(given, str | int) else tuple(map(str, given))
