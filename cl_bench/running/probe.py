"""Building a row once before anything runs, to find what the suite alone cannot show."""

import dataclasses
from collections.abc import Callable, Iterable

from cl_bench import heartbeat
from cl_bench.data.tasks import Tasks
from cl_bench.errors import BadProtocol, BrokenContract, InputError, NeedsBoundaries, NotApplicable, Peeked, one_line
from cl_bench.running.building import Builder
from cl_bench.running.job import Findings, Job, Notify, Probe, Tick, failure_from
from cl_bench.running.looking_back import time_looking_back
from cl_bench.running.loop import Loop
from cl_bench.running.timing import time_evaluation, time_training

# What a constructor raises to say that its settings are wrong, as opposed to its code.
_REFUSALS = (ValueError, NotApplicable, FileNotFoundError, BrokenContract)
_SECONDS_WORTH_COMPILING = 60


def probe(job: Job, request: Probe, notify: Notify) -> Findings:
    """Builds the stream, the metrics and the learner."""
    findings, row = Findings(), job.row
    part, subject = "stream", f"stream {row.stream.use!r}"
    try:
        builder = Builder(job)
        with builder.environment():
            tasks = builder.tasks()
            findings.stream_length, findings.data_notes = tasks.length, tasks.notes
            if request.shared_work == "do":
                for piece in _shared_work(tasks):
                    with tasks.activity:
                        notify(Tick(pieces_done=int(piece(builder.device))))
                    heartbeat.beat()
                return findings
            if request.shared_work == "count" and (pieces := _shared_work(tasks)):
                findings.shared_work = len(pieces)
                part, subject = "learner", f"learner {row.learner.use!r} on {row.benchmark!r}"
                builder.learner(tasks.problem)  # If it refuses its settings, that is told before the work is done.
                return findings
            part, subject = "metrics", "a metric"
            recorders = builder.recorders(tasks.problem)
            part, subject = "stream", f"stream {row.stream.use!r}"
            tasks.begin(1)
            if not request.timing_seconds:
                builder.require_pure_stream(tasks, 1, min(2, tasks.length or 2))
            needy = [recorder.log.name for recorder in recorders.values() if recorder.metric.needs_held_out]
            if needy and (gap := _first_without_held_out(tasks, job, request.seeds)):
                findings.without_held_out = gap[0], f"{subject} {gap[1]}, and these need some: {', '.join(needy)}"
            part, subject = "learner", f"learner {row.learner.use!r} on {row.benchmark!r}"
            loop = builder.loop_over(tasks, recorders)
            part = "running"
            if seconds := request.timing_seconds:
                findings.speed = time_training(loop, seconds), time_evaluation(loop, seconds)
                findings.looking_back = time_looking_back(loop, lambda: builder.recorders(tasks.problem))
                _time_the_other_way(job, loop, request, findings)
    except Peeked:  # Its runs fail by themselves.
        pass
    except (Exception, SystemExit) as error:
        is_refusal = isinstance(error, _REFUSALS) and part != "running"
        # With --debug a plain ValueError is left for the debugger too, since it may well be a bug.
        if job.debug and not (is_refusal and isinstance(error, InputError | NotApplicable)):
            raise
        findings.needs_boundaries = isinstance(error, NeedsBoundaries)
        if findings.needs_boundaries and not getattr(tasks.stream, "has_boundaries", True):
            findings.refusal = part, f"{subject}: it must be told where tasks end, and this stream has no boundaries."
        elif isinstance(error, BadProtocol):
            findings.refusal = "protocol", f"protocol: {error}"
        elif is_refusal:
            findings.refusal = part, f"{subject}: {str(error).strip() or one_line(error)}"
        elif part in ("stream", "metrics"):
            findings.failure = failure_from(error, 1)
    return findings


def _time_the_other_way(job: Job, loop: Loop, request: Probe, findings: Findings) -> None:
    """Compiling takes a while. Unasked, it is tried only for a long run of a plain learner that is not built in."""
    assert findings.speed
    length = min(filter(None, [request.horizon, loop.tasks.length]), default=0)
    is_long = findings.speed[0] * length * len(request.seeds) > _SECONDS_WORTH_COMPILING
    if loop.wrapper.compiled or (is_long and loop.wrapper.engine == "torch" and not job.row.learner.is_built_in):
        other = Builder(dataclasses.replace(job, row=job.row.replace(compiled=not job.row.compiled))).loop()
        seconds = time_training(other, request.timing_seconds)
        if compiled := loop.wrapper.compiled or other.wrapper.compiled:
            findings.not_compiled = compiled.history.given_up
            if compiled.history.has_fused or not findings.not_compiled:
                findings.other_speed = seconds


def _shared_work(tasks: Tasks) -> list[Callable[..., bool]]:
    with tasks.activity:
        return list(getattr(tasks.stream, "shared_work", list)())


def _first_without_held_out(tasks: Tasks, job: Job, seeds: Iterable[int]) -> tuple[int, str] | None:
    gaps = dict(tasks.without_held_out)
    if hasattr(tasks.stream, "without_held_out"):
        for seed in (seed for seed in seeds if seed != job.seed):
            gaps = Builder(dataclasses.replace(job, seed=seed)).tasks().without_held_out | gaps
    if 1 not in gaps and not len(tasks[1].test_x):
        return 1, "holds no examples out"
    return (min(gaps), f"holds no examples out in task {min(gaps)}, which has {gaps[min(gaps)]}") if gaps else None
