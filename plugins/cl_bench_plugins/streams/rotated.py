"""Rotated images."""

from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.streams.images import ImageStream, Size, Source


class Rotated(ImageStream):
    """Any image dataset, turned anticlockwise by one angle in each task.

    Source: Lopez-Paz and Ranzato (2017), "Gradient Episodic Memory for Continual Learning".

    Angles are uniform from 0 to `max_angle` degrees. Interpolation is bilinear, and the corners are filled with black.
    """

    version = 1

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
    ) -> None:
        super().__init__(seed, dataset, path, size, train_size, test_size, batch_size)
        self.max_angle = max_angle

    def task(self, t: int) -> cl_bench.Task:
        angle, drawn = self.rng(t, "change").uniform(0, self.max_angle), self.draw(t)
        return cl_bench.Task(turned(drawn.train_x, angle), drawn.train_y, turned(drawn.test_x, angle), drawn.test_y)


def turned(x: torch.Tensor, degrees: float) -> torch.Tensor:
    from torchvision.transforms import InterpolationMode, functional

    if not len(x):
        return x
    # As the channels of one image, so that all share one sampling grid.
    return functional.rotate(x.flatten(0, 1), degrees, InterpolationMode.BILINEAR).view(x.shape).clamp_(0, 1)
