"""A turn: a run is built, goes on from its saved state, saves itself in passing, and ends or gives up its process."""

import contextlib
import dataclasses
import time
from typing import Any

from cl_bench.data.passes import Passes, Position
from cl_bench.errors import BrokenContract, Diverged, Peeked
from cl_bench.records.model import SavedState, Series, UnfinishedTask
from cl_bench.records.states import States
from cl_bench.running.building import Builder
from cl_bench.running.environment import describe_environment
from cl_bench.running.job import Job, Notify, Progress, Tick, Turn, failure_from
from cl_bench.running.saving import Saving
from cl_bench.state import archive
from cl_bench.state.common import CannotSave, Disturbed

SECONDS_BETWEEN_SAVES = 45.0
SECONDS_TO_END_A_TASK = 10.0  # A save waits so much longer for the task to end, and is then made within it.
_WORK_FOR_ITS_COST = 20  # A turn lasts so many times what it took to build and restore the run.
_COST_OF_A_FIRST_BOARD = 1.0  # Seconds. A run that costs no more gives way after its first round, however short.
_SECONDS_BETWEEN_TICKS = 0.25
_SECONDS_OF_A_LONG_TASK = 1


class CannotWrite(OSError):
    """The fault is the folder's, and not the run's."""


def take_turn(job: Job, request: Turn, notify: Notify) -> Progress:
    """The same in this process, in a worker and on a cluster. A plugin's exception comes back as a failure."""
    start, began = request.saved.task if request.saved else 0, time.monotonic()
    progress = Progress(after=start, tasks=start, is_continued=bool(request.saved))
    try:
        builder = Builder(job)
        with builder.environment():
            try:
                Running(builder, request, progress, notify).run(began)
            finally:
                _note_surroundings(builder, progress)
    except Disturbed as error:
        progress.starts_again = str(error)
    except (Exception, SystemExit) as error:
        if job.debug or isinstance(error, CannotWrite):
            raise
        progress.state, progress.failure = None, failure_from(error, min(progress.tasks + 1, request.horizon))
    return progress


def _note_surroundings(builder: Builder, progress: Progress) -> None:
    progress.environment = describe_environment(builder.device)
    progress.reads, progress.other_defaults = builder.files_used(), builder.other_defaults()


