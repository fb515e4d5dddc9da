"""Query-only attention."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch.nn import functional

import cl_bench
from cl_bench_plugins.kernels.attaching import Engine, attach_kernel
from cl_bench_plugins.learners.common.chunks import join, split
from cl_bench_plugins.learners.common.in_context import InContextLearner, Support
from cl_bench_plugins.learners.common.layers import is_plain_mlp
from cl_bench_plugins.learners.common.parameters import Hidden, Init, Rate
from cl_bench_plugins.learners.common.support import SupportFrom
from cl_bench_plugins.modules import QueryOnlyAttention
from cl_bench_plugins.networks.features import Features

PAIRS_AT_ONCE = 4096


class QueryOnly(InContextLearner):
    """An MLP scores each pair of query and support example, and the scores weight the support's labels.

    Source: Bekal, Pujari and Kelly (2025), "Continual Learning with Query-Only Attention", algorithm 1 and
    equation 6.

    `hidden`, `label_input` and `softmax` default to the paper's choices for the kind of problem. For classes: nine
    layers of 100, the label as an input to the scorer, and raw scores. For regression: one layer of 20, no label,
    and a softmax over the scores. `buffer` defaults to the least that will do.

    Three things are as in the authors' code, and not in algorithm 1: a batch gives one update, on its last `queries`
    examples; the query is left out of its support set, unless `query_in_support`; and regression has the softmax.
    With `replay_query`, query and support both come from one random run of the buffer.

    Where the paper and that code differ otherwise, it follows the paper. In the code:
    - They make no update until the buffer is full, as with `wait_for_full_buffer`.
    - On Permuted MNIST they pick a class uniformly, query its first example in the run, and leave every class's first
      example out of the support. So does `query_by_class`, which needs `replay_query`.
    - On Permuted MNIST they evaluate with a task's first examples as the support. Here it is the last.

    With a `network`, the scorer takes its features, and it is trained too, as in the paper's later version. The paper's
    buffer holds the `latest` examples. `support_from` can make it a uniform `reservoir` of all so far, or a `balanced`
    one of each class. Then only with `replay_query` do queries come from earlier tasks too.
    """

    version = 1
    # It computes with the module's own code.
    attend: Any = QueryOnlyAttention.attend
    pairs: Any = QueryOnlyAttention.pairs
    weigh: Any = QueryOnlyAttention.weigh

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        support: PositiveInt = 100,
        buffer: PositiveInt | None = None,
        hidden: Annotated[Hidden, Field(min_length=1)] | None = None,
        label_input: bool | None = None,
        softmax: bool | None = None,
        init: Init = "xavier",
        lr: Rate = 1e-4,
        queries: PositiveInt = 1,
        query_in_support: bool = False,
        replay_query: bool = False,
        wait_for_full_buffer: bool = False,
        query_by_class: bool = False,
        support_from: SupportFrom = "latest",
        network: cl_bench.NetworkSetting = None,
        engine: Engine = "auto",
    ) -> None:
        drawing = query_in_support, replay_query, wait_for_full_buffer, support_from
        super().__init__(problem, seed, support, buffer, queries, *drawing)
        has_classes = problem.kind == "classification"
        if query_by_class and not replay_query:
            raise cl_bench.InputError("query_by_class needs replay_query: true")
        if query_by_class and not has_classes:
            raise cl_bench.NotApplicable("query_by_class needs classes")
        self.query_by_class = query_by_class
        self.label_input = has_classes if label_input is None else label_input
        self.softmax = not has_classes if softmax is None else softmax
        encoder = None
        if network:  # Its head is not used, so it has the least size.
            one_output = problem.with_outputs(1)
            self.trained_encoder = encoder = Features(cl_bench.make_network(network, one_output, seed), problem)
        module = QueryOnlyAttention(
            encoder.width if encoder else problem.inputs,
            problem.outputs,
            hidden or ([100] * 9 if has_classes else [20]),
            encoder=encoder,
            label_input=self.label_input,
            init=init,
            seed=seed,
        ).to(problem.device)
        self.scorer = module.scorer
        self.optimizer = torch.optim.Adam([p for p in module.parameters() if p.requires_grad], lr=lr)
        attach_kernel(self, "query_only", engine)

    def replayed(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
        if not self.query_by_class:
            return super().replayed()
        x, y = self.random_run(self.support_size)
        _, first_of_each_class = np.unique(y.cpu().numpy(), return_index=True)
        queries = self.rng.permutation(first_of_each_class)[: self.queries].tolist()
        others = np.delete(np.arange(len(y)), first_of_each_class).tolist()
        return x[queries], y[queries], x[others], y[others]

    def infer(self, x: torch.Tensor, support_x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        chunks = split(x, support_x, PAIRS_AT_ONCE)
        if len(chunks) == 1 or not self._has_the_usual_scorer():
            return join((self.attend(chunk, support_x, labels) for chunk in chunks), len(x))
        # The first layer is a query's part plus a support example's, so no pair's input need be built.
        first, rest = cast("torch.nn.Linear", self.scorer[1]), self.scorer[2:]
        query_weight, support_weight = first.weight.tensor_split([x.shape[1]], dim=1)
        support = torch.cat([support_x, labels], dim=1) if self.label_input else support_x
        support_part = functional.linear(support, support_weight, first.bias)
        scores = (rest(functional.linear(chunk, query_weight)[:, None] + support_part)[..., 0] for chunk in chunks)
        return join((self.weigh(each, labels) for each in scores), len(x))

    def _has_the_usual_scorer(self) -> bool:
        """A subclass may have changed how pairs are scored."""
        return (
            type(self) is QueryOnly and isinstance(self.scorer, torch.nn.Module) and is_plain_mlp(self.scorer, "relu")
        )

    def final_layer(self, x: torch.Tensor, support: Support | None) -> tuple[tuple[torch.Tensor, ...], Callable]:
        support_x, labels = self.flat_support(support)
        parameters = tuple(self.scorer[-1].parameters())
        features = self.pair_features(self.flat_inputs(x), support_x, labels)
        if self.softmax:
            h = join(features, len(x))
            return parameters, lambda weight, bias: self.weigh(functional.linear(h, weight, bias)[..., 0], labels)
        # Raw scores are linear in the features, so the sum over the support can come first. That saves gigabytes.
        summed = join((labels.T @ h for h in features), len(x))
        return parameters, lambda weight, bias: summed @ weight[0] + bias * labels.sum(0)

    def pair_features(self, x: torch.Tensor, support_x: torch.Tensor, labels: torch.Tensor) -> Iterator[torch.Tensor]:
        """The scorer's last hidden layer as `(queries, support, width)`, for a few queries at a time."""
        for chunk in split(x, support_x, PAIRS_AT_ONCE):
            yield self.scorer[:-1](self.pairs(chunk, support_x, labels)).unflatten(0, (len(chunk), -1))
