"""Inputs that are made only when they are asked for, so that a task may be larger than memory."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cl_bench import heartbeat
from cl_bench.activity import Activity
from cl_bench.data.workers import Make, made_ahead
from cl_bench.errors import BrokenContract
from cl_bench.interfaces.problem import Problem
from cl_bench.interfaces.stream import Task
from cl_bench.state.randomness import preserved

_PARTS = tuple(field.name for field in dataclasses.fields(Task))
BYTES_LEFT_WHOLE, _BYTES_IN_A_PIECE = 32 * 2**20, 8 * 2**20  # MNIST's test set is left whole.
_IMAGES_WORTH_A_WORKER = 32
_CPU = torch.device("cpu")


def is_lazy(x: Any) -> bool:
    is_in_memory = isinstance(x, torch.Tensor | np.ndarray) and not isinstance(x, np.memmap)
    return not is_in_memory and all(hasattr(x, name) for name in ("shape", "__len__", "__getitem__"))


@dataclass(frozen=True, eq=False)
class LazyInputs:
    """Some of a stream's lazy inputs. It is indexed as a tensor is, and gives a checked one on the problem's device."""

    source: Any
    rows: np.ndarray
    problem: Problem
    activity: Activity
    name: str
    workers: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | np.ndarray) -> torch.Tensor:
        rows, device = self.rows[chosen], self.problem.device
        with preserved(device), self.activity:
            x = self._read(rows)
        heartbeat.beat()
        return x.to(device, self.problem.input_dtype).contiguous()

    @property
    def has_originals(self) -> bool:
        """Only such inputs are known to be safe to read in a worker."""
        return hasattr(self.source, "originals")

    def on_cpu(self, chosen: slice | np.ndarray, originals: list[torch.Tensor] | None = None) -> torch.Tensor:
        """For what `ahead` calls. Given the originals, it need not decode them again."""
        return self._read(self.rows[chosen], originals).to(_CPU, self.problem.input_dtype).contiguous()

    def ahead(self, make: Make, numbers: range, examples: int) -> Generator[list[torch.Tensor], None, None]:
        """What `make` gives for each number: one or two tensors of at most so many examples."""

        def without_trace(number: int) -> list[torch.Tensor]:
            with preserved(_CPU):
                return make(number)

        workers = min(self.workers, len(numbers) * examples // _IMAGES_WORTH_A_WORKER)
        return made_ahead(without_trace, numbers, workers, 2 * bytes_of(self.problem, examples), self.activity)

    def _read(self, rows: np.ndarray, originals: list[torch.Tensor] | None = None) -> torch.Tensor:
        shape = (len(rows), *self.problem.input_shape)
        if not len(rows):
            return torch.empty(shape)
        x = self.source.plain(originals) if originals and hasattr(self.source, "plain") else self.source[rows.copy()]
        if (x := torch.as_tensor(x).detach()).shape != shape:
            raise BrokenContract(f"{self.name} gave shape {tuple(x.shape)} for {len(rows)} indices, not {shape}")
        return checked_ids(x, self.problem, self.name)


Inputs = torch.Tensor | LazyInputs


def checked_ids(x: torch.Tensor, problem: Problem, name: str) -> torch.Tensor:
    if problem.tokenizer and x.is_floating_point() and len(x):
        raise BrokenContract(f"{name} must hold integers, since its problem has a tokenizer")
    return x


def subset(x: Inputs, chosen: slice | np.ndarray) -> Inputs:
    """Lazy inputs stay lazy."""
    return dataclasses.replace(x, rows=x.rows[chosen]) if isinstance(x, LazyInputs) else x[chosen]


def in_pieces(x: Inputs) -> Iterator[torch.Tensor]:
    """A tensor is one piece."""
    step = max(1, len(x))
    if isinstance(x, LazyInputs) and bytes_of(x.problem, len(x)) > BYTES_LEFT_WHOLE:
        step = max(1, _BYTES_IN_A_PIECE // bytes_of(x.problem))
    starts = range(0, len(x), step)
    if isinstance(x, LazyInputs) and x.has_originals and len(starts) > 1:
        pieces = x.ahead(lambda start: [x.on_cpu(slice(start, start + step))], starts, step)
        return (piece.to(x.problem.device) for (piece,) in pieces)
    return (x[start : start + step] for start in starts)


def bytes_of(problem: Problem, examples: int = 1) -> int:
    return problem.input_dtype.itemsize * max(1, math.prod(problem.input_shape)) * examples


class TaskOnDemand(Task):
    """It is built from functions, and each gives its tensor when that is first used."""

    def __init__(self, *makers: Callable[[], torch.Tensor] | torch.Tensor, **parts: torch.Tensor) -> None:
        super().__init__(*makers, **parts)  # type: ignore[arg-type]

    def __getattribute__(self, name: str) -> Any:
        parts = object.__getattribute__(self, "__dict__")
        for part in _PARTS if name == "__dict__" else [name] * (name in _PARTS):
            with contextlib.suppress(KeyError):  # A copy is made empty, and filled afterwards.
                parts[part] = parts[part]() if callable(parts[part]) else parts[part]
        return object.__getattribute__(self, name)
