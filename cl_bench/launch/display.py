"""Progress on standard error: a live table on a terminal, plain lines elsewhere."""

import contextlib
import time
from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from cl_bench.board.numbers import duration, number, silent_for
from cl_bench.launch.runs import Run
from cl_bench.messages import Messages
from cl_bench.records.model import Record
from cl_bench.running.job import Tick

_SECONDS_BETWEEN_LINES = 5


def seconds_left(record: Record, position: int) -> float | None:
    """At the run's own speed so far. Evaluations are counted apart, since a schedule may thin out."""
    evaluations = len(record.train_seconds_by_task.tasks)
    if not record.tasks or not evaluations:
        return None
    training = record.train_seconds / record.tasks * max(0, record.horizon - position)
    return training + record.evaluation_seconds / evaluations * evaluations_left(record, position)


def evaluations_left(record: Record, position: int) -> int:
    schedule, horizon = record.row.schedule, record.horizon
    if position >= horizon:
        return 0
    regular = horizon // schedule.every - position // schedule.every if schedule.every else 0
    others = {task for task in (*schedule.also, horizon) if position < task <= horizon}
    return regular + sum(not schedule.every or task % schedule.every > 0 for task in others)


def latest_score(record: Record) -> tuple[float, str] | None:
    for measurements in record.named_measurements().values():
        if measurements.role == "score":
            values = measurements.series[""].values if "" in measurements.series else []
            values = values if measurements.spans_stream else values[-1:]
            return (sum(values) / len(values), measurements.unit) if values else None
    return None


class Display:
    def __init__(self, messages: Messages, runs: Iterable[Run], slots: int, live: bool) -> None:
        self.say, self._console = messages.say, messages.console
        self._runs, self._slots = list(runs), slots
        self._ticks: dict[Run, Tick] = {}  # Of the runs that are in a worker.
        self._heard: dict[Run, float] = {}  # When each of those last showed progress.
        self._silence_told: dict[Run, float] = {}
        self._line_at = time.monotonic()
        self._live: Live | None = None
        if live and self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(console=self._console, get_renderable=self._table, refresh_per_second=2, transient=True)

    def showing(self) -> contextlib.AbstractContextManager:
        return self._live or contextlib.nullcontext()

    def started(self, run: Run) -> None:
        self._ticks[run], self._heard[run] = Tick(run.position), time.time()

    def task_of(self, run: Run) -> int:
        """The last that a running run is known to have finished."""
        return max(self._ticks[run].task or 0, run.position)

    def heard_from(self) -> dict[str, float]:
        return {run.live.label: then for run, then in self._heard.items()}

    def tell_of_silence(self) -> None:
        """A line whenever a run's silence has doubled. The live table shows it by itself."""
        for run, then in self._heard.items():
            silence = time.time() - then
            if not self._live and silent_for(silence) and silence >= 2 * self._silence_told.get(run, 0):
                self._silence_told[run] = silence
                self._print_line(run)

    def ticked(self, run: Run, tick: Tick) -> None:
        self._heard[run] = time.time()
        self._silence_told.pop(run, None)
        if tick.task is not None:
            self._ticks[run] = tick
            self._print_line_if_due(run)

    def finished(self, run: Run) -> None:
        del self._ticks[run], self._heard[run]
        self._silence_told.pop(run, None)
        if failure := run.live.failure:
            self.say(f"{run.live.label} {run.live.status} at task {failure.task}: {failure.reason}")
        else:
            self._print_line_if_due(run)

    def _print_line_if_due(self, run: Run) -> None:
        if not self._live and (run.is_complete or time.monotonic() - self._line_at > _SECONDS_BETWEEN_LINES):
            self._print_line(run)

    def _print_line(self, run: Run) -> None:
        self._line_at = time.monotonic()
        task, score, left = self._standing(run)
        details = [f"task {task}/{run.live.horizon}", self._within(run), score and f"score {score}", left]
        self.say(f"{run.live.label}: {', '.join(filter(None, details))}")

    def _within(self, run: Run) -> str:
        return self._ticks.get(run, Tick()).within

    def _standing(self, run: Run) -> tuple[int, str, str]:
        tick = self._ticks.get(run) or Tick(run.live.tasks)
        task, score = tick.task or 0, tick.score or latest_score(run.live)
        if run not in self._ticks and (run.is_complete or run.live.failure):
            state: str = run.live.status
        else:
            left, now = seconds_left(run.live, task), time.time()
            state = silent_for(now - self._heard.get(run, now)) or ("" if left is None else f"{duration(left)} left")
        return task, number(*score) if score else "", state

    def _table(self) -> RenderableType:
        unfinished = [run for run in self._runs if run in self._ticks or not (run.is_complete or run.live.failure)]
        shown, room = self._runs, max(1, self._console.height - 4)
        if len(shown) > room:
            shown = sorted(unfinished, key=lambda run: run not in self._ticks)[:room]
        table = Table("run", "", "task", "score", "", box=None, header_style="dim")
        for run in shown:
            task, score, left = self._standing(run)
            label = Text(run.live.label, style="bold" if run in self._ticks else "")
            place = ", ".join(filter(None, [f"{task}/{run.live.horizon}", self._within(run)]))
            table.add_row(label, ProgressBar(run.live.horizon, task, width=14), place, score, left)
        estimates = [seconds_left(run.live, run.live.tasks) for run in unfinished]
        summary = f"{len(self._runs) - len(unfinished)} of {len(self._runs)} runs ended"
        if estimates and None not in estimates:
            known = [seconds or 0.0 for seconds in estimates]
            summary += f", about {duration(max(sum(known) / self._slots, max(known)))} left"
        return Group(table, Text(summary))
