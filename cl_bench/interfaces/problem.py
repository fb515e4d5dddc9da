"""All that a learner is told about its stream."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Literal

import torch
from torch.nn import functional


@dataclass(frozen=True)
class Problem:
    """The kind and shape of a stream's examples.

    `x` is float32 `(n, *input_shape)`. `y` is int64 `(n,)` for classes and float32 `(n, outputs)` for regression.
    Images are channels first, and in [0, 1] unless `normalization` gives the `(mean, std)` taken out of each channel.
    The harness sets that and `device`: a stream leaves them alone.

    With a `tokenizer`, `x` is int64 token ids, padded on the right. That is a folder or a name on the Hugging Face Hub,
    and `from_pretrained` takes it with `tokenizer_revision`.
    """

    kind: Literal["classification", "regression"]
    input_shape: tuple[int, ...]
    outputs: int
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (a device is immutable)
    normalization: tuple[tuple[float, ...], ...] | None = field(default=None, kw_only=True, repr=False)
    tokenizer: str | None = field(default=None, kw_only=True, repr=False)
    tokenizer_revision: str | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.kind not in ("classification", "regression"):
            raise ValueError(f"a problem's kind is 'classification' or 'regression', not {self.kind!r}")
        object.__setattr__(self, "input_shape", tuple(int(size) for size in self.input_shape))
        object.__setattr__(self, "outputs", int(self.outputs))
        object.__setattr__(self, "device", torch.device(self.device))

    @property
    def inputs(self) -> int:
        """The number of values in one input."""
        return math.prod(self.input_shape)

    @property
    def input_dtype(self) -> torch.dtype:
        """int64 for token ids, and otherwise float32."""
        return torch.int64 if self.tokenizer else torch.float32

    @property
    def task_labels(self) -> bool:
        """Whether only the classes of an example's own task compete, in `loss` and at test."""
        return False

    @property
    def is_augmented(self) -> bool:
        """Whether `augment` changes anything."""
        return False

    @property
    def precision(self) -> torch.dtype:
        """Unless this is float32, the harness calls the learner under autocast to it."""
        return torch.float32

    def with_outputs(self, outputs: int) -> "Problem":
        """The same inputs under no protocol, for a network that gives something other than the prediction."""
        own = {each.name: getattr(self, each.name) for each in fields(Problem)}
        return replace(Problem(**own), outputs=outputs)

    def within_task(self, prediction: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """The scores, in which under `task_labels` the classes outside each example's task are ruled out."""
        return prediction

    def augment(self, x: torch.Tensor) -> torch.Tensor:
        """A training batch with the benchmark's augmentation, or `x` itself where it has none."""
        return x

    def loss(self, prediction: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Mean cross-entropy for classes, mean squared error for regression."""
        if self.kind == "classification":
            return functional.cross_entropy(self.within_task(prediction, y), y)
        return functional.mse_loss(prediction, y)

    def score(self, prediction: torch.Tensor, y: torch.Tensor) -> float:
        """Accuracy as a fraction for classes, mean squared error for regression."""
        if self.kind == "classification":
            return int((prediction.argmax(1) == y).sum()) / len(y)
        return float(functional.mse_loss(prediction.cpu().double(), y.cpu().double()))
