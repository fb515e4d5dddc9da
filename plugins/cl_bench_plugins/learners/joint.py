"""Joint training."""

from typing import Any

import numpy as np
import torch

import cl_bench
from cl_bench_plugins.learners.common.retraining import Retraining
from cl_bench_plugins.learners.common.task_store import Batches


class Joint(Retraining):
    """A reference, the usual upper bound: it keeps every example, and a new network trains on them all together.

    Source: van de Ven, Tuytelaars and Tolias (2022), "Three types of incremental learning", and Buzzega et al.
    (2020).

    It trains at the end of every `every`-th task, and has no score in between. To train once, make that the number of
    tasks. It makes as many updates as the other rows have had batches, unless `epochs` is given.

    A batch is drawn from all the examples, as in Buzzega et al. Under task labels, van de Ven et al. take equal parts
    from each task.
    """

    version = 1
    keeps_every_example = True
    example_attributes = ("x", "y")

    def __init__(self, problem: cl_bench.Problem, seed: int, **training: Any) -> None:
        super().__init__(problem, seed, **training)
        self.x: list[torch.Tensor] = []  # For each task. Images are kept as bytes where that loses nothing.
        self.y: list[torch.Tensor] = []

    def review_task(self, batches: Batches) -> None:
        x, y = zip(*((_compact(x), y) for x, y in batches), strict=True)
        is_compact = all(part.dtype == torch.uint8 for part in x)
        self.x.append(torch.cat(x if is_compact else [_restored(part) for part in x]))
        self.y.append(torch.cat(y))

    def stored(self) -> int:
        return sum(map(len, self.y))

    def examples(self, rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        starts = np.cumsum([0, *map(len, self.y)])
        tasks = np.searchsorted(starts, rows, side="right") - 1
        chosen = {task: rows[tasks == task] - starts[task] for task in np.unique(tasks).tolist()}
        x = torch.cat([_restored(self.x[task][own]) for task, own in chosen.items()])
        return x, torch.cat([self.y[task][own] for task, own in chosen.items()])


def _compact(x: torch.Tensor) -> torch.Tensor:
    if not x.is_floating_point():
        return x
    as_bytes = (255 * x).round().to(torch.uint8)
    return as_bytes if torch.equal(_restored(as_bytes), x) else x


def _restored(x: torch.Tensor) -> torch.Tensor:
    return x / 255 if x.dtype == torch.uint8 else x
