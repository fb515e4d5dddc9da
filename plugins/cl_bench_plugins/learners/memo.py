"""MEMO."""

from typing import Any

import cl_bench
from cl_bench_plugins.learners.dynamic_expansion import DynamicExpansion


class Memo(DynamicExpansion):
    """Each task adds a copy of the network's last stage alone, and all the copies share the trunk before it.

    Source: Zhou et al. (2023), "A Model or 603 Exemplars: Towards Memory-Efficient Class-Incremental Learning", as in
    PyCIL's `memo`.

    The heads, the loss and the scaling are those of `dynamic-expansion`. Earlier copies are frozen, but the trunk goes
    on training, so their features drift. Without `train_trunk`, it is frozen after the first task.

    A ViT's last stage is its last block, and an MLP's is its last hidden layer. What follows that stage, such as a
    ViT's last norm, is shared as the trunk is.

    Departure: the paper gives it more exemplars, to match the bytes of `dynamic-expansion`. Here `buffer` does that.
    The first task is like the rest unless `first_task` is set.
    """

    version = 1
    shares_trunk = True

    def __init__(self, problem: cl_bench.Problem, seed: int, *, train_trunk: bool = True, **training: Any) -> None:
        super().__init__(problem, seed, **training)
        self.train_trunk = train_trunk

    def prepare(self, task: cl_bench.TrainingTask) -> None:
        if len(self.earlier) and not self.train_trunk:
            self.net.freeze_trunk()
        super().prepare(task)
