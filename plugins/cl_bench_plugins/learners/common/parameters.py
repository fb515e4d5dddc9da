"""The types of the parameters that learners share, which the harness checks suites against."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

Hidden = Sequence[PositiveInt]
Channels = Sequence[PositiveInt]
Activation = Literal["relu", "leaky-relu", "elu", "tanh", "sigmoid", "linear"]
Init = Literal["xavier", "kaiming"]
Optimizer = Literal["adam", "adamw", "sgd"]
LossOver = Literal["all", "seen", "task"]
Schedule = Literal["constant", "cosine", "quarter-cosine", "step"] | dict[str, Any]
Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Decay = Annotated[float, Field(ge=0, lt=1)]
Probability = Annotated[float, Field(ge=0, le=1)]
