"""Rotated images."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.encoders.settings import Given
from cl_bench_plugins.streams.images import EveryClassEachTask, Order, Size, Source, version_for_dataset
from cl_bench_plugins.streams.inputs import as_they_are
from cl_bench_plugins.streams.plain_images import Transforms

Interpolation = Literal["bilinear", "nearest"]


class Rotated(EveryClassEachTask):
    """Any image dataset, turned anticlockwise by one angle in each task.

    Source: Lopez-Paz and Ranzato (2017), "Gradient Episodic Memory for Continual Learning".

    Angles are uniform from 0 to `max_angle` degrees. The corners are filled with black. Buzzega et al. (2020) have
    `interpolation: nearest`.
    """

    version = version_for_dataset
    changes_pixels = True

    def __init__(
        self,
        seed: int,
        dataset: Source = "mnist",
        path: Path | None = None,
        size: Size | None = None,
        train_size: PositiveInt | None = None,
        test_size: NonNegativeInt | None = None,
        batch_size: PositiveInt = 10,
        max_angle: Annotated[float, Field(ge=0, le=360)] = 180.0,
        *,
        interpolation: Interpolation = "bilinear",
        order: Order = "file",
        normalize: bool = False,
        encoder: Given = None,
        preprocess: Transforms | None = None,
        test_path: Path | None = None,
        image: str | None = None,
        target: str | int = "label",
        root: Path | None = None,
        table: dict[str, Any] | None = None,
    ) -> None:
        reading: dict[str, Any] = {"test_path": test_path, "image": image, "target": target, "root": root}
        reading |= {"table": table, "preprocess": preprocess}
        sizes = size, train_size, test_size, batch_size
        super().__init__(seed, dataset, path, *sizes, order=order, normalize=normalize, encoder=encoder, **reading)
        self.max_angle, self.interpolation, self.came_as_bytes = max_angle, interpolation, not encoder

    def example_ids(self, t: int) -> np.ndarray:
        return self.drawn_ids(t)

    def lazy_task(self, t: int) -> cl_bench.Task:
        angle = self.rng(t, "change").uniform(0, self.max_angle)
        return self.draw_lazily(t, read=lambda *taken: turned(as_they_are(*taken), angle, self.interpolation))


def turned(x: torch.Tensor, degrees: float, interpolation: Interpolation = "bilinear") -> torch.Tensor:
    from torchvision.transforms import InterpolationMode, functional

    if not len(x):
        return x
    # As the channels of one image, so that all share one sampling grid.
    return functional.rotate(x.flatten(0, 1), degrees, InterpolationMode(interpolation)).view(x.shape).clamp_(0, 1)
