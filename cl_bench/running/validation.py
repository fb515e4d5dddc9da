"""A stream as tuning sees it."""

import numpy as np
import torch

from cl_bench.interfaces.stream import Task


def split_off(task: Task, share: float, seed: int, t: int) -> Task:
    """The held-out examples are dropped, and a random share of the training examples is held out in their place."""
    x, y = task.train_x, task.train_y
    count = min(max(1, round(share * len(x))), len(x) - 1)
    chosen = torch.from_numpy(np.random.default_rng([seed, t, 2**31]).permutation(len(x)) < count).to(x.device)
    return Task(x[~chosen], y[~chosen], x[chosen], y[chosen])
