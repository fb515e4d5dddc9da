"""Learning-rate schedules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from cl_bench.errors import InputError

Shape = Literal["constant", "cosine", "quarter-cosine", "step"]


@dataclass
class Schedule:
    """The factor on the learning rate, by the number of updates or of passes over the task."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    use: Shape = "constant"
    unit: Literal["update", "epoch"] = "update"
    length: PositiveInt | Literal["task"] = "task"  # Of the warm-up and one fall of the cosine.
    warmup: NonNegativeInt = 0
    milestones: tuple[PositiveInt, ...] = ()
    out_of: PositiveInt | None = None  # The milestones are for a task of this length, and stretch to the real one's.
    factor: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 0.1

    @property
    def is_constant(self) -> bool:
        return self.use == "constant" and not self.warmup

    @property
    def spans_task(self) -> bool:
        return bool(self.out_of) or (self.use in ("cosine", "quarter-cosine") and self.length == "task")

    def at(self, count: int, in_task: int) -> float:
        """After so many whole updates or passes, of which the task has `in_task`."""
        length = in_task if self.length == "task" else self.length
        warmup = self.warmup
        if self.spans_task:  # However short the task is, the rate reaches its peak.
            count, warmup = min(count, length - 1), min(warmup, length - 1)
        elif self.use == "cosine":
            count %= length
        if count < warmup:
            return (count + 1) / (warmup + 1)
        if self.use == "cosine":
            return (1 + math.cos(math.pi * (count - warmup) / (length - warmup))) / 2
        if self.use == "quarter-cosine":  # As in CODA-Prompt's code, and InfLoRA's, it gives its first value twice.
            return math.cos(0.495 * math.pi * max(0, count - warmup - 1) / max(1, length - warmup - 1))
        reached = count * self.out_of // in_task if self.out_of else count
        return self.factor ** sum(reached >= milestone for milestone in self.milestones)


_KEYS = {
    "constant": set(),
    "cosine": {"unit", "length"},
    "quarter-cosine": {"unit"},
    "step": {"unit", "milestones", "out_of", "factor"},
}


def read_schedule(given: str | Mapping[str, Any]) -> Schedule:
    if given == "constant":
        return Schedule()
    fields = {"use": given} if isinstance(given, str) else dict(given)
    if fields.get("use") == "quarter-cosine":
        fields.setdefault("unit", "epoch")
    try:
        schedule = TypeAdapter(Schedule).validate_python(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"schedule's {fault['loc'][0]!r}: {fault['msg']}") from None
    if unused := sorted(fields.keys() - {"use", "warmup", "unit" if schedule.warmup else ""} - _KEYS[schedule.use]):
        raise InputError(f"the schedule {schedule.use!r} has no use for {unused[0]!r}")
    if schedule.use == "step" and not schedule.milestones:
        raise InputError("the schedule 'step' needs milestones, as in {use: step, milestones: [35, 45], unit: epoch}")
    if schedule.length != "task" and schedule.warmup >= schedule.length:
        raise InputError(f"a schedule's length includes its warmup, so it must be more than {schedule.warmup}")
    return schedule
