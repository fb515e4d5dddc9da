"""A uniform sample of all the examples seen."""

from typing import Any

import numpy as np
import torch


class Reservoir:
    """Vitter's reservoir sampling. An example is a row from each of several tensors. With no capacity, all are kept."""

    def __init__(self, capacity: int | None, seed: int) -> None:
        self.capacity, self.rng, self.seen = capacity, np.random.default_rng(seed), 0
        self.columns: list[torch.Tensor] = []

    def __len__(self) -> int:
        return min(self.seen, self.capacity or self.seen)

    def add(self, *batch: torch.Tensor) -> None:
        rows = {}  # By slot. Of two examples that draw one slot, the later stays.
        for row in range(len(batch[0])):
            self.seen += 1
            slot = self.seen - 1 if len(self) == self.seen else int(self.rng.integers(self.seen))
            if slot < len(self):
                rows[slot] = row
        self.columns = self.columns or [values[:0].detach() for values in batch]
        if len(self.columns[0]) < len(self):  # Doubling keeps the cost of growing flat.
            room = min(2 * len(self), self.capacity or 2 * len(self))
            self.columns = [torch.cat([c, c.new_zeros(room - len(c), *c.shape[1:])]) for c in self.columns]
        for column, values in zip(self.columns, batch, strict=True):
            column[list(rows)] = values.detach()[list(rows.values())]

    def sample(self, count: int) -> list[torch.Tensor]:
        """Up to `count` examples, drawn without replacement."""
        slots = torch.from_numpy(self.rng.choice(len(self), min(count, len(self)), replace=False))
        return [column[slots] for column in self.columns]

    def state_dict(self) -> dict[str, Any]:
        """Less the spare room, which would count among the bytes that a learner stores."""
        columns = [column[: len(self)].clone() for column in self.columns]
        return {"rng": self.rng.bit_generator.state, "seen": self.seen, "columns": columns}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state, self.seen, self.columns = state["rng"], state["seen"], state["columns"]
