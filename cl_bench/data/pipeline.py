"""A protocol's `augment`, as a function of images and their draws."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2

from cl_bench.data.batched import Step, steps_for
from cl_bench.data.transforms import composed
from cl_bench.errors import BadProtocol, InputError, one_line

_TRIALS = 24
_twister = np.random.RandomState()  # Seeding one is much quicker than making one.


class Pipeline:
    def __init__(self, entries: Sequence[str | Mapping[str, Any]], shape: tuple[int, ...]) -> None:
        try:
            transforms = composed(entries).transforms
        except InputError as error:
            raise BadProtocol(f"augment: {error}") from error
        if any(isinstance(transform, v2.Normalize) for transform in _all_in(transforms)):
            raise BadProtocol(
                "augment leaves held-out images alone, so it cannot Normalize. Give the stream normalize: true"
            )
        self._entries, self._shape, self._steps = entries, shape, steps_for(transforms)

    def draws(self, seed: int, images: int) -> np.ndarray:
        """A row for each image. For crops and flips, they are what torchvision would draw from this seed."""
        _twister.seed(seed)
        count = sum(step.draws for step in self._steps)
        return _twister.randint(2**32, size=(images, count), dtype=np.uint32).astype(np.int64)

    def __call__(self, x: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        """New images from these, which are in [0, 1] or uint8. Those stay uint8 until a step needs floats."""
        with torch.autocast(x.device.type, enabled=False):
            return self._through(self._steps, x, draws).contiguous()

    def _through(self, steps: Sequence[Step], x: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        x, dtype = x if steps[0].copies else x.clone(), x.dtype
        for step in steps:
            if dtype == torch.uint8 and not step.takes_bytes:
                x, dtype = x / 255, torch.float32
            x, draws = step.apply(x, draws[:, : step.draws]), draws[:, step.draws :]
        if (x.shape[1:], x.dtype) != (self._shape, dtype):
            made = f"{x.dtype if x.dtype != dtype else 'some'} of shape {tuple(x.shape[1:])}"
            raise BadProtocol(f"augment must give float32 images of shape {self._shape}, and gives {made}")
        return x

    def try_out(self, shape: tuple[int, ...], dtype: torch.dtype, what: str) -> None:
        """Several times, since some choose among others. Then again, with each that has a chance made to act."""
        certain = composed(self._entries).transforms
        for transform in _all_in(certain):
            if isinstance(transform, v2.RandomChoice):
                transform.p = [1 / len(transform.p)] * len(transform.p)
            elif hasattr(transform, "p"):
                transform.p = 1.0
        image = torch.randint(256, (1, *shape), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
        image = image if dtype == torch.uint8 else image / 255
        for steps in (self._steps, steps_for(certain)):
            for draws in self.draws(0, 1 if all(step.takes_bytes for step in steps) else _TRIALS):
                try:
                    self._through(steps, image, draws[None])
                except BadProtocol as error:
                    raise BadProtocol(f"{error} from {what} of shape {shape}") from error
                except Exception as error:
                    cause = f"{one_line(error)}. It was {what} of shape {shape}"
                    raise BadProtocol(f"augment cannot be applied to one image: {cause}") from error


def _all_in(transforms: Sequence[Any]) -> Iterator[Any]:
    for transform in transforms:
        yield transform
        yield from _all_in(getattr(transform, "transforms", ()))
