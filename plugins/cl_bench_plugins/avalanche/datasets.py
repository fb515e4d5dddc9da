"""Between tensors and Avalanche's datasets."""

from typing import Any

import torch

from cl_bench_plugins.avalanche.library import avalanche

# Inputs and targets, then the logits where DER has stored them.
Columns = tuple[torch.Tensor, ...]


class _Examples:
    def __init__(self, x: torch.Tensor, targets: Any) -> None:
        self.x, self.targets = x, targets

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, Any]:
        return self.x[index], self.targets[index]


def dataset_of(x: torch.Tensor, y: torch.Tensor, logits: torch.Tensor | None = None) -> Any:
    """A dataset of `(x, y, task label)`, where the task label is always 0."""
    utils = avalanche().benchmarks.utils
    attributes = [utils.data_attribute.TaskLabels(utils.flat_data.ConstantSequence(0, len(x)))]
    if logits is not None:
        attributes.append(utils.DataAttribute(list(logits), "logits", use_in_getitem=True))
    if y.is_floating_point():
        dataset = utils.AvalancheDataset([_Examples(x, y)], data_attributes=attributes)
    else:
        labels = y.tolist()
        dataset = utils.classification_dataset.TaskAwareSupervisedClassificationDataset(
            [_Examples(x, labels)], data_attributes=[utils.DataAttribute(labels, "targets"), *attributes]
        )
    dataset.columns = (x, y) if logits is None else (x, y, logits)
    return dataset


def is_flat(dataset: Any) -> bool:
    """Whether `dataset_of` made it. Avalanche's subsets and concatenations are views of all that they came from."""
    return hasattr(dataset, "columns")


def columns_of(dataset: Any) -> Columns:
    """The tensors of a dataset that derives from those of `dataset_of`."""
    if is_flat(dataset):
        return dataset.columns
    if not len(dataset):
        return tuple(torch.empty(0) for _ in range(2 + hasattr(dataset, "logits")))
    x, y, _, *logits = torch.utils.data.default_collate([dataset[index] for index in range(len(dataset))])
    return x, y, *logits
