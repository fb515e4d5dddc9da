"""Streaming elastic weight consolidation."""

import torch

from cl_bench_plugins.learners.consolidation import Consolidation


class StreamingEwc(Consolidation):
    """Weights are held in place by the running average of their squared gradients.

    Source: Kirkpatrick et al. (2017), "Overcoming catastrophic forgetting in neural networks".

    Departure: this is the streaming form of Elsayed and Mahmood (2024), which needs no task boundaries. The anchor is
    a running average of the weights, with decay `weight_trace`, and importance has decay `importance_trace`.
    """

    version = 1

    def importance(self, g: torch.Tensor) -> torch.Tensor:
        return self.trace.add(g * g)
