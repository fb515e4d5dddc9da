"""From a file to its tasks, once in each process. Nothing here needs torch."""

from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cl_bench import InputError
from cl_bench_plugins.table.files import read_sheet
from cl_bench_plugins.table.images import Images, encode_images, read_images
from cl_bench_plugins.table.inputs import Columns, as_float32, encode_inputs, read_inputs
from cl_bench_plugins.table.labels import Labels
from cl_bench_plugins.table.reader import Reader
from cl_bench_plugins.table.roles import assign_roles
from cl_bench_plugins.table.settings import Settings
from cl_bench_plugins.table.splitting import check_tasks, split, task_bounds
from cl_bench_plugins.table.targets import read_targets

_KEPT_BYTES = 512 * 2**20
_KEPT_TABLES = 64


@dataclass(frozen=True)
class Loaded:
    settings: Settings
    inputs: Columns | Images
    targets: np.ndarray
    classes: list[str] | None
    bounds: np.ndarray

    @property
    def length(self) -> int:
        return len(self.bounds) - 1

    @property
    def nbytes(self) -> int:
        return self.inputs.nbytes + self.targets.nbytes + self.bounds.nbytes

    def task(self, t: int) -> tuple[np.ndarray, ...]:
        """Training inputs and targets, then the held-out ones. All are copies."""
        if not 1 <= t <= self.length:
            raise IndexError(f"the table has tasks 1 to {self.length}, not {t}")
        train, test = split(self.bounds[t - 1], self.bounds[t], self.settings)
        return self.inputs.of_rows(train), self.targets[train], self.inputs.of_rows(test), self.targets[test]


_kept: OrderedDict[tuple, Loaded] = OrderedDict()


def load(path: Path, settings: Settings) -> Loaded:
    """The tables used most recently are kept, and always the last."""
    if not path.is_file():
        raise InputError(f"{path}: {'it is a folder' if path.is_dir() else 'no such file'}. `path` must name a file.")
    status = path.stat()
    key = (path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, settings)
    if key not in _kept:
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # `as_float32` names the cell.
                _kept[key] = _build(path, settings)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    _kept.move_to_end(key)
    while len(_kept) > _KEPT_TABLES or (len(_kept) > 1 and sum(t.nbytes for t in _kept.values()) > _KEPT_BYTES):
        _kept.popitem(last=False)
    return _kept[key]


def _build(path: Path, settings: Settings) -> Loaded:
    sheet = read_sheet(path, settings)
    roles = assign_roles(sheet, settings)
    if not roles.rows:
        raise InputError("the table has no rows.")
    reader = Reader(sheet, roles, settings)
    targets = read_targets(reader, roles.targets)
    tasks = reader.labels(roles.task, reader.numbers(roles.task), can_fill=False).codes if roles.task else None

    def cut() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows still kept, the tasks' bounds among them, and the first task's training rows."""
        rows = np.flatnonzero(reader.kept)
        if not len(rows):
            raise InputError(f"every row lacks a value, so `missing: {settings.missing}` leaves none.")
        bounds = task_bounds(rows, tasks, settings)
        check_tasks(sheet, roles.task, rows, bounds, 0 if tasks is None else tasks.max() + 1, settings)
        return rows, bounds, rows[split(0, bounds[1], settings)[0]]

    inputs: Columns | Images
    if roles.inputs[0].holds_images:
        pixels = read_images(reader, roles.inputs[0])
        rows, bounds, fit = cut()
        inputs = encode_images(roles.inputs[0].name, pixels, rows, fit, settings.scale)
    else:
        read = read_inputs(reader, roles, first=cut()[2])
        rows, bounds, fit = cut()  # Again, since reading the inputs may have dropped rows.
        inputs = encode_inputs(reader, read, rows, fit)

    if not isinstance(targets, Labels):
        values = [as_float32(reader, column, targets[:, index], rows) for index, column in enumerate(roles.targets)]
        return Loaded(settings, inputs, np.column_stack(values), None, bounds)
    targets = targets.of_rows(rows)
    if len(targets.names) < 2:
        raise InputError(f"the target is {targets.names[0]!r} in every row, so there is nothing to learn.")
    return Loaded(settings, inputs, targets.codes.astype(np.int64), targets.names, bounds)
