"""Noticing a learner that goes to the data by itself, where it could read the held-out labels."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from cl_bench import heartbeat
from cl_bench.activity import Activity
from cl_bench.errors import Peeked
from cl_bench.files import CODE_SUFFIXES
from cl_bench.interfaces.data import data_dir
from cl_bench.registry.ownership import built_in_folders
from cl_bench.running.files_used import users_data

_NEVER_DATA = {*CODE_SUFFIXES, ".nbi", ".nbc", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".lock"}
_WEIGHTS = {".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".onnx"}
_ALWAYS_DATA = {".csv", ".tsv", ".arff", ".data", ".npy", ".npz", ".parquet", ".gz"}  # In an installed package too.
_OF_A_TOKENIZER = ("tokenizer.", "vocab.", "merges.txt", "spiece.model", "spm.model", "sentencepiece.", "added_tokens.")
_LARGEST_SETTINGS = 4096  # Bytes of JSON.


class Watch:
    """Every call to a learner is made inside `with watch:`, which raises Peeked afterwards if it peeked."""

    def __init__(
        self,
        own_files: Iterable[str] = (),
        streams_files: Iterable[str] = (),
        streams_reads: Callable[[list[Path]], set[Path]] = lambda _: set(),
    ) -> None:
        """The files that the learner's and the stream's parameters name, and a way to ask what the stream read."""
        self.activity = Activity()
        self._own, self._named, self._streams_reads = (
            set(map(Path, own_files)),
            set(map(Path, streams_files)),
            streams_reads,
        )
        self._judged = 0

    def __enter__(self) -> None:
        self.activity.__enter__()

    def __exit__(self, *exception: object) -> None:
        self.activity.__exit__()
        heartbeat.beat()
        if self.activity.streams or len(self.activity.read) > self._judged:
            self.judge(self.activity, self._judged)
            self._judged = len(self.activity.read)

    def judge(self, activity: Activity, start: int = 0, on_import: bool = False, any_data: bool = True) -> None:
        """Unless `any_data`, only this run's own stream's files count."""
        who = "on import, its plugin" if on_import else "it"
        if activity.streams and any_data:
            raise Peeked(f"{who} builds a stream, {activity.streams[0]}, and so can read the held-out labels")
        if files := list(filter(_may_be_data, _files_read(activity, start))):
            read = self._streams_reads(files)
            folders = {*built_in_folders(), *dataset_folders()} if any_data else set()
            for file in (file for file in files if self._is_data(file, read, folders)):
                raise Peeked(f"{who} opens the data file {file}, and so can read the held-out labels")

    def _is_data(self, file: Path, streams_reads: set[Path], folders: set[Path]) -> bool:
        places = {file, *file.parents, file.resolve(), *file.resolve().parents}
        if places & self._own:
            return bool(places & self._named) and file.suffix not in _WEIGHTS
        return bool(places & (self._named | streams_reads) or (places & folders and file.suffix not in _WEIGHTS))


def data_read_by(activity: Activity, among: Iterable[Path]) -> set[Path]:
    """A stream may have read 100,000 images, so only those that are `among` the given files are looked at closely."""
    wanted = set(map(_inode, among))
    activity = replace(activity, read={file: at for file, at in activity.read.items() if _inode(file) in wanted})
    own = users_data(activity)
    return {file.resolve() for file in _files_read(activity) if str(file) in own or file.suffix in _ALWAYS_DATA}


def _inode(file: str | Path) -> int | None:
    try:
        return os.stat(file).st_ino  # noqa: PTH116 (making a Path costs more than the call)
    except (OSError, ValueError):
        return None


def _files_read(activity: Activity, start: int = 0) -> list[Path]:
    opened = (file for file in list(activity.read)[start:] if not file.endswith((".py", ".pyc")))
    return [Path(file) for file in opened if file not in activity.written]


def _may_be_data(file: Path) -> bool:
    if file.suffix in _NEVER_DATA or "config" in file.name or not os.path.isfile(file):  # noqa: PTH113 (it never raises)
        return False
    if file.name.startswith(_OF_A_TOKENIZER):  # A network reads its stream's tokenizer.
        return False
    return file.suffix != ".json" or file.stat().st_size > _LARGEST_SETTINGS


def dataset_folders() -> list[Path]:
    """The data folder, unless that is where the user keeps everything else too."""
    folder = data_dir().resolve()
    return [] if Path.cwd().is_relative_to(folder) or Path.home().is_relative_to(folder) else [folder]
