"""PODNet."""

import contextlib
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from scipy.cluster.vq import kmeans2
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.cosine import CosineLearner, turning
from cl_bench_plugins.learners.common.exemplars import COSINE, MAIN
from cl_bench_plugins.learners.common.layers import trying
from cl_bench_plugins.learners.common.parameters import Rate, Schedule
from cl_bench_plugins.learners.common.stages import stages_of


class Podnet(CosineLearner):
    """Replay that holds each stage's pooled maps near the teacher's, with several vectors for each class in its head.

    Source: Douillard et al. (2020), "PODNet: Pooled Outputs Distillation for Small-Tasks Incremental Learning".

    It trains as `herded-replay` does, with no ReLU in front of the head. A class has so many `proxies`. With u = 2 x
    their cosine with the features - 2, its score is the sum of softmax(u) x u, times a learned scale. Old proxies are
    frozen, and new ones start from k-means of the class's features.

    The loss is NCA + sqrt(classes / new classes) x (`spatial` x POD-spatial + `flat` x POD-flat). POD-spatial squares a
    stage's map, sums it along each side, scales that to length 1, and takes the distance from the teacher's. POD-flat
    is mean(1 - cos(features, teacher's)). NCA has no margin, since the authors' code takes it from every class alike.

    From task 2, all the proxies then train alone on the new, balanced store, at the constant rate `tuning_lr`. Batch
    statistics follow. That takes `tuning_epochs`, or an eighth of the protocol's passes, as the authors' 20 are of 160.

    Departure: the authors' ResNet has no ReLU after any block, and gives a map before its last block too. Here the
    network keeps all but its last, and a stage's map is taken before its last ReLU. Gradients are not clamped at 5. The
    store is PyCIL's, and is not chosen again after tuning. A class that comes again is new, but keeps its proxies.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        proxies: PositiveInt = 10,
        spatial: Rate = 3.0,
        flat: Rate = 1.0,
        tuning_epochs: NonNegativeInt | None = None,
        tuning_lr: Rate = 0.05,
        schedule: Schedule = COSINE,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, schedule=schedule, **training)
        self.proxies, self.spatial, self.flat = proxies, spatial, flat
        self.tuning_epochs, self.tuning_lr, self.rng = tuning_epochs, tuning_lr, np.random.default_rng(seed)
        self.stage_ends = _stage_ends(self.net)
        with cl_bench.own_randomness(seed):
            self.use_head(ProxyHead(self.head_of(self.net).in_features, problem.outputs, proxies))
        with self.maps_of(self.net) as maps, trying(self.net, problem) as x, torch.no_grad():
            self.net(x)
        if not maps:
            raise cl_bench.NotApplicable("it needs a convolutional network, whose stages give maps with two sides")

    def first_rows(self, features: torch.Tensor) -> torch.Tensor:
        points = features.cpu().double().numpy()
        if len(distinct := np.unique(points, axis=0)) <= self.proxies:
            return features.new_tensor(distinct[np.arange(self.proxies) % len(distinct)])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "One of the clusters is empty")  # It keeps its last centre.
            return features.new_tensor(kmeans2(points, self.proxies, iter=50, minit="++", seed=self.rng)[0])

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.stage != MAIN:
            with torch.no_grad():
                features = self.embed(x)
            head = self.head_of(self.net)
            return self.nca(head.scale.detach() * head.scores(features), y)
        if self.teacher is None:
            return self.nca(self.net(x), y)
        with self.maps_of(self.teacher) as taught_maps:
            taught = self.through(self.teacher, x)[0]
        with self.maps_of(self.net) as maps:
            features, outputs = self.through(self.net, x)
        spatial = torch.stack([pod_spatial(maps[name], taught_maps[name]) for name in maps]).mean()
        kept = self.spatial * spatial + self.flat * turning(features, taught)
        return self.nca(outputs, y) + math.sqrt(len(self.seen) / len(self.new)) * kept

    def nca(self, scores: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """-g_y + log(1 + the sum of the other classes' exp(g)), where g is the scores less the highest."""
        scores = self.problem.within_task(scores.float(), y)
        g = scores - scores.amax(1, keepdim=True)
        return (g.scatter(1, y[:, None], 0.0).logsumexp(1) - g.gather(1, y[:, None])[:, 0]).mean()

    def end_stage(self, task: cl_bench.TrainingTask) -> None:
        epochs = math.ceil(task.epochs / 8) if self.tuning_epochs is None else self.tuning_epochs
        if self.stage == MAIN and len(self.old) and epochs:
            self.herd(task)
            self.begin_stage("tuning", task, epochs, lr=self.tuning_lr, schedule="constant")

    def batches(self, task: cl_bench.TrainingTask) -> Any:
        return task.batches(extra=self.store.examples(), only=None if self.stage == MAIN else [])

    def herd(self, task: cl_bench.TrainingTask) -> None:
        if self.stage == MAIN:
            super().herd(task)

    @contextlib.contextmanager
    def maps_of(self, net: nn.Module) -> Iterator[dict[str, torch.Tensor]]:
        """Gives a dict that fills with each convolutional stage's map as the network runs."""
        maps, names = {}, {net.get_submodule(name): name for name in self.stage_ends}

        def note(module: nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
            if (h := inputs[0] if isinstance(module, nn.ReLU) else output).dim() == 4:
                maps[names[module]] = h

        with contextlib.ExitStack() as hooks:
            for module in names:
                hooks.enter_context(module.register_forward_hook(note))
            yield maps


class ProxyHead(cl_bench.CosineHead):
    """The local similarity classifier. A class's proxies are rows next to each other."""

    def __init__(self, width: int, classes: int, proxies: int) -> None:
        super().__init__(width, classes * proxies)
        self.proxies = proxies
        nn.init.kaiming_normal_(self.weight, nonlinearity="linear")

    def scores(self, features: torch.Tensor) -> torch.Tensor:
        """Before they are scaled."""
        u = (2 * self.cosines(features).float() - 2).unflatten(1, (-1, self.proxies))
        return (u.softmax(2) * u).sum(2)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.scale * self.scores(features)


def pod_spatial(maps: torch.Tensor, taught: torch.Tensor) -> torch.Tensor:
    def pooled(h: torch.Tensor) -> torch.Tensor:
        # With channels last, as a CPU convolves, these sums and their gradients keep the layout.
        squares = h.movedim(1, -1).float().square()
        return functional.normalize(torch.cat([squares.sum(1), squares.sum(2)], dim=1).flatten(1))

    return (pooled(maps) - pooled(taught)).norm(dim=1).mean()


def _stage_ends(net: nn.Module) -> list[str]:
    """The name of each stage's last ReLU, or else of its last module. Such a ReLU no longer overwrites its input."""
    names, ends = {module: name for name, module in net.named_modules()}, []
    for stage in stages_of(net):
        relus = [module for module in stage.modules() if isinstance(module, nn.ReLU)]
        if relus:
            relus[-1].inplace = False
        ends.append(names[relus[-1] if relus else stage[-1]])
    return ends
