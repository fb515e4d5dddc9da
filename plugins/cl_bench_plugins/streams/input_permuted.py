"""Images with their pixels permuted."""

import torch

import cl_bench
from cl_bench_plugins.streams.images import ImageStream


class InputPermuted(ImageStream):
    """Any image dataset, with a new permutation of the pixels in each task, the first too.

    Source: Goodfellow et al. (2013), "An Empirical Investigation of Catastrophic Forgetting in Gradient-Based Neural
    Networks".

    A pixel's channels move together.
    """

    version = 1

    def task(self, t: int) -> cl_bench.Task:
        _, height, width = self.problem.input_shape
        order, drawn = torch.from_numpy(self.rng(t, "change").permutation(height * width)), self.draw(t)
        train_x, test_x = (x.flatten(2)[:, :, order].view(x.shape) for x in (drawn.train_x, drawn.test_x))
        return cl_bench.Task(train_x, drawn.train_y, test_x, drawn.test_y)
