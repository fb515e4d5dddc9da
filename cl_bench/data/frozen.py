"""A frozen network between a stream and a learner that trains none."""

import functools
import hashlib

import numpy as np
import torch
from torch import nn

from cl_bench.data.feature_store import stored_features
from cl_bench.data.lazy import Inputs
from cl_bench.errors import InputError, NotApplicable
from cl_bench.files import digest_of
from cl_bench.interfaces.problem import Problem
from cl_bench.records.model import FROZEN, Component, Network
from cl_bench.toolkit.networks import blank, name_of
from cl_bench.toolkit.tracing import Trace

_BATCH_ON_A_GPU = 32


class FrozenNetwork:
    """Gives what the network's head reads, in float32. `inputs` is the stream's problem, `problem` the learner's."""

    def __init__(self, net: nn.Module, inputs: Problem, network: Component, is_pretrained: bool) -> None:
        self.net, self.inputs = net.eval().requires_grad_(False), inputs
        try:
            self.head, read = Trace(self.net, blank(inputs)).up_to_head()[-1]
        except NotApplicable:
            raise NotApplicable("frozen features are what an nn.Linear head reads, and its network has none") from None
        self.problem = Problem(inputs.kind, (read.numel(),), inputs.outputs, inputs.device)
        body = set(self.net.parameters()) - set(self.head.parameters())
        name = FROZEN + "the untrained " * (not is_pretrained) + name_of(self.net)
        self.described = Network(name=name, parameters=sum(map(torch.numel, body)))
        weights = hashlib.sha256()  # Its code may load them from anywhere.
        for tensor in self.net.state_dict().values():
            weights.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        code = sorted(network.code.values())
        self.name = digest_of([network.identity, code, weights.hexdigest(), inputs.input_shape, inputs.normalization])

    @torch.no_grad()
    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """A feature is kept for other runs, so its last bits must not depend on its batch. Batches have one shape."""
        size, read = 1 if x.is_cpu or self.inputs.tokenizer else _BATCH_ON_A_GPU, list[torch.Tensor]()
        parts = [x.new_zeros(0, self.problem.inputs, dtype=torch.float32)]
        noting = self.head.register_forward_pre_hook(lambda _, given: read.append(given[0]))
        with noting, torch.autocast(x.device.type, enabled=False):
            for batch in x.split(size) if len(x) else ():
                self.net(torch.cat([batch, batch[:1].expand(size - len(batch), *x.shape[1:])]))
                parts.append(read[-1][: len(batch)].flatten(1).to(torch.float32, copy=True))
                read.clear()
        if not (features := torch.cat(parts)).isfinite().all():
            raise InputError(f"the {self.described.name} are not all finite numbers")
        return features


class Features:
    """Lazy inputs: those of a task's part, which are all found or computed when one is first read."""

    def __init__(self, network: FrozenNetwork, x: Inputs) -> None:
        self.shape, self._network, self._x = (len(x), network.problem.inputs), network, x

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> torch.Tensor:
        return self._all[rows]

    @functools.cached_property
    def _all(self) -> torch.Tensor:
        features = stored_features(self._x, self._network.name, self._network)
        del self._x
        return features
