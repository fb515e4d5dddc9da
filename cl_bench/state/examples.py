"""The size of a learner's saved state, with each stored input at the bytes that it came in, and its examples' part."""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from cl_bench.interfaces.problem import Problem
from cl_bench.state import common
from cl_bench.state.capture import Capture

ROWS_SAMPLED = 16
_ROUNDING = 0.1  # Of a pixel's level. It lets a store be in float16.

View = torch.Tensor | np.ndarray


class StoredInputs:
    """What a stream's inputs take, and how to tell them from other values of their shape, such as class means.

    `sample` is a few of them, and `augmented` what the protocol makes of those. `are_bytes` is the stream's own word.
    """

    def __init__(self, problem: Problem, sample: torch.Tensor, augmented: torch.Tensor, are_bytes: bool) -> None:
        self.problem, self.are_tokens = problem, not sample.is_floating_point()
        self._mean, self._std = (torch.tensor(values)[:, None] for values in problem.normalization or ([0.0], [1.0]))
        self._have_whole_levels, self._lowest, self.value_bytes = True, 0, 4
        if self.are_tokens:
            self.value_bytes = 2 if sample.max() < 2**16 else 4
            return
        is_bytes = self._are_pixels(sample) or (sample.ndim == 4 and self._finds_levels(sample.cpu()))
        if are_bytes or (is_bytes and (sample.ndim == 4 or sample.frac().any())):  # A vector of bits is no image.
            self._have_whole_levels, self.value_bytes = is_bytes and self._are_pixels(augmented), 1

    def fill(self, view: View, is_declared: bool) -> bool:
        """Whether these are inputs, in a wider type than they came in."""
        sizes = itertools.accumulate(reversed(view.shape), operator.mul)
        if self.problem.inputs not in sizes or not math.prod(view.shape) or view.itemsize <= self.value_bytes:
            return False
        if isinstance(view, np.ndarray) and view.dtype.kind not in "fi":
            return False
        rows = view.reshape(-1, self.problem.inputs)
        used = np.flatnonzero(torch.as_tensor(rows.any(1)).cpu().numpy())  # A store's free rows are zeros.
        if not len(used):
            return is_declared and self.value_bytes == 1 and view.ndim > 1
        rows = torch.as_tensor(rows[used[:: math.ceil(len(used) / ROWS_SAMPLED)].copy()]).detach()
        if self.are_tokens:  # A batch of labels may be as long as a text.
            return rows.dtype in (torch.int32, torch.int64) and bool(rows.max() >= self.problem.outputs)
        return self.value_bytes == 1 and rows.is_floating_point() and self._are_pixels(rows)

    def _finds_levels(self, images: torch.Tensor) -> bool:
        """For a stream that normalises without saying so: each channel's values are then up to 255 even steps apart."""
        channels = [values.unique() for values in images.transpose(0, 1)]
        if min(map(len, channels)) < 2:
            return False
        least, span, gap = torch.tensor([[v[0], v[-1] - v[0], v.diff().min()] for v in channels]).T[..., None]
        steps = (span / gap).round()
        if not (steps <= 255).all():
            return False
        self._std, self._lowest = steps / span / 255, -255  # The darkest level may not be among these.
        self._mean = -least * self._std
        return self._are_pixels(images)

    def _are_pixels(self, rows: torch.Tensor) -> bool:
        levels = (rows.cpu().float().reshape(len(rows), len(self._mean), -1) * self._std + self._mean) * 255
        nearest = (levels.round() if self._have_whole_levels else levels).clamp(self._lowest, 255)
        return bool(((levels - nearest).abs() <= _ROUNDING).all())


def stored_sizes(found: Capture, inputs: StoredInputs) -> dict[str, Any]:
    """As a record's fields. Examples are the memory under declared `example_attributes`, and any other inputs.

    Their part is None if anything else has the shape of inputs, and no object that holds it has said what it is.
    """
    stores = [
        place
        for path, names in found.declared.items()
        for name in names
        for place in (f"{path}.{name}", f"{path}.state_dict()[{name!r}]")
    ]
    # An optimiser's moments, or a copy of the weights, may happen to have rows as long as an input.
    weights = {tuple(view.shape) for view in found.views.values() if isinstance(view, torch.nn.Parameter)}
    examples: dict[tuple[str, int, int], int] = {}
    is_known = True
    for path, view in found.views.items():
        is_declared = _is_under(path, stores)
        if not is_declared and (view.shape in weights or _is_under(path, found.declared)):
            continue
        holds_inputs = inputs.fill(view, is_declared)
        if (is_declared or holds_inputs) and (memory := common.memory_of(view)):
            key, size = common.block_key(memory[0]), len(memory[0])
            counted = size // view.itemsize * inputs.value_bytes if holds_inputs else size
            examples[key] = max(examples.get(key, 0), counted)  # Other values may share the block.
        elif not is_declared and _may_be_inputs(view, path, inputs.problem):
            is_known = False
    return {
        "state_bytes": found.snapshot.size - sum(size - counted for (_, _, size), counted in examples.items()),
        "example_bytes": sum(examples.values()) if is_known else None,
        "value_bytes": inputs.value_bytes,
    }


def _is_under(path: str, places: Iterable[str]) -> bool:
    return any(path.startswith(place) and path[len(place) :][:1] in ("", ".", "[") for place in places)


def _may_be_inputs(view: View, path: str, problem: Problem) -> bool:
    is_one_of_many = path.endswith("]") and math.prod(view.shape) == problem.inputs
    return is_one_of_many or (view.ndim > 1 and len(view) > 0 and math.prod(view.shape[1:]) == problem.inputs)
