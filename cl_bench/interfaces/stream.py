"""Streams: sequences of tasks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import torch

from cl_bench.activity import note_stream
from cl_bench.interfaces.problem import Problem


@dataclass(frozen=True)
class Task:
    """Training examples in the order in which they are learned, and held-out examples, of which there may be none.

    `train_x` and `test_x` may be lazy: any object with `shape`, `__len__`, and `__getitem__` from a NumPy array of
    indices to a tensor. They are read a block at a time, and an example must not depend on which others are read.

    Lazy images may have `originals(indices)`, a list of uint8 CPU tensors `(channels, height, width)` of any sizes, not
    normalised. Augmentation then starts from those. `plain(originals)` gives what indexing would, with no second
    decoding. Workers read such inputs ahead, so all three must be safe in a forked process.
    """

    train_x: torch.Tensor
    train_y: torch.Tensor
    test_x: torch.Tensor
    test_y: torch.Tensor


class Stream(ABC):
    """Built as `Stream(seed, **parameters)`. Sets `problem`, `batch_size` and, unless it is endless, `length`.

    These members are optional:

    - `task_classes(t)`, `classes`: task t's labels, which task labels and `classes: seen` need; each class's name.
    - `scenario`: such as "class-incremental", for its tables to name.
    - `data_summary`, `data_warnings`: a line on how it read its data; a list of doubts, shown under the tables.
    - `without_held_out`: a dict from each task that has no held-out example to what that task holds.
    - `target_scaling`: tensors `(offset, scale)`. Learners work on `(y - offset) / scale`, and metrics on `y`.
    - `normalization`: the `(mean, std)` of each channel that it has taken out of its images.
    - `original_shape`: the `(channels, height, width)` of a typical original, if its tasks have `originals`.
    - `lazy_task(t)`: `task(t)` with lazy inputs. It is passed over where a subclass overrides `task`.
    - `holds_out_all_tasks`: true if a task's held-out examples stand for the earlier tasks too, as tuning's then do.
    - `example_ids(t)`: a number for each training example, the same wherever it recurs. Tuning splits by it, or else by
      each input's content. Where it is None, tuning splits each task by position.
    - `public_settings`: on its class, the parameters that hold no word of the user's, and so can be published.
    - `shared_work()`: a list of the slow jobs that all its runs still need, such as computing features. Every worker
      calls each with its device. It returns False if another worker has taken it, and otherwise True.
    - `pin_settings(settings)`: a class method that returns parameters made exact, such as a model's revision.
    - `listed_files(settings)`: a class method that gives, by the path of a list that a parameter names, the files that
      it lists; or by a folder's, the only files of it that are read. They count in its identity, and go to a cluster.
    - `has_boundaries`: on its class, false if no learner may be told where its tasks end.
    - `came_as_bytes`: true if its images came as bytes, and it has blended their values. Stored, they count as bytes.
    - `divergence_hint`: a sentence that is added when a learner diverges.
    """

    problem: Problem
    batch_size: int
    length: int | None = None

    def __new__(cls, *arguments: Any, **parameters: Any) -> Self:
        note_stream(cls.__name__)  # A learner must not build one.
        return super().__new__(cls)

    @abstractmethod
    def task(self, t: int) -> Task:
        """Task `t`, counted from 1: a pure function of the parameters, the seed and `t`."""
