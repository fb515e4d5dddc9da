"""Pairs of classes, without end."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.encoders.settings import Given
from cl_bench_plugins.encoders.tokenizers import MAX_TOKENS
from cl_bench_plugins.streams.images import EveryClassEachTask, Order, Size, Source, relabelled, version_for_dataset
from cl_bench_plugins.streams.plain_images import Transforms
from cl_bench_plugins.streams.sources import Columns


class ClassPairs(EveryClassEachTask):
    """Any dataset, with two classes drawn afresh for each task and labelled 0 and 1.

    Source: Dohare et al. (2024), "Loss of plasticity in deep continual learning", where it is Continual ImageNet.

    Each pair is drawn independently, as in the query-only paper's Split Tiny ImageNet. With `repeats: false` it is as
    Dohare et al. have it: consecutive pairs of a shuffled list, so that no class returns until the list is used up.

    Departures: the query-only paper's code never draws the last class. Dohare et al. set the output layer to zero at
    each task's start, which a stream cannot do.
    """

    version = version_for_dataset

    def __init__(
        self,
        seed: int,
        dataset: Source = "mnist",
        path: Path | None = None,
        size: Size | None = None,
        train_size: PositiveInt | None = None,
        test_size: NonNegativeInt | None = None,
        batch_size: PositiveInt = 10,
        *,
        repeats: bool = True,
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
        if self.data.classes < 2:
            raise cl_bench.InputError("a pair needs a dataset of at least two classes")
        parts = self.data.train, self.data.test
        train, test = (np.sort(np.bincount(part.labels, minlength=self.data.classes))[:2] for part in parts)
        self.check_sizes(int(train.sum()), int(test.sum()), "the smallest pair")
        self.repeats, self.classes = repeats, ["first", "second"]
        self.problem = self.problem.with_outputs(2)

    def pair(self, t: int) -> np.ndarray:
        if self.repeats:
            return self.rng(t, "change").choice(self.data.classes, 2, replace=False)
        cycle, place = divmod(t - 1, self.data.classes // 2)
        return self.rng(cycle, "change").permutation(self.data.classes)[2 * place :][:2]

    def example_ids(self, t: int) -> np.ndarray:
        return self.drawn_ids(t, self.pair(t))

    def lazy_task(self, t: int) -> cl_bench.Task:
        pair = self.pair(t)
        return relabelled(self.draw_lazily(t, pair), (torch.arange(self.data.classes) == pair[1]).long())
