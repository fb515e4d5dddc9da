"""The plugin files and data that travel with a job to a machine that does not have them."""

import dataclasses
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cl_bench.files import digest_of, files_under
from cl_bench.records.model import Component
from cl_bench.registry.sources import plugin_roots
from cl_bench.running.job import Job

MAX_BYTES = 1_000_000_000
MAX_DATA_DIR_BYTES = 256_000_000


class Parcel:
    """A zip of a file or folder and, for a plugin, of the neighbours that it imports."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name, self.data, self.digest = name, data, digest_of(data)


def needed_paths(job: Job) -> list[Path]:
    named = [Path(path) for component in job.row.components for path in component.files]
    return [*job.plugins, *named, *([job.data_dir] if job.data_dir and job.data_dir.is_dir() else [])]


def pack(path: Path, is_data_dir: bool) -> Parcel | None:
    """None if it is too large to send."""
    is_code = path.suffix == ".py" or (path / "__init__.py").is_file()
    roots = plugin_roots(path) if is_code else [path]
    files = [file for root in roots for file in (files_under(root) if root.is_dir() else [root])]
    if sum(file.stat().st_size for file in files) > (MAX_DATA_DIR_BYTES if is_data_dir else MAX_BYTES):
        return None
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in files:
            archive.writestr(zipfile.ZipInfo(file.relative_to(path.parent).as_posix()), file.read_bytes())
    return Parcel(path.name, buffer.getvalue())


def unpack(job: Job, parcels: Mapping[str, Parcel], folder: Path) -> Job:
    """The job with its paths pointing to the parcels' contents, which are unpacked under `folder` once."""
    moved = {}
    for original, parcel in parcels.items():
        home = folder / parcel.digest
        if not home.exists():
            with zipfile.ZipFile(io.BytesIO(parcel.data)) as archive:
                home.with_suffix(".partial").mkdir(parents=True, exist_ok=True)
                archive.extractall(home.with_suffix(".partial"))
            home.with_suffix(".partial").rename(home)
        moved[original] = str(home / parcel.name)

    def relocated(component: Component) -> Component:
        files = {moved.get(path, path): digest for path, digest in component.files.items()}
        return component.replace(settings=_replaced(component.settings, moved), files=files)

    row = job.row.replace(
        stream=relocated(job.row.stream),
        learner=relocated(job.row.learner),
        metrics={name: relocated(metric) for name, metric in job.row.metrics.items()},
    )
    plugins = tuple(Path(moved.get(str(path), path)) for path in job.plugins)
    data_dir = job.data_dir and Path(moved.get(str(job.data_dir), job.data_dir))
    return dataclasses.replace(job, row=row, plugins=plugins, data_dir=data_dir)


def _replaced(value: Any, moved: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, moved) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, moved) for item in value]
    return moved.get(value, value) if isinstance(value, str) else value
