"""For `--dry-run`: the time of metrics that watch every task, or that look back over ever more of them.

One late evaluation does not show it. So they measure a few tasks on a stand-in that only counts what it is asked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from cl_bench import clock
from cl_bench.data.lazy import Inputs
from cl_bench.data.tasks import Tasks
from cl_bench.interfaces.stream import Task
from cl_bench.running.context import RunContext
from cl_bench.running.job import LookingBack
from cl_bench.running.loop import Loop
from cl_bench.running.measuring import Evaluation, Recorder, Results
from cl_bench.running.timing import LATE_TASK
from cl_bench.running.wrapper import LearnerWrapper

_EXAMPLES_TIMED = 256


def time_looking_back(loop: Loop, fresh: Callable[[], dict[str, Recorder]]) -> LookingBack | None:
    """Beyond what `time_evaluation` finds."""
    tasks = _AllAlike(loop.tasks)
    last = min(LATE_TASK, tasks.length or LATE_TASK)
    if last < 3 or not len(tasks.held_out(1)[1]):
        return None
    watching, evaluating = (
        _asked(tasks, fresh(), last, is_evaluated, loop.has_own_loop) for is_evaluated in (False, True)
    )
    counter = _Counter(tasks)
    context = RunContext(tasks, counter, last, None, lambda: counter)
    timed = [recorder for recorder in fresh().values() if not recorder.metric.needs_predictions]
    Evaluation(Results({}), [], counter, context, 0, reports=False).measure(timed)
    extra = evaluating - watching - counter.asked
    if not (watching.any() or extra[-2:].any()):
        return None
    prices = _prices(loop)

    def line(asked: np.ndarray) -> tuple[float, float]:
        before, seconds = asked[-2:] @ prices
        return seconds - (seconds - before) * last, seconds - before

    return LookingBack(line(watching), line(extra))


def _asked(tasks: Tasks, recorders: dict[str, Recorder], last: int, is_evaluated: bool, own_loop: bool) -> np.ndarray:
    """For each task, the calls to `predict` and the examples in them."""
    recorders = {key: recorder for key, recorder in recorders.items() if not recorder.metric.needs_predictions}
    due = [recorder for recorder in recorders.values() if is_evaluated or recorder.metric.every_task]
    results, batches, found = Results(recorders), tasks.passes(1).batches, []
    for t in range(1, last + 1):
        counter = _Counter(tasks)
        context = RunContext(tasks, counter, t, None, lambda counter=counter: counter)  # type: ignore[misc]
        evaluation = Evaluation(results, due, counter, context, batches, reports=False, own_loop=own_loop)
        evaluation.at_start()
        for batch in sorted(pause for pause in {*evaluation.pauses, batches} if 0 < pause <= batches):
            evaluation.after_batch(batch)
        evaluation.at_end()
        found.append(counter.asked)
    return np.array(found)


def _prices(loop: Loop) -> np.ndarray:
    """Seconds for a call, and for each example in it."""

    def seconds(examples: int) -> float:
        started = clock.seconds()
        RunContext(loop.tasks, loop.wrapper, 1, None).held_out_score(1, examples)
        return clock.seconds() - started

    most = min(_EXAMPLES_TIMED, len(loop.tasks.held_out(1)[1]))
    one, many = (min(seconds(examples) for _ in range(3)) for examples in (1, most))
    return np.array([one, max(0.0, many - one) / most])


class _Counter(LearnerWrapper):
    def __init__(self, tasks: Tasks) -> None:
        super().__init__(None, tasks.problem)
        self.asked = np.zeros(2)

    def predict(self, x: torch.Tensor, support: Any = None) -> torch.Tensor:
        self.asked += 1, len(x)
        return torch.zeros(len(x), self.problem.outputs, device=self.problem.device)


class _AllAlike(Tasks):
    """Every task is the first, with blank held-out inputs, so that none need be made."""

    def __init__(self, tasks: Tasks) -> None:
        vars(self).update(vars(tasks))
        self._first = tasks[1]

    def held_out(self, t: int) -> tuple[Inputs, torch.Tensor]:
        y, shape = self._first.test_y, self.problem.input_shape
        return y.new_zeros(shape, dtype=self.problem.input_dtype).expand(len(y), *shape), y

    def __getitem__(self, t: int) -> Task:
        return self._first
