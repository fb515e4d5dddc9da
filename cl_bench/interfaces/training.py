"""What a learner may ask of the harness while it trains: its task's examples, and a curve to be recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from cl_bench.errors import BrokenContract

Batch = tuple[torch.Tensor, torch.Tensor]


class TaskMisused(BrokenContract):
    """A learner has asked its task for something that it does not give."""


@dataclass(frozen=True)
class TrainingTask:
    """What `on_task_start` and `learn_task` are told of a task. It holds nothing that is held out.

    A learner may keep it, and is saved as usual. It gives examples only while the learner trains on this task.
    """

    number: int
    """This task, from 1."""
    count: int | None
    """The stream's length, or None if it is endless. It is never the horizon."""
    classes: list[int] | None
    """This task's labels. None where the stream has no `task_classes`."""
    seen_classes: list[int] | None
    """The labels of all tasks so far, this one included, in the order in which they came."""
    examples: int
    """How many training examples it has."""
    epochs: int
    """The protocol's passes over it."""
    batch_size: int
    """The stream's batch size."""
    steps: int
    """The batches in all of the protocol's passes."""

    def plain_batches(self) -> "Batches":
        """Its examples once, as `(x, y)`, in the stream's order and without augmentation.

        The leaderboard notes a learner that reads them, unless it runs its own loop.
        """
        return Batches(self.number, self.batch_size, is_plain=True)

    def batches(
        self, batch_size: int | None = None, extra: Batch | None = None, only: Sequence[int] | None = None
    ) -> "Batches":
        """For `learn_task`: one shuffled, augmented pass, as `(x, y)`. Each loop over it is a new pass.

        It has a length. `extra=(x, y)`, such as stored plain examples, is shuffled in and augmented too. `only`
        keeps just those of the task's examples, counted from 0 as `plain_batches` gives them. It may be empty.
        """
        return Batches(self.number, self.batch_size if batch_size is None else batch_size, extra, only)


@dataclass(frozen=True, eq=False)
class Batches:
    """Like a DataLoader, it has a length, and each loop over it is a new pass."""

    task: int
    batch_size: int
    extra: Batch | None = field(default=None, repr=False)
    only: Sequence[int] | None = field(default=None, repr=False)
    is_plain: bool = False

    def __len__(self) -> int:
        return self._supplier().count(self)

    def __iter__(self) -> Iterator[Batch]:
        drawn = self._supplier().draw(self)
        while self._supplier() and (batch := next(drawn, None)):
            yield batch

    def _supplier(self) -> "Supplier":
        if not (training.supplier and training.supplier.number == self.task):
            raise TaskMisused(
                f"it asked for task {self.task}'s examples when it was not training on that task. "
                "Keep copies of those that it needs later"
            )
        return training.supplier


def log(**values: float | torch.Tensor) -> None:
    """Records a point of a curve within the task, as in `log(loss=loss)`, for trackers and `clbench export`.

    Each name becomes `log/<name>`, with at most 128 points in a task, or 1,024 over the task's number if that is fewer.
    Values that are not finite are left out. Give a tensor as it is: `item()` would make a GPU wait. It does nothing
    unless the harness is training the learner.
    """
    if training.curves:
        training.curves.add(values)


class Supplier(Protocol):
    number: int

    def count(self, batches: Batches) -> int: ...

    def draw(self, batches: Batches) -> Iterator[Batch]: ...


@dataclass(slots=True)
class _Training:
    """Set by the harness for each call that trains. So no attribute of a task leads to data, and it can be saved."""

    supplier: Supplier | None = None
    curves: Any = None


training = _Training()
