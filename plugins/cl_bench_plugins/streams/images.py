"""What the streams over any image dataset have in common."""

import functools
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.streams.datasets import Dataset, Labelled, Name, load_dataset
from cl_bench_plugins.streams.image_folder import load_folder
from cl_bench_plugins.streams.mnist import SHIPPED_SIZE, mnist

Source = Literal[Name, "folder"]
Size = Annotated[int, Field(ge=1, le=512)]
_SHIPPED_HELD_OUT = 10_000


class ImageStream(cl_bench.Stream):
    """Each task draws its examples afresh, without replacement: all of them where a size is None."""

    def __init__(
        self,
        seed: int,
        dataset: Source = "mnist",
        path: Path | None = None,
        size: Size | None = None,
        train_size: PositiveInt | None = None,
        test_size: NonNegativeInt | None = None,
        batch_size: PositiveInt = 10,
    ) -> None:
        if (dataset == "folder") != (path is not None):
            raise cl_bench.InputError(
                "a folder of images takes both 'dataset: folder' and 'path', and nothing else does"
            )
        self.data = _load(dataset, size, path or cl_bench.data_dir(), _stamp(path))
        self.seed, self.train_size, self.test_size, self.batch_size = seed, train_size, test_size, batch_size
        self.problem = cl_bench.Problem("classification", self.data.train.images.shape[1:], self.data.classes)
        self.check_sizes(len(self.data.train), len(self.data.test), "the dataset")

    def check_sizes(self, train: int, test: int, whose: str) -> None:
        for name, wanted, there in (("train_size", self.train_size, train), ("test_size", self.test_size, test)):
            if wanted and wanted > there:
                raise cl_bench.InputError(f"{name} is {wanted:,}, but {whose} has only {there:,} such images")

    def rng(self, t: int, use: Literal["examples", "change"]) -> np.random.Generator:
        """Task 0 is for what stays fixed. The uses are apart, so a task's change does not depend on its sizes."""
        return np.random.default_rng([self.seed, t, use == "change"])

    def draw(self, t: int, classes: np.ndarray | None = None) -> cl_bench.Task:
        """Task `t`'s examples as the dataset has them, from these classes or from all."""
        rng, tensors = self.rng(t, "examples"), []
        for part, count in ((self.data.train, self.train_size), (self.data.test, self.test_size)):
            pool = np.arange(len(part)) if classes is None else np.isin(part.labels, classes).nonzero()[0]
            chosen = part[rng.choice(pool, len(pool) if count is None else count, replace=False)]
            tensors += [torch.from_numpy(chosen.images) / 255, torch.from_numpy(chosen.labels).long()]
        return cl_bench.Task(*tensors)


@functools.lru_cache(maxsize=3)
def _load(dataset: Source, size: int | None, root: Path, _stamp: int) -> Dataset:
    if dataset == "folder":
        return load_folder(root, size)
    if (dataset, size) != ("mnist", SHIPPED_SIZE):
        return load_dataset(dataset, size, root)
    images, labels = mnist(SHIPPED_SIZE)
    shipped = Labelled(images[:, None], labels)
    return Dataset(shipped[:-_SHIPPED_HELD_OUT], shipped[-_SHIPPED_HELD_OUT:], classes=10)


def _stamp(folder: Path | None) -> int:
    """Changes with a folder's files, for a process that outlives an edit."""
    files = [file for file in folder.rglob("*") if file.is_file()] if folder else []
    return hash(frozenset((file, file.stat().st_mtime_ns) for file in files))
