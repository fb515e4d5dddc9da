"""A moment's measurement of a run's speed, for `--dry-run`."""

import dataclasses

import numpy as np
import torch

from cl_bench import clock
from cl_bench.data.lazy import Inputs, subset
from cl_bench.data.tasks import Tasks
from cl_bench.interfaces.stream import Task
from cl_bench.running.context import RunContext
from cl_bench.running.loop import Loop
from cl_bench.running.measuring import Evaluation

LATE_TASK = 10  # Late enough for metrics that look back to have something to measure.
_STEPS_CHECKED_OFTEN, _MOST_PASSES_TO_COMPILE = 17, 100
_PASSES_TIMED = 3  # Of a learner's own loop. With fewer, what it does once in a task would weigh too much.
_FIRST_HELD_OUT = 50  # With fewer, the slope between two timings is mostly noise.


def time_training(loop: Loop, seconds: float) -> float:
    """Seconds for one task. Ever longer blocks are learned and the last is timed, since buffers start empty."""
    if loop.has_own_loop:
        return _time_own_loop(loop, seconds)
    started = clock.seconds()
    t, batch_size = min(2, loop.tasks.length or 2), loop.tasks.batch_size
    task, passes = loop.tasks[t], loop.tasks.begin(t)
    making, batches = clock.seconds() - started, passes.batches_in_each
    for told in range(1, t + 1) if loop.boundaries else [t]:
        loop.announce(loop.enter(told))
    if not batches:
        return making
    if compiled := loop.wrapper.compiled:  # Past its compiling, and past the steps that are checked most often.
        for _ in range(_MOST_PASSES_TO_COMPILE):
            if not compiled.history.given_up and compiled.history.steps < _STEPS_CHECKED_OFTEN:
                block = slice(_STEPS_CHECKED_OFTEN * batch_size)
                loop.wrapper.train(task.train_x[block], task.train_y[block], batch_size, predict=False)
    count = 1
    for attempt in range(batches.bit_length() + 2):
        block = slice(count * batch_size)
        started, trained = clock.seconds(), loop.wrapper.train_seconds
        loop.wrapper.train(task.train_x[block], task.train_y[block], batch_size, predict=False)
        if loop.boundaries:
            loop.wrapper.tell("on_task_end")
        elapsed = loop.wrapper.train_seconds - trained if compiled else clock.seconds() - started
        rate = elapsed / count
        if elapsed > seconds and attempt:
            break
        count = min(2 * count, batches)
    return making + rate * passes.batches


def _time_own_loop(loop: Loop, seconds: float) -> float:
    """It learns the first few tasks, each cut down less than the one before, and the last is timed."""
    batches, estimate = 2, 0.0
    for t in range(1, min(LATE_TASK, loop.tasks.length or LATE_TASK) + 1):
        tasks = _Sampled(loop.tasks, t, batches)
        started = clock.seconds()
        loop.position.t = t
        Loop(tasks, loop.wrapper, {}, boundaries=True).run_task(t, evaluated=False)
        elapsed, steps = clock.seconds() - started, tasks.passes(t).batches
        estimate = elapsed * loop.tasks.passes(t).batches / max(1, steps)
        if elapsed > seconds and t > 1:
            break
        batches *= 4
    return estimate


def time_evaluation(loop: Loop, seconds: float) -> float:
    """Seconds for one evaluation, from ever larger parts of the held-out examples."""
    t = min(LATE_TASK, loop.tasks.length or LATE_TASK)
    if loop.boundaries and loop.tasks.problem.task_labels and loop.wrapper.is_given_tasks:
        t = loop.position.t  # It may have no head for a task that it has not been given.
    held_out = len(loop.tasks[t].test_x)
    recorders = [recorder for recorder in loop.recorders.values() if not recorder.metric.needs_predictions]
    timings: list[tuple[int, float]] = []
    count = min(_FIRST_HELD_OUT, held_out)
    while True:
        started = clock.seconds()
        context = RunContext(_Shortened(loop.tasks, count), loop.wrapper, t, None, loop.untrained)
        Evaluation(loop.results, [], loop.wrapper, context, 0, reports=False).measure(recorders)
        timings.append((count, clock.seconds() - started))
        if count == held_out or (timings[-1][1] > 3 * seconds and len(timings) > 1):
            break
        count = min(4 * count, held_out)
    (fewer, shorter), (more, longer) = timings[-2:] if len(timings) > 1 else ((-1, 0.0), timings[0])
    return longer + max(0.0, longer - shorter) / (more - fewer) * (held_out - more)


class _Sampled(Tasks):
    """Its task `t` has at most so many batches, of examples from all over the real one, and few passes."""

    def __init__(self, tasks: Tasks, t: int, batches: int) -> None:
        vars(self).update(vars(tasks))
        whole, count = tasks[t], len(tasks[t].train_y)
        rows = np.linspace(0, count - 1, min(count, batches * tasks.batch_size), dtype=np.int64)
        self._task = dataclasses.replace(whole, train_x=subset(whole.train_x, rows), train_y=whole.train_y[rows])  # type: ignore[arg-type]
        if steps := tasks.protocol.steps:
            self.protocol = tasks.protocol.replace(steps=min(steps, batches))
        elif tasks.protocol.epochs > _PASSES_TIMED:
            self.protocol = tasks.protocol.replace(epochs=_PASSES_TIMED)

    def __getitem__(self, t: int) -> Task:
        return self._task


class _Shortened(Tasks):
    """The same tasks with fewer held-out examples."""

    def __init__(self, tasks: Tasks, held_out: int) -> None:
        vars(self).update(vars(tasks))
        self._whole, self._count = tasks, held_out

    def held_out(self, t: int) -> tuple[Inputs, torch.Tensor]:
        x, y = self._whole.held_out(t)
        return subset(x, slice(self._count)), y[: self._count]

    def __getitem__(self, t: int) -> Task:
        return self._whole[t]
