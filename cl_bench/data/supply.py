"""The examples behind a `TrainingTask`."""

import contextlib
import math
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager
from numbers import Integral
from typing import Protocol

import numpy as np
import torch

from cl_bench import heartbeat
from cl_bench.data.augmentation import Augmentation
from cl_bench.data.batches import BYTES_IN_A_BLOCK, copied_batches
from cl_bench.data.lazy import LazyInputs, bytes_of
from cl_bench.data.originals import Wanted, decoded
from cl_bench.data.passes import Position
from cl_bench.data.tasks import Tasks
from cl_bench.interfaces.training import Batch, Batches, TaskMisused

Drawn = Generator[Batch, None, None]

_DRAWN = 2**16  # Sets the augmentation of these batches apart from that in the calls to a learner.


class Recipient(Protocol):
    reads_ahead: bool
    examples_drawn: int | None

    def scaled(self, y: torch.Tensor) -> torch.Tensor: ...

    def off_the_clock(self) -> AbstractContextManager[None]: ...

    def begin_pass(self, epoch: int) -> None: ...


class Supply:
    """One task's, for one learner. As for `learn`, loading is not timed, nor is what is made from originals."""

    def __init__(self, tasks: Tasks, at: Position, to: Recipient, own_loop: bool, augments: bool) -> None:
        self.number, self._tasks, self._at, self._to = at.t, tasks, at, to
        self._own_loop, self._augments = own_loop, augments

    def count(self, batches: Batches) -> int:
        if not (batches.is_plain or self._own_loop):
            raise TaskMisused("task.batches() is for a learner that has learn_task. Use task.plain_batches()")
        if not isinstance(size := batches.batch_size, Integral) or size < 1:
            raise TaskMisused(f"task.batches: batch_size must be a whole number of at least 1, not {size!r}")
        examples = len(self._rows(batches))
        drops_last = not batches.is_plain and self._tasks.passes(self.number).drops_last and examples > size
        return examples // batches.batch_size if drops_last else math.ceil(examples / batches.batch_size)

    def draw(self, batches: Batches) -> Iterator[Batch]:
        problem, size, count, to = self._tasks.problem, batches.batch_size, self.count(batches), self._to
        extra, order, augmentation, epoch = self._extra(batches), self._rows(batches), None, 0
        if not batches.is_plain:
            epoch = self._at.passes_drawn = self._at.passes_drawn + 1
            order = order[self._tasks.passes(self.number).shuffled(epoch, len(order))][: count * size]
            augmentation = getattr(problem, "augmentation", None)
            to.begin_pass(epoch)
        load = self._decoded if self._tasks.passes(self.number).has_originals else self._in_blocks
        with contextlib.closing(load(order, size, extra, augmentation, epoch)) as loaded:
            for index, (x, y) in enumerate(loaded):
                if augmentation:
                    # If its loop hands the batch to a `learn` which augments, it is not augmented a second time.
                    done = x.clone() if self._augments else None
                    augmentation.draw_for(self._key(index, epoch), batch=done, made=done)
                if self._own_loop:
                    to.examples_drawn = (to.examples_drawn or 0) + len(y)
                else:
                    to.reads_ahead = True
                heartbeat.beat()
                yield x, y

    def _in_blocks(self, order: np.ndarray, size: int, extra: Batch, augment: Augmentation | None, epoch: int) -> Drawn:
        task = self._tasks[self.number]
        in_a_block = size * max(1, BYTES_IN_A_BLOCK // bytes_of(self._tasks.problem, size))
        for first in range(0, len(order), in_a_block):
            with self._to.off_the_clock():
                rows = order[first : first + in_a_block]
                own = task.train_x[rows[rows < len(task.train_y)]]
                block = copied_batches(*self._with_extra(own, rows, extra), size)
            for index, (x, y) in enumerate(block, start=first // size):
                yield augment.of_plain(x, augment.draws(self._key(index, epoch), len(x))) if augment else x, y

    def _decoded(self, order: np.ndarray, size: int, extra: Batch, augment: Augmentation | None, epoch: int) -> Drawn:
        """The task's own images are augmented from their originals, and those of `extra` from what they are."""
        source, numbers = self._tasks[self.number].train_x, range(math.ceil(len(order) / size))
        assert isinstance(source, LazyInputs)

        def wanted(index: int) -> Wanted:
            is_own = (rows := order[index * size :][:size]) < len(source)
            return rows[is_own], augment.draws(self._key(index, epoch), len(rows))[is_own] if augment else None, False

        with contextlib.closing(decoded(source, augment, wanted, numbers, min(size, len(order)))) as batches:
            for index in numbers:
                rows = order[index * size :][:size]
                with self._to.off_the_clock():
                    plain, augmented = next(batches)
                    x, y = self._with_extra(augmented if augment else plain, rows, extra)
                if augment and len(stored := np.flatnonzero(rows >= len(source))):
                    x[stored] = augment.of_plain(x[stored], augment.draws(self._key(index, epoch), len(rows))[stored])
                yield x, y

    def _key(self, index: int, epoch: int) -> tuple[int, ...]:
        return self.number, index, _DRAWN, epoch

    def _rows(self, batches: Batches) -> np.ndarray:
        """The rows after the task's own are those of `extra`."""
        count = len(self._tasks[self.number].train_y)
        own = np.arange(count) if batches.only is None else np.asarray(batches.only)
        if own.ndim != 1 or (len(own) and not (own.dtype.kind in "iu" and own.min() >= 0 and own.max() < count)):
            raise TaskMisused(f"task.batches: only must be a list of whole numbers from 0 to {count - 1}")
        return np.concatenate([own.astype(np.int64), count + np.arange(len(self._extra(batches)[1]))])

    def _with_extra(self, own_x: torch.Tensor, rows: np.ndarray, extra: Batch) -> Batch:
        task = self._tasks[self.number]
        is_own = rows < len(task.train_y)
        own = own_x, self._to.scaled(task.train_y[rows[is_own]])
        if is_own.all():
            return own
        others, places = rows[~is_own] - len(task.train_y), np.argsort(np.argsort(~is_own, kind="stable"))
        x, y = (
            torch.cat([ours, more.detach()[others].to(ours)])[places] for ours, more in zip(own, extra, strict=True)
        )
        return x, y

    def _extra(self, batches: Batches) -> Batch:
        extra, task = batches.extra, self._tasks[self.number]
        if extra is None:
            return task.train_y[:0], task.train_y[:0]
        if not (isinstance(extra, tuple | list) and len(extra) == 2 and all(map(torch.is_tensor, extra))):
            raise TaskMisused("task.batches: extra must be two tensors, (x, y), or None")
        count, found = extra[0].shape[:1], [tuple(part.shape) for part in extra]
        expected = [(*count, *self._tasks.problem.input_shape), (*count, *task.train_y.shape[1:])]
        if found != expected and any(part.numel() for part in extra):
            raise TaskMisused(f"task.batches: extra has the shapes {found}, not {expected}")
        return extra
