"""What the LoRA methods share."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

import cl_bench
from cl_bench_plugins.learners.common.own_classes import AmongOwnClasses, head_of

Targets = Annotated[Sequence[str], Field(min_length=1)]


def add_lora(learner: AmongOwnClasses, rank: int, targets: Targets, **settings: float) -> cl_bench.Lora:
    lora = cl_bench.Lora(learner.net, rank, targets, head=head_of(learner.net, learner.problem), **settings)
    learner.reset_optimizer()
    return lora
