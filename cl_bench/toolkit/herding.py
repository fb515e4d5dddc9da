"""A store of the examples that best give each class's mean features."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch.nn import functional

from cl_bench.errors import InputError

Batch = tuple[torch.Tensor, torch.Tensor]


class HerdedStore:
    """iCaRL's store (Rebuffi et al., 2017). The classes share `buffer` examples evenly, unless each has `per_class`.

    Attributes:
        exemplars: Each class's inputs, by its label, the best first.
    """

    example_attributes = ("exemplars",)

    def __init__(self, buffer: int = 2000, per_class: int | None = None) -> None:
        if (size := buffer if per_class is None else per_class) < 1:
            raise ValueError(f"a store's buffer or per_class must be at least 1, not {size}")
        self.buffer, self.per_class = buffer, per_class
        self.exemplars: dict[int, torch.Tensor] = {}

    def __len__(self) -> int:
        return sum(map(len, self.exemplars.values()))

    def quota(self, classes: int) -> int:
        """How many examples each of so many classes may keep."""
        if not self.per_class and self.buffer < classes:
            raise InputError(f"a buffer of {self.buffer} cannot hold one example of each of {classes} classes")
        return self.per_class or self.buffer // max(1, classes)

    def examples(self) -> Batch | None:
        """All of them as `(x, y)`, or None if it is empty: what `task.batches` takes as `extra`."""
        if not self.exemplars:
            return None
        labels = [torch.full((len(x),), label, device=x.device) for label, x in self.exemplars.items()]
        return torch.cat(list(self.exemplars.values())), torch.cat(labels)

    @torch.no_grad()
    def add(
        self, batches: Iterable[Batch], embed: Callable[[torch.Tensor], torch.Tensor], unit_mean: bool = False
    ) -> int:
        """Chooses from a task's examples, cuts the other classes down to their share, and tells how many it was given.

        It goes through `batches` twice, so give it `task.plain_batches()` or those of `review_task`. `embed` gives the
        features of a batch: usually of length 1, from a network in eval mode. A class that comes again chooses among
        its new and its stored examples. With `unit_mean`, the mean that they should give is scaled to length 1.
        """
        if isinstance(batches, Iterator):
            raise ValueError("a herded store goes through its batches twice, so it cannot take an iterator")
        embedded = [(embed(x).flatten(1).float(), y) for x, y in batches]
        if not embedded:
            return 0
        labels = torch.cat([y for _, y in embedded])
        given, present = len(labels), labels.unique().tolist()
        again = {label: x for label, x in self.exemplars.items() if label in present and len(x)}
        for label, x in again.items():
            embedded.append((embed(x).flatten(1).float(), labels.new_full((len(x),), label)))
        features, labels = map(torch.cat, zip(*embedded, strict=True))

        quota, chosen = self.quota(len({*self.exemplars, *present})), {}
        for label in present:
            rows = (labels == label).nonzero()[:, 0]
            chosen[label] = rows[_herd(features[rows], quota, unit_mean)].tolist()
        wanted = {row for rows in chosen.values() for row in rows}
        candidates = itertools.chain.from_iterable(itertools.chain((x for x, _ in batches), again.values()))
        kept = {row: example.clone() for row, example in enumerate(candidates) if row in wanted}
        self.exemplars |= {label: x[:quota].clone() for label, x in self.exemplars.items() if len(x) > quota}
        self.exemplars |= {label: torch.stack([kept[row] for row in rows]) for label, rows in chosen.items()}
        return given


def _herd(features: torch.Tensor, count: int, unit_mean: bool) -> list[int]:
    """Algorithm 4: each next example brings the mean of those taken nearest to the class's mean."""
    mean = functional.normalize(features.mean(0), dim=0) if unit_mean else features.mean(0)
    total, taken = torch.zeros_like(mean), list[int]()
    for k in range(1, min(count, len(features)) + 1):
        distances = (mean - (total + features) / k).norm(dim=1)
        distances[taken] = math.inf
        taken.append(int(distances.argmin()))
        total += features[taken[-1]]
    return taken
