"""FeCAM."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.class_means import ClassMeans
from cl_bench_plugins.learners.common.parameters import Positive

_PILOTS_SHRINKAGE = 100


class Fecam(cl_bench.Learner):
    """The class that is nearest by a Mahalanobis distance of its own. Its inputs are meant to be frozen features.

    Source: Goswami et al. (2023), "FeCAM: Exploiting the Heterogeneity of Class Distributions in Exemplar-Free
    Continual Learning".

    Each class has a mean and a covariance S. S is shrunk and made a correlation matrix C, and the least d'C^-1 d wins.
    The three published forms differ:

    - `vit`, the authors': inputs are scaled to unit length, and S gains its mean variance on the diagonal.
    - `resnet`, the authors': inputs, which must not be negative, are replaced by their square roots. The class's
      centre is the root of its mean input. S also gains its mean covariance off the diagonal, and is shrunk twice. d is
      the difference of unit-length vectors.
    - `pilot`, that of Sun et al. (2023): S gains 100 on the diagonal, and d is the difference of unit-length vectors.

    `shrinkage` multiplies what S gains. Departure, from a bug: a class whose examples are all alike has C = I, where
    the authors' code divides by zero.
    """

    on_frozen_features = True
    example_attributes = ()

    @classmethod
    def version(cls, settings: Mapping[str, Any]) -> int:
        return 2 if settings.get("form") == "resnet" else 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        form: Literal["vit", "resnet", "pilot"] = "vit",
        shrinkage: Positive = 1.0,
    ) -> None:
        self.classes, self.form, self.shrinkage = ClassMeans(problem, problem.inputs), form, shrinkage
        self.scatters: dict[int, torch.Tensor] = {}  # Each class's S, times one less than its count.
        self.inputs = ClassMeans(problem, problem.inputs) if form == "resnet" else None  # Before the roots.
        self.inverses = Inverses()

    def transformed(self, x: torch.Tensor) -> torch.Tensor:
        x = x.flatten(1).double()
        if self.form == "resnet" and (x < 0).any():
            raise cl_bench.InputError("form: resnet takes square roots, and some inputs are negative")
        return {"vit": functional.normalize, "resnet": torch.sqrt, "pilot": torch.clone}[self.form](x)  # type: ignore[operator]

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        deviations, counts = self.classes.add(self.transformed(x), y)
        if self.inputs is not None:
            self.inputs.add(x.flatten(1), y)
        weighted = (deviations * (counts / (counts + 1)).sqrt()[:, None]).float()
        for label in y.unique().tolist():
            own, width = weighted[y == label], weighted.shape[1]
            if label not in self.scatters:
                self.scatters[label] = own.new_zeros(width, width)
            self.scatters[label].addmm_(own.T, own)
            self.inverses.by_class.pop(label, None)

    def correlations(self, label: int) -> torch.Tensor:
        s = self.scatters[label].double() / (self.classes.counts[label] - 1).clamp(min=1)
        eye = torch.eye(len(s)).to(s)
        if not s.any():
            return eye
        for _ in range(2 if self.form == "resnet" else 1):
            gain = eye * (_PILOTS_SHRINKAGE if self.form == "pilot" else s.diagonal().mean())
            if self.form == "resnet":  # Their mean leaves out entries that are zero.
                gain += (1 - eye) * (s * (1 - eye)).sum() / (s * (1 - eye)).count_nonzero().clamp(min=1)
            s = s + self.shrinkage * gain
        return s / s.diagonal().sqrt().outer(s.diagonal().sqrt())

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.normalize(self.transformed(x))
        means = self.classes.means if self.inputs is None else self.inputs.means.sqrt()
        means = means if self.form == "vit" else functional.normalize(means)
        scores = x.new_zeros(len(x), len(means))
        for label in self.scatters:
            if label not in self.inverses.by_class:
                self.inverses.by_class[label] = torch.linalg.inv(self.correlations(label)).float()
            d = x - means[label]
            scores[:, label] = -(d @ self.inverses.by_class[label].double() * d).sum(1)
        return self.classes.among_seen(scores)


class Inverses:
    """Each class's C^-1, kept from one prediction to the next. It saves nothing, so predicting changes no state."""

    def __init__(self) -> None:
        self.by_class: dict[int, torch.Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.by_class.clear()
