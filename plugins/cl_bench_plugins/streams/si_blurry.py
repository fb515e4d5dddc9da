"""Tasks whose classes overlap and whose sizes differ."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.encoders.settings import Given
from cl_bench_plugins.encoders.tokenizers import MAX_TOKENS
from cl_bench_plugins.streams.images import ImageStream, Order, Size, Source, version_for_dataset
from cl_bench_plugins.streams.plain_images import Transforms
from cl_bench_plugins.streams.sources import Columns

Percent = Annotated[int, Field(ge=0, le=100)]


class SiBlurry(ImageStream):
    """Any dataset, in tasks of random sizes whose classes overlap. No learner is told where a task ends.

    Source: Moon et al. (2023), "Online Class Incremental Learning on Stochastic Blurry Task Boundary via Mask and
    Visual Prompt Tuning".

    `disjoint_percent` of the classes (N) are disjoint, and the rest are blurry. Each group is cut at random into
    `task_count` runs, one for each task. Then up to `blurred_percent` of the blurry classes' examples (M) are pooled
    and dealt out again. Every example comes once. Tasks differ greatly in size, and one may be empty, so use five seeds
    or more.

    A class's held-out examples are in the task where it first comes, so a task may have none. Score it with
    `anytime-accuracy`. `pooled-accuracy` is the source's A_last.

    `train_size` and `test_size` are drawn from the whole dataset, and not for each task. `clbench show class-split`
    gives the other parameters.

    Departure: the authors' code rounds each group down to a multiple of `task_count`, and drops the classes that are
    left over. Here none is dropped. It pools each task's first examples in the files' order, which may all be of one
    class, and here they are random ones.
    """

    version = version_for_dataset
    scenario = "class-incremental"
    has_boundaries = False

    def __init__(
        self,
        seed: int,
        dataset: Source = "mnist",
        path: Path | None = None,
        size: Size | None = None,
        train_size: PositiveInt | None = None,
        test_size: NonNegativeInt | None = None,
        batch_size: PositiveInt = 64,
        *,
        task_count: PositiveInt = 5,
        disjoint_percent: Percent = 50,
        blurred_percent: Percent = 10,
        order: Order = "file",
        normalize: bool = False,
        encoder: Given = None,
        tokenizer: str | None = None,
        max_tokens: PositiveInt = MAX_TOKENS,
        preprocess: Transforms | None = None,
        test_path: Path | None = None,
        image: str | None = None,
        target: str | int = "label",
        root: Path | None = None,
        table: dict[str, Any] | None = None,
        text: Columns = "text",
        target_path: Path | None = None,
    ) -> None:
        reading: dict[str, Any] = {"test_path": test_path, "image": image, "target": target, "root": root}
        reading |= {"table": table, "text": text, "target_path": target_path, "preprocess": preprocess}
        reading |= {"tokenizer": tokenizer, "max_tokens": max_tokens}
        sizes = size, train_size, test_size, batch_size
        super().__init__(seed, dataset, path, *sizes, order=order, normalize=normalize, encoder=encoder, **reading)
        train, test = super()._rows(0, None)
        labels, self.length = self.data.train.labels, task_count
        dealt = blurry_split(labels[train], self.data.classes, task_count, disjoint_percent, blurred_percent, seed)
        # Scores need a first task that holds something. To move an empty one changes nothing that a learner meets.
        dealt.insert(0, dealt.pop(next(index for index, places in enumerate(dealt) if len(places))))
        self.parts: list[tuple[np.ndarray, np.ndarray]] = []
        for rows in (train[places] for places in dealt):
            has_come = np.isin(self.data.test.labels[test], labels[rows])
            self.parts.append((rows, test[has_come]))
            test = test[~has_come]

    def example_ids(self, t: int) -> np.ndarray:
        return self.drawn_ids(t)

    def lazy_task(self, t: int) -> cl_bench.Task:
        return self.draw_lazily(t)

    def task_classes(self, t: int) -> list[int]:
        """An empty task must name some, so it repeats those before it."""
        rows = next(rows for rows, _ in reversed(self.parts[:t]) if len(rows))
        return np.unique(self.data.train.labels[rows]).tolist()

    def _rows(self, t: int, classes: np.ndarray | None) -> Iterator[np.ndarray]:
        return iter(self.parts[t - 1])


def blurry_split(labels: np.ndarray, classes: int, tasks: int, n: int, m: int, seed: int) -> list[np.ndarray]:
    """Each task's examples, in order. The draws are made as the authors make them, so a seed means what theirs does."""
    generator = torch.Generator().manual_seed(seed)

    def shuffled(values: np.ndarray) -> np.ndarray:
        return values[torch.randperm(len(values), generator=generator).numpy()]

    def cuts(count: int) -> list[int]:
        drawn = torch.randint(count, (tasks - 1,), generator=generator).tolist() if count else [0] * (tasks - 1)
        return sorted(drawn)

    disjoint, blurry = (
        [np.flatnonzero(np.isin(labels, run)) for run in np.split(group, cuts(len(group)))]
        for group in np.split(shuffled(np.arange(classes)), [classes * n // 100])
    )
    blurred = sum(map(len, blurry)) * m // 100
    shares = np.diff([0, *cuts(blurred), blurred])
    pool = shuffled(np.concatenate([own[:share] for own, share in zip(blurry, shares, strict=True)]))
    parts = zip(disjoint, blurry, shares, np.split(pool, shares.cumsum()[:-1]), strict=True)
    return [shuffled(np.concatenate([apart, own[share:], dealt])) for apart, own, share, dealt in parts]
