"""From a plan and a folder to the runs that have work to do. Nothing here writes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from cl_bench.errors import InputError
from cl_bench.records.folder import Folder
from cl_bench.records.model import Failure, Record
from cl_bench.running.executors import Executor, Say
from cl_bench.running.job import Findings, Job, Probe
from cl_bench.running.ledger import Run, RunKey, match_records
from cl_bench.running.worker import PROBE, WorkerDied
from cl_bench.suite.options import Options
from cl_bench.suite.plan import Plan, PlannedRow

_TIMING_SECONDS = 0.1
_ROWS_TIMED_APART = 20


@dataclass
class Work:
    runs: dict[RunKey, Run]  # All that belong on the leaderboard.
    selected: list[Run] = field(default_factory=list)
    jobs: dict[Run, Job] = field(default_factory=dict)  # The selected runs that have further to go.
    findings: dict[Run, Findings] = field(default_factory=dict)

    @property
    def records(self) -> list[Record]:
        return [record for run in self.runs.values() for record in run.records]


def prepare(plan: Plan, options: Options, folder: Folder, executor: Callable[[], Executor], say: Say) -> Work:
    """Raises InputError if any selected row cannot run as the suite gives it."""
    work = Work(match_records(plan, *folder.read()))
    notes = [f"{message}, so its run is made again." for message in folder.damaged.values()]
    rows: list[tuple[PlannedRow, list[Run]]] = []
    for planned in plan.rows:
        keys = [(planned.row.benchmark, planned.row.name, seed) for seed in plan.seeds_of(planned)]
        if keys:
            rows.append((planned, [work.runs.setdefault(key, Run.new(planned.row, key[2])) for key in keys]))

    def aim(planned: PlannedRow, runs: list[Run], length: int | None) -> None:
        for run in runs:
            if reason := run.aim(planned.horizon(length), planned.rerun, options.device, folder):
                notes.append(f"{run.live.label} starts again: {reason}.")
            run.update(stream_length=length)

    # A row that has run before knows its stream's length, and one with nothing left to do need not be built at all.
    to_probe = []
    for planned, runs in rows:
        started = next((run.main for run in runs if run.main.tasks), None)
        if reason := next((component.error for component in planned.row.components if component.error), None):
            _fail(planned, runs, Failure(task=1, reason=reason), notes)
        elif started:
            aim(planned, runs, started.stream_length)
        if not reason and not (started and all(run.is_complete for run in runs)):
            to_probe.append((planned, runs, started))

    jobs = [_job(plan, options, runs[0]) for _, runs, _ in to_probe]
    all_findings = (_probe_and_time if options.dry_run else _probe)(jobs, executor)
    for (planned, runs, started), findings in zip(to_probe, all_findings, strict=True):
        if findings.refusal:
            raise InputError(f"{planned.sources[findings.refusal[0]]}: {findings.refusal[1]}")
        if findings.failure and not started and planned.limit is None:
            _fail(planned, runs, findings.failure, notes)
            continue
        if not started:
            aim(planned, runs, findings.stream_length)
        if findings.cannot_resume:
            notes.append(
                f"{planned.row.label} cannot resume, so each of its runs goes unbroken: {findings.cannot_resume}. "
                "To let it resume, give it state_dict() and load_state_dict()."
            )
        for run in (run for run in runs if not run.is_complete):
            run.update(cannot_resume=findings.cannot_resume)
            work.jobs[run], work.findings[run] = _job(plan, options, run), findings
    work.selected = [run for _, runs in rows for run in runs]
    for note in notes:
        say(note)
    return work


def _fail(planned: PlannedRow, runs: list[Run], failure: Failure, notes: list[str]) -> None:
    notes.append(f"{planned.row.label} failed: {failure.reason}")
    for run in runs:
        run.update(failure=failure, horizon=planned.limit or 1)


def _job(plan: Plan, options: Options, run: Run) -> Job:
    data_dir = options.data_dir.expanduser().resolve() if options.data_dir else None
    return Job(run.live.row, run.live.seed, tuple(plan.catalog.paths), options.device, data_dir, options.debug)


def _probe(jobs: list[Job], executor: Callable[[], Executor]) -> Iterator[Findings]:
    for future in [executor().submit(PROBE, job, Probe(saving=True), lambda tick: None) for job in jobs]:
        try:
            yield future.result()
        except WorkerDied as error:
            yield Findings(failure=Failure(task=1, reason=str(error)))


def _probe_and_time(jobs: list[Job], executor: Callable[[], Executor]) -> Iterator[Findings]:
    """In a large plan, a learner is timed once on each kind of stream, whatever its settings."""
    timing = Probe(timing_seconds=_TIMING_SECONDS if len(jobs) <= _ROWS_TIMED_APART else _TIMING_SECONDS / 10)
    timed: dict[tuple[str, str], Findings] = {}
    for job in jobs:
        kind = job.row.stream.use, job.row.learner.use
        alike = timed.get(kind) if len(jobs) > _ROWS_TIMED_APART else None
        findings = executor().submit(PROBE, job, Probe() if alike else timing, lambda tick: None).result()
        findings.speed = alike.speed if alike else findings.speed
        timed.setdefault(kind, findings)
        yield findings
