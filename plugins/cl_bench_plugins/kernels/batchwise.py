"""Online predictions for a learner whose kernel does not make them."""

import torch

from cl_bench_plugins.learners.engine import WithKernel


def predict_then_learn(learner: WithKernel, x: torch.Tensor, y: torch.Tensor, batch_size: int) -> torch.Tensor:
    predictions = []
    for batch_x, batch_y in zip(x.split(batch_size), y.split(batch_size), strict=True):
        with torch.no_grad():
            predictions.append(learner.predict(batch_x))
        learner.learn_block(batch_x, batch_y, batch_size, False)
    return torch.cat(predictions)