class Running:
    def __init__(self, builder: Builder, request: Turn, progress: Progress, notify: Notify) -> None:
        self.builder, self.request, self.progress, self.notify = builder, request, progress, notify
        self.states = States(request.states) if request.states else None
        self.loop = builder.loop()
        self.saving = Saving(builder, self.loop)
        self.train_seconds_by_task: dict[tuple[int, int], float] = {}
        self.reported, self.has_rehearsed = progress.tasks, False
        self.ticked = self.task_began = self.saved_at = self.earliest_stop = time.monotonic()

    def run(self, began: float) -> None:
        request, wrapper = self.request, self.loop.wrapper
        if (saved := request.saved) and self.states:
            try:
                self.saving.restore(archive.read(saved.digest, self.states), saved.task + bool(saved.unfinished))
            except CannotSave as error:
                self.progress.starts_again = f"its saved state cannot be used: {error}"
                return
            wrapper.train_seconds, self.loop.results.seconds = saved.train_seconds, saved.evaluation_seconds
            wrapper.reads_ahead, wrapper.examples_drawn = saved.reads_ahead, saved.examples_drawn
        # A process that was not forked has also paid for its imports.
        cost = max(time.monotonic() - began, 0 if self.builder.job.debug else time.process_time())
        seconds = _WORK_FOR_ITS_COST * (cost - (0 if saved else _COST_OF_A_FIRST_BOARD))
        self.saved_at = time.monotonic()
        self.earliest_stop = self.saved_at + (seconds if request.seconds is None else request.seconds)
        try:
            self._run_tasks()
        except Diverged as error:
            if not self.loop.tasks.divergence_hint:
                raise
            raise Diverged(f"{error}. {self.loop.tasks.divergence_hint}") from error
        finally:
            self._note_work()

    def _run_tasks(self) -> None:
        request, progress, loop = self.request, self.progress, self.loop
        while (t := progress.tasks + 1) <= request.horizon:
            is_scheduled, is_last = self.builder.job.row.schedule.includes(t), t == request.horizon
            if not loop.position.batch:
                self.task_began = time.monotonic()
                if is_last and not is_scheduled and self.states:
                    with contextlib.suppress(CannotSave):  # Saving meets the same fault, and reports it.
                        self.saving.hold_back_metrics()
            unfinished = None
            if loop.run_task(t, is_scheduled or is_last, self._interrupts):
                progress.tasks = t
                if is_scheduled or is_last:
                    self.train_seconds_by_task[t, 0] = round(loop.wrapper.train_seconds, 4)
                if time.monotonic() - self.ticked > _SECONDS_BETWEEN_TICKS:
                    self._tick()
            else:
                unfinished = UnfinishedTask(is_evaluated=is_scheduled or is_last, metrics=list(loop.recorders))
            is_done = progress.tasks == request.horizon
            gives_way = not is_done and self.gives_way(unfinished)
            is_due = unfinished or time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES
            if is_done or gives_way or is_due or (request.keeps and request.keeps.includes(t)):
                is_safe = not self.states or self._save(self.states, unfinished, gives_way, is_done)
                if is_done or (gives_way and is_safe and self.saving.has_room):
                    return
                self._send_progress()

    def gives_way(self, unfinished: UnfinishedTask | None) -> bool:
        """Whether to give up its process here, if it can be brought back."""
        is_a_stop = not unfinished and self.progress.tasks in self.request.stops
        return is_a_stop and time.monotonic() >= self.earliest_stop and not self.progress.facts.get("cannot_resume")

    def _save(self, states: States, unfinished: UnfinishedTask | None, gives_way: bool, is_done: bool) -> bool:
        job, loop, progress = self.builder.job, self.loop, self.progress
        is_in_doubt = not self.saving.is_built_in and (is_done or not self.has_rehearsed)
        try:
            self.builder.require_pure_stream(loop.tasks, loop.position.t)
            loop.wrapper.require_all_in_sight()
            parts = self.saving.save(self.request.tests_saves, rehearses=gives_way or is_in_doubt)
        except CannotSave as error:
            progress.state, self.has_rehearsed = None, False
            progress.facts["cannot_resume"] = str(error)
            return False
        except (BrokenContract, Peeked):  # It casts doubt on all that has been measured since the last save.
            progress.tasks = self.reported
            raise
        try:
            digest = archive.write(parts, states, f"{job.row.label} {job.row.run_identity(job.seed)}")
        except OSError as error:
            raise CannotWrite(error.errno, error.strerror, error.filename) from error
        progress.state = SavedState(digest=digest, task=progress.tasks, unfinished=unfinished, **self._totals())
        progress.facts |= {"cannot_resume": None, **self.saving.sizes}
        self.has_rehearsed = True
        return True

    def _send_progress(self) -> None:
        self._note_work()
        _note_surroundings(self.builder, self.progress)
        self.notify(dataclasses.replace(self.progress, facts=dict(self.progress.facts)))
        self.progress.is_continued, self.reported, self.saved_at = True, self.progress.tasks, time.monotonic()

    def _note_work(self) -> None:
        progress, loop, wrapper = self.progress, self.loop, self.loop.wrapper
        measured = {key: found.up_to(progress.tasks) for key, found in loop.results.measurements().items()}
        progress.measurements = {key: found for key, found in measured.items() if found.tasks()}
        progress.train_seconds_by_task = Series.of(self.train_seconds_by_task)
        progress.facts |= self._totals() | {
            "scenario": loop.tasks.scenario,
            "reviews_tasks": loop.boundaries and hasattr(wrapper.learner, "review_task"),
            "network": loop.tasks.frozen.described if loop.tasks.frozen else wrapper.network,
            "engine": wrapper.engine,
            "not_compiled": wrapper.compiled.history.given_up if wrapper.compiled else "",
        }

    def _totals(self) -> dict[str, Any]:
        wrapper = self.loop.wrapper
        seconds = {"train_seconds": wrapper.train_seconds, "evaluation_seconds": self.loop.results.seconds}
        return seconds | {"reads_ahead": wrapper.reads_ahead, "examples_drawn": wrapper.examples_drawn}

    def _interrupts(self, passes: Passes, position: Position) -> bool:
        now = time.monotonic()
        if now - self.ticked > _SECONDS_BETWEEN_TICKS and now - self.task_began > _SECONDS_OF_A_LONG_TASK:
            self._tick("after its passes" if position.is_told_of_end else passes.in_words(position.batch))
        return bool(self.states) and now - self.saved_at >= SECONDS_BETWEEN_SAVES + SECONDS_TO_END_A_TASK

    def _tick(self, within: str = "") -> None:
        self.ticked = time.monotonic()
        scores = (recorder.log.latest() for recorder in self.loop.recorders.values() if recorder.log.role == "score")
        self.notify(Tick(self.progress.tasks, next(scores, None), within=within))
