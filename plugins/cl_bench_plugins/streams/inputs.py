"""Images that become float tensors only when a batch of them is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import cl_bench

Normalization = tuple[torch.Tensor, torch.Tensor]
# From a dataset's images, the rows to take, and the places of those rows in the task, to floats in [0, 1].
Reader = Callable[[Any, np.ndarray, np.ndarray], torch.Tensor]


def as_they_are(images: Any, rows: np.ndarray, places: np.ndarray) -> torch.Tensor:
    x = torch.as_tensor(images[rows])
    return x / 255 if x.dtype == torch.uint8 else x


@dataclass(frozen=True)
class LazyImages:
    images: Any  # An array of bytes, files that give one when they are indexed, or one of floats or of token ids.
    rows: np.ndarray
    read: Reader = as_they_are
    normalization: Normalization | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.images.shape[1:]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: np.ndarray) -> torch.Tensor:
        if not len(places):
            return torch.empty(0, *self.shape[1:], dtype=torch.int64 if _holds_ids(self.images) else torch.float32)
        return self._normalised(self.read(self.images, self.rows[places], places))

    def _normalised(self, x: torch.Tensor) -> torch.Tensor:
        if self.normalization:
            mean, std = self.normalization
            x.sub_(mean[:, None, None]).div_(std[:, None, None])
        return x


class WithOriginals(LazyImages):
    """The plain images that `preprocess` makes, from whose originals an augmentation starts."""

    def originals(self, places: np.ndarray) -> list[torch.Tensor]:
        """Bytes `(channels, height, width)`, of any sizes."""
        return [self.images.original(row) for row in self.rows[places].tolist()]

    def plain(self, originals: Sequence[torch.Tensor]) -> torch.Tensor:
        """What indexing gives for the images that have these originals."""
        x = torch.empty(len(originals), *self.shape[1:])
        for image, original in zip(x, originals, strict=True):
            image.copy_(self.images.plain(original))
        return self._normalised(x.div_(255))


def _holds_ids(images: Any) -> bool:
    return isinstance(images, np.ndarray) and images.dtype == np.int64


def in_memory(task: cl_bench.Task) -> cl_bench.Task:
    train_x, test_x = (x[np.arange(len(x))] for x in (task.train_x, task.test_x))
    return cl_bench.Task(train_x, task.train_y, test_x, task.test_y)
