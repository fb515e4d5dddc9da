"""Which draws each training example gets, wherever it is augmented."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from cl_bench.data.transforms import composed
from cl_bench.errors import BadProtocol
from cl_bench.interfaces.problem import Problem

_AUGMENTING = 2**31 + 2  # Sets these draws apart from the others that are keyed by seed and task.
# A CPU is quickest on about so many values at a time, and on large images one by one.
_VALUES_IN_CACHE, _VALUES_OF_A_SMALL_IMAGE = 2**19, 2**16


def make_transforms(entries: Sequence[str | Mapping[str, Any]], problem: Problem | None = None, seed: int = 0) -> Any:
    """One callable that applies these of `torchvision.transforms.v2` in turn, as `augment` and `preprocess` list them.

    Each is a name, or a mapping of `use` and its arguments. An enum's member or a dtype is given by name, as in
    `{use: AutoAugment, policy: cifar10}`, and `transforms` is another such list. A fault raises InputError.

    Given a `problem`, it is called as `transform(x, step)` on a batch of that problem's images, normalised or not. Each
    image then has its own draw, which depends only on `seed`, `step` and its row. Make it in a learner's constructor.
    """
    if problem is None:
        return composed(entries)
    made = Augmentation(entries, problem, seed)
    return lambda x, step: made.of_plain(x, made.draws((0, step), len(x)))  # The protocol's tasks count from 1.


class Augmentation:
    """Draws depend on the seed and the place in the run, so they need no saving and are the same for every learner."""

    def __init__(
        self,
        entries: Sequence[str | Mapping[str, Any]],
        problem: Problem,
        seed: int,
        original_shape: Sequence[int] | None = None,
    ) -> None:
        from cl_bench.data.pipeline import Pipeline  # torchvision is slow to import.

        if len(problem.input_shape) != 3:
            raise BadProtocol(f"augment needs images, (channels, height, width), but inputs are {problem.input_shape}")
        self.pipeline, self._seed, self.original_shape = Pipeline(entries, problem.input_shape), seed, original_shape
        self._shape = problem.input_shape
        self._normalization = [
            torch.tensor(values, device=problem.device).reshape(-1, 1, 1) for values in problem.normalization or ()
        ]
        self.draw_for(())
        if original_shape:
            self.pipeline.try_out(tuple(original_shape), torch.uint8, "an original")
        self.pipeline.try_out(problem.input_shape, torch.float32, "a plain image")

    def draw_for(self, key: Sequence[int], batch: torch.Tensor | None = None, made: torch.Tensor | None = None) -> None:
        """Before each call to a learner. `batch` gets the same draws whatever else the learner augments first.

        `made` is what it becomes, if that has been made already.
        """
        self._key, self._batch, self._made, self._other_calls, self.is_used = key, batch, made, 0, False

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        self.is_used = True
        batch, made = self._batch, self._made
        if batch is None or (start := _start_of(batch, x)) is None:
            self._other_calls += 1
            return self.of_plain(x, self.draws(self._key, len(x), self._other_calls))
        self._batch, count = None, len(batch)
        draws = self.draws(self._key, len(x))  # The batch's come first, wherever it lies.
        if made is None:
            return self.of_plain(x, np.insert(draws[count:], start, draws[:count], axis=0) if start else draws)
        others = self.of_plain(torch.cat([x[:start], x[start + count :]]), draws[count:])
        return torch.cat([others[:start], made, others[start:]])

    def draws(self, key: Sequence[int], images: int, call: int = 0) -> np.ndarray:
        seed = np.random.SeedSequence([self._seed, _AUGMENTING, call, *key]).generate_state(1)[0]
        return self.pipeline.draws(int(seed), images)

    def of_plain(self, x: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        if not len(x):
            return x
        size = _VALUES_IN_CACHE // x[0].numel() if x[0].numel() <= _VALUES_OF_A_SMALL_IMAGE else 1
        if len(x) <= size or x.device.type != "cpu":
            return self.normalized(self.pipeline(self._unnormalized(x), draws))
        made = x.new_empty(len(x), *self._shape, dtype=torch.float32)
        for part in (slice(start, start + size) for start in range(0, len(x), size)):
            made[part] = self.of_plain(x[part], draws[part])
        return made

    def normalized(self, x: torch.Tensor) -> torch.Tensor:
        """What the pipeline has made, as a learner gets it. It may overwrite that."""
        x = x.float().div_(255) if x.dtype == torch.uint8 else x
        if not self._normalization:
            return x
        mean, std = (values.to(x.device) for values in self._normalization)
        return (x.clone() if x.requires_grad else x).sub_(mean).div_(std)

    def _unnormalized(self, x: torch.Tensor) -> torch.Tensor:
        if not self._normalization:
            return x.float()
        mean, std = (values.to(x.device) for values in self._normalization)
        return (x * std).add_(mean)


def _start_of(batch: torch.Tensor, x: torch.Tensor) -> int | None:
    """Where the whole batch lies among the rows of `x`, if it does."""
    count = len(batch)
    if x.shape[1:] != batch.shape[1:] or x.device != batch.device:
        return None
    if torch.equal(x[:count], batch):
        return 0
    if len(x) <= count:
        return None
    middle = x.shape[2] // 2  # One line of pixels rules most places out.
    likely = (x[: len(x) - count + 1, :, middle] == batch[0, :, middle]).flatten(1).all(1).nonzero()[:, 0].tolist()
    return next((start for start in likely if torch.equal(x[start : start + count], batch)), None)
