"""Predicting the class whose stored examples have the nearest mean features."""

import math
from collections.abc import Callable

import torch
from torch.nn import functional

import cl_bench

Means = dict[int, torch.Tensor]


@torch.no_grad()
def means_of(store: cl_bench.HerdedStore, embed: Callable[[torch.Tensor], torch.Tensor], unit: bool = True) -> Means:
    means = {label: embed(x).mean(0) for label, x in store.exemplars.items()}
    return {label: functional.normalize(mean, dim=0) for label, mean in means.items()} if unit else means


def nearness(features: torch.Tensor, means: Means, outputs: int) -> torch.Tensor:
    """Minus the squared distance to each class's mean. A class that has none is ruled out."""
    scores = features.new_full((len(features), outputs), -math.inf)
    for label, mean in means.items():
        scores[:, label] = -(features - mean).square().sum(1)
    return scores
