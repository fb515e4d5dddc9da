"""Images with arbitrary labels."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.encoders.settings import Given
from cl_bench_plugins.encoders.tokenizers import MAX_TOKENS
from cl_bench_plugins.streams.images import EveryClassEachTask, Order, Size, Source, version_for_dataset
from cl_bench_plugins.streams.plain_images import Transforms


class RandomLabel(EveryClassEachTask):
    """A fixed set of images from any dataset, whose labels are shuffled among them in each task.

    Source: Kumar, Marklund and Van Roy (2023), "Maintaining Plasticity in Continual Learning via Regenerative
    Regularization".

    It tests memorising, so there is nothing to generalise to: the held-out examples are the training images with
    their labels. A task is `epochs` shuffled passes; the source makes about 400.
    """

    version = version_for_dataset
    # Tuning then splits by position, and scores images that other passes teach. Unseen ones would score by chance.
    example_ids = None

    def __init__(
        self,
        seed: int,
        dataset: Source = "mnist",
        path: Path | None = None,
        size: Size | None = None,
        images: PositiveInt = 1200,
        epochs: PositiveInt = 20,
        batch_size: PositiveInt = 16,
        *,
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
    ) -> None:
        reading: dict[str, Any] = {"test_path": test_path, "image": image, "target": target, "root": root}
        reading |= {"table": table, "preprocess": preprocess}
        reading |= {"tokenizer": tokenizer, "max_tokens": max_tokens}
        super().__init__(
            seed, dataset, path, size, None, 0, batch_size, order=order, normalize=normalize, encoder=encoder, **reading
        )
        if images > len(self.data.train):
            raise cl_bench.InputError(f"images is {images:,}, but the dataset has only {len(self.data.train):,}")
        self.train_size, self.epochs = images, epochs
        self._drawn_once: Any = self.draw_lazily(0)
        if self.data_summary:
            self.data_summary += f"; this stream both trains and tests on {images:,} of the training images"

    def lazy_task(self, t: int) -> cl_bench.Task:
        x, rng = self._drawn_once.train_x, self.rng(t, "change")
        y = self._drawn_once.train_y[torch.from_numpy(rng.permutation(len(x)))]
        order = np.concatenate([rng.permutation(len(x)) for _ in range(self.epochs)])
        return cl_bench.Task(dataclasses.replace(x, rows=x.rows[order]), y[order], x, y)
