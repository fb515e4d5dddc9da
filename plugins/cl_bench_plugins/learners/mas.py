"""Streaming memory-aware synapses."""

import torch

from cl_bench_plugins.learners.consolidation import Consolidation


class StreamingMas(Consolidation):
    """Weights are held in place by the running average of their gradients' size.

    Source: Aljundi et al. (2018), "Memory Aware Synapses: Learning what (not) to forget".

    Departure: this is the streaming form of Elsayed and Mahmood (2024), which needs no task boundaries. The anchor is
    a running average of the weights, with decay `weight_trace`, and importance has decay `importance_trace`.
    Its gradient is the loss's, where the original takes that of the output's norm.
    """

    version = 1

    def importance(self, g: torch.Tensor) -> torch.Tensor:
        return self.trace.add(g.abs())
