"""Building a row once before anything runs, to find what the suite alone cannot show."""

from cl_bench.errors import InputError, NotApplicable, one_line
from cl_bench.running.assembly import Assembly
from cl_bench.running.faults import BrokenContract, failure_from
from cl_bench.running.job import Findings, Job, Notify, Probe
from cl_bench.running.timing import time_evaluation, time_training
from cl_bench.state.common import CannotSave

# What a constructor raises to say that its settings are wrong, as opposed to its code.
_REFUSALS = (ValueError, NotApplicable, FileNotFoundError, BrokenContract)


def probe(job: Job, request: Probe, notify: Notify) -> Findings:
    """Builds the stream, the metrics and the learner."""
    findings, row = Findings(), job.row
    part, subject = "stream", f"stream {row.stream.use!r}"
    try:
        assembly = Assembly(job)
        with assembly.environment():
            tasks = assembly.tasks()
            findings.stream_length = tasks.length
            part, subject = "metrics", "a metric"
            gauges = assembly.gauges(tasks.problem)
            part, subject = "stream", f"stream {row.stream.use!r}"
            needy = [gauge.log.name for gauge in gauges.values() if gauge.metric.needs_held_out]
            if needy and not len(tasks[1].test_x):
                findings.refusal = part, f"{subject} holds no examples out, and these need some: {', '.join(needy)}"
                return findings
            part, subject = "learner", f"learner {row.learner.use!r} on {row.benchmark!r}"
            loop = assembly.loop_over(tasks, gauges)
            part = "running"
            if seconds := request.timing_seconds:
                findings.speed = time_training(loop, seconds), time_evaluation(loop, seconds)
            if request.saving:
                assembly.save_learner(loop)
                assembly.save_metrics(gauges)
    except CannotSave as error:
        findings.cannot_resume = str(error)
    except (Exception, SystemExit) as error:
        is_refusal = isinstance(error, _REFUSALS) and part != "running"
        # With --debug a plain ValueError is left for the debugger too, since it may well be a bug.
        if job.debug and not (is_refusal and isinstance(error, InputError | NotApplicable)):
            raise
        if is_refusal:
            findings.refusal = part, f"{subject}: {str(error).strip() or one_line(error)}"
        elif part in ("stream", "metrics"):
            findings.failure = failure_from(error, 1)
    return findings
