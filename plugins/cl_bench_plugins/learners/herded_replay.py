"""Replay from a herded store."""

from typing import Any

import cl_bench
from cl_bench_plugins.learners.common.exemplars import ExemplarLearner, falling_at
from cl_bench_plugins.learners.common.parameters import Schedule

_STEPS = falling_at(30, 50, out_of=70)


class HerdedReplay(ExemplarLearner):
    """It trains on each task's examples and a herded store, shuffled together: the baseline of methods with exemplars.

    Source: Zhou et al. (2023), "PyCIL: A Python Toolbox for Class-Incremental Learning", its `replay`.

    The loss is the cross-entropy among the classes so far. Each task has a new optimiser and schedule. At its end,
    herding on features of length 1 chooses what is kept. Unlike in `replay`, old classes are rare in a batch.

    Departure: it makes the protocol's passes, where PyCIL gives this method 70 and most others 170. The first task is
    like the rest unless `first_task` is set. The head has every class's row from the start.
    """

    version = 1

    def __init__(self, problem: cl_bench.Problem, seed: int, *, schedule: Schedule = _STEPS, **training: Any) -> None:
        super().__init__(problem, seed, schedule=schedule, **training)
