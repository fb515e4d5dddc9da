"""The order in which a task's training examples are learned."""

import contextlib
import functools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from cl_bench.data.augmentation import Augmentation
from cl_bench.data.lazy import LazyInputs
from cl_bench.data.originals import Wanted, decoded
from cl_bench.errors import BadProtocol
from cl_bench.interfaces.stream import Task
from cl_bench.records.model import Protocol

_SHUFFLING = 2**31 + 1  # Sets these draws apart from the others that are keyed by seed and task.


@dataclass
class Position:
    """How far a run is in a task."""

    t: int = 0
    batch: int = 0  # Those learned, over all the passes.
    is_told_of_end: bool = False
    further_calls: int = 0  # Of `learn_task` and `train_more`.
    passes_drawn: int = 0  # By a learner that runs its own loop.
    has_augmented: bool = False
    no_predictions: str = ""  # The reason, if the learner has declined to predict a batch.


@dataclass(frozen=True)
class Block:
    """Batches `start + 1` to `stop` of a task, which lie in one pass."""

    start: int
    stop: int
    x: torch.Tensor
    y: torch.Tensor
    augmented: torch.Tensor | None = None  # Of one batch, from its originals. `x` is then empty unless it is wanted.


def key_of(t: int, batch: int) -> tuple[int, ...]:
    """What decides the augmentation of the batch that comes after so many."""
    return t, batch, 0, 0


class Passes:
    """The first is in the stream's order. Each later one is shuffled by the seed, the task and its own number."""

    def __init__(self, task: Task, batch_size: int, protocol: Protocol, seed: int, t: int) -> None:
        self._task, self._batch_size, self._key = task, batch_size, (seed, t)
        examples = len(task.train_y)
        is_whole = self.drops_last = bool(protocol.drop_last or protocol.steps)
        self.batches_in_each = examples // batch_size if is_whole else math.ceil(examples / batch_size)
        if is_whole and examples and not self.batches_in_each and (protocol.steps or t == 1):
            key = "steps" if protocol.steps else "drop_last"
            raise BadProtocol(f"{key} needs a full batch of {batch_size}, and task {t} has {examples} examples")
        self.batches = self.batches_in_each and (protocol.steps or protocol.epochs * self.batches_in_each)
        self.count = self.batches and math.ceil(self.batches / self.batches_in_each)

    def after(self, batch: int) -> range:
        """The passes that are not finished once so many batches are learned, counted from 1."""
        return range(batch // self.batches_in_each + 1, self.count + 1) if batch < self.batches else range(0)

    def start_of(self, epoch: int) -> int:
        return (epoch - 1) * self.batches_in_each

    def shuffled(self, epoch: int, examples: int) -> np.ndarray:
        return np.random.default_rng([*self._key, _SHUFFLING, epoch]).permutation(examples)

    def blocks(self, epoch: int, after: int, pauses: Iterable[int], longest: Callable[[], int]) -> Iterator[Block]:
        """What is left of a pass after so many of the task's batches. A block ends at each of `pauses`."""
        first, examples = self.start_of(epoch), len(self._task.train_y)
        last = min(first + self.batches_in_each, self.batches)
        order = self.shuffled(epoch, examples) if epoch > 1 else None
        start = after
        for pause in sorted({last, *(pause for pause in pauses if after < pause < last)}):
            while start < pause:
                stop = min(start + longest(), pause)
                span = slice((start - first) * self._batch_size, (stop - first) * self._batch_size)
                chosen = span if order is None else order[span]
                yield Block(start, stop, self._task.train_x[chosen], self._task.train_y[chosen])
                start = stop

    def decoded_blocks(
        self, after: int, augmentation: Augmentation | None, wants_plain: Callable[[int], bool]
    ) -> Generator[Block, None, None]:
        """For images that have originals: each batch that is left, of all the passes. `wants_plain` takes a pass."""
        x, y, size = self._task.train_x, self._task.train_y, self._batch_size
        assert isinstance(x, LazyInputs)

        @functools.lru_cache(maxsize=1)
        def order(epoch: int) -> np.ndarray:
            return self.shuffled(epoch, len(y)) if epoch > 1 else np.arange(len(y))

        def rows_of(batch: int) -> np.ndarray:
            finished, index = divmod(batch, self.batches_in_each)
            return order(finished + 1)[index * size : (index + 1) * size]

        def wanted(batch: int) -> Wanted:
            rows = rows_of(batch)
            draws = augmentation.draws(key_of(self._key[1], batch), len(rows)) if augmentation else None
            return rows, draws, wants_plain(batch // self.batches_in_each + 1)

        with contextlib.closing(decoded(x, augmentation, wanted, range(after, self.batches), size)) as batches:
            for batch, (plain, augmented) in enumerate(batches, start=after):
                yield Block(batch, batch + 1, plain, y[rows_of(batch)], augmented if augmentation else None)

    @property
    def has_originals(self) -> bool:
        return getattr(self._task.train_x, "has_originals", False)

    def in_words(self, batch: int) -> str:
        epoch = (batch - 1) // self.batches_in_each + 1
        in_this = min(self.batches_in_each, self.batches - self.start_of(epoch))
        return f"pass {epoch}/{self.count}, batch {batch - self.start_of(epoch)}/{in_this}"
