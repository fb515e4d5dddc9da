"""The protocol: what happens in one task."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping

import torch

from cl_bench.records.model import REPORT, Measurements
from cl_bench.running import clock
from cl_bench.running.measuring import Gauge, Log, RunContext
from cl_bench.running.subject import Subject
from cl_bench.running.tasks import Tasks


class Loop:
    """One run in memory."""

    def __init__(
        self,
        tasks: Tasks,
        subject: Subject,
        gauges: dict[str, Gauge],
        boundaries: bool,
        untrained: Callable[[], Subject] | None = None,
    ) -> None:
        self.tasks, self.subject, self.gauges, self.boundaries = tasks, subject, gauges, boundaries
        self.untrained = untrained and functools.cache(untrained)
        self.evaluation_seconds = 0.0
        self._report = Log(REPORT, "diagnostic", None)

    def run_task(self, t: int, evaluated: bool) -> None:
        task, batch_size = self.tasks[t], self.tasks.batch_size
        batches = math.ceil(len(task.train_x) / batch_size)
        gauges = [gauge for gauge in self.gauges.values() if evaluated or gauge.metric.every_task]
        periods = {gauge: gauge.metric.when for gauge in gauges if isinstance(gauge.metric.when, int)}
        watches = {gauge: set(gauge.metric.watches(batches)) for gauge in self.gauges.values()}
        pauses = {batches}.union(*watches.values(), *(range(period, batches, period) for period in periods.values()))
        predictions: list[torch.Tensor] | None = [] if any(g.metric.needs_predictions for g in gauges) else None
        context = RunContext(self.tasks, self.subject, t, predictions, self.untrained)

        if self.boundaries and t > 1:
            self.subject.tell("on_boundary")
        self.watch(watches, context)
        self.measure((gauge for gauge in gauges if gauge.metric.when == "start"), context)

        for stop in sorted(pause for pause in pauses if 0 < pause <= batches):
            block = slice(context.batch * batch_size, stop * batch_size)
            predicted = self.subject.train(
                task.train_x[block], task.train_y[block], batch_size, predictions is not None
            )
            if predictions is not None and predicted is not None:
                predictions.append(predicted)
            if self.boundaries and stop == batches:
                self.subject.tell("on_task_end")
            context.batch = stop
            self.watch(watches, context)
            self.measure((gauge for gauge, period in periods.items() if stop % period == 0), context, stop)

        self.measure((gauge for gauge in gauges if gauge.metric.when == "end"), context)
        for gauge, period in periods.items():
            if period > batches:
                gauge.log.decline(t, f"needs {period} batches")
        if evaluated and hasattr(self.subject.learner, "report"):
            with self.subject.observed():
                self._report.add(t, 0, {str(key): value for key, value in self.subject.report().items()})

    def watch(self, watches: Mapping[Gauge, set[int]], context: RunContext) -> None:
        for gauge in (gauge for gauge, batches in watches.items() if context.batch in batches):
            with self._evaluating():
                gauge.watch(context)

    def measure(self, gauges: Iterable[Gauge], context: RunContext, batch: int = 0) -> None:
        for gauge in gauges:
            with self._evaluating():
                gauge.measure(context, batch)

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        started = clock.seconds()
        with self.subject.observed():
            yield
        self.evaluation_seconds += clock.seconds() - started

    def measurements(self) -> dict[str, Measurements]:
        logs = {identity: gauge.log for identity, gauge in self.gauges.items()} | {REPORT: self._report}
        return {key: log.measurements() for key, log in logs.items() if log.points or log.not_applicable}
