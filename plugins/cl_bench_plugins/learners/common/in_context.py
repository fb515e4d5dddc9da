"""Algorithm 1 of Bekal, Pujari and Kelly (2025), "Continual Learning with Query-Only Attention".

Query-only attention and full attention are trained alike. They differ only in `attend`.
"""

from abc import abstractmethod

import numpy as np
import torch

import cl_bench
from cl_bench_plugins.learners.common.buffer import label_vectors
from cl_bench_plugins.learners.common.chunks import join
from cl_bench_plugins.learners.common.support import SupportFrom, support_store

Support = tuple[torch.Tensor, torch.Tensor]
ENCODED_AT_ONCE = 256


class InContextLearner(cl_bench.Learner):
    """A learner that predicts from a support set of stored examples, and trains that prediction."""

    optimizer: torch.optim.Adam
    trained_encoder: torch.nn.Module | None = None  # Of queries and support alike.

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        support: int,
        buffer: int | None,
        queries: int,
        query_in_support: bool,
        replay_query: bool,
        wait_for_full_buffer: bool = False,
        support_from: SupportFrom = "latest",
    ) -> None:
        needed = support + queries if replay_query else support
        capacity = needed if buffer is None else buffer
        if capacity < needed:
            raise cl_bench.InputError(
                f"buffer ({capacity}) must be at least support{' + queries' * replay_query} ({needed})"
            )
        if replay_query and query_in_support:
            raise cl_bench.InputError("replay_query and query_in_support cannot both be true")
        self.problem, self.support_size, self.queries = problem, support, queries
        self.query_in_support, self.replay_query = query_in_support, replay_query
        self.wait_for_full_buffer = wait_for_full_buffer
        self.buffer = support_store(problem, seed, capacity, support_from)
        self.rng = np.random.default_rng(seed)

    @abstractmethod
    def attend(self, x: torch.Tensor, support_x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """The prediction for flat queries `x`, from flat support inputs and their label vectors."""

    @abstractmethod
    def infer(self, x: torch.Tensor, support_x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """As `attend`, for any number of queries and without gradients."""

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        if self.replay_query:
            self.buffer.add(x, y)
            if not self.is_waiting():
                self.update(*self.replayed())
            return
        # Line 5 inserts the query before the update, which would show the model its answer. So it waits.
        inserted = len(x) if self.query_in_support else max(0, len(x) - self.queries)
        self.buffer.add(x[:inserted], y[:inserted])
        if not self.is_waiting():
            self.update(x[-self.queries :], y[-self.queries :], *self.random_run(self.support_size))
        self.buffer.add(x[inserted:], y[inserted:])

    def is_waiting(self) -> bool:
        return self.wait_for_full_buffer and len(self.buffer) < self.buffer.capacity

    def replayed(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
        """The queries and then the support, from one random run that ends with the queries."""
        x, y = self.random_run(self.support_size + self.queries)
        return x[-self.queries :], y[-self.queries :], x[: -self.queries], y[: -self.queries]

    def random_run(self, length: int) -> Support:
        """Line 6: consecutive buffer entries, which are all of them unless the buffer is larger than the support."""
        return self.buffer.random_run(length, self.rng)

    def update(self, x: torch.Tensor, y: torch.Tensor, support_x: torch.Tensor, support_y: torch.Tensor) -> None:
        """Lines 7 to 10."""
        if len(support_x):
            if self.trained_encoder is not None:  # In one batch, so that a batch norm treats both alike.
                both = torch.cat([x.flatten(1), support_x]).view(-1, *self.problem.input_shape)
                x, support_x = self.trained_encoder(both).split([len(x), len(support_x)])
            prediction = self.attend(x.flatten(1), support_x, label_vectors(self.problem, support_y))
            self.problem.loss(prediction, y).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.predict_with_support(x, *self.buffer.latest(self.support_size))

    def predict_with_support(self, x: torch.Tensor, support_x: torch.Tensor, support_y: torch.Tensor) -> torch.Tensor:
        if not len(support_x) or not len(x):
            return x.new_zeros(len(x), self.problem.outputs, dtype=torch.float32)
        return self.infer(self.flat_inputs(x), self.flat_inputs(support_x), label_vectors(self.problem, support_y))

    def flat_inputs(self, x: torch.Tensor) -> torch.Tensor:
        """As `attend` takes them."""
        if self.trained_encoder is None:
            return x.flatten(1)
        return join(map(self.trained_encoder, x.reshape(-1, *self.problem.input_shape).split(ENCODED_AT_ONCE)), len(x))

    def flat_support(self, support: Support | None) -> Support:
        """Flat inputs and label vectors of the lent support set, or else of the learner's own."""
        support_x, support_y = support or self.buffer.latest(self.support_size)
        if not len(support_x):
            raise cl_bench.NotApplicable("empty support set")
        return self.flat_inputs(support_x), label_vectors(self.problem, support_y)
