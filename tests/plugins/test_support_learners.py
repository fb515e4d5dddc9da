"""Query-only attention, full attention and nearest neighbours."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cl_bench
from cl_bench_plugins.learners.attention import Attention
from cl_bench_plugins.learners.common.buffer import Buffer
from cl_bench_plugins.learners.knn import NearestNeighbours
from cl_bench_plugins.learners.query_only import QueryOnly

LINE = cl_bench.Problem("regression", (1,), 1)


def column(*numbers):
    return torch.tensor(numbers, dtype=torch.float32)[:, None]


def updates(cls, batches, **settings):
    """The queries and the support of each update, where example i is the number i."""
    learner, seen = cls(LINE, 0, engine="torch", **settings), []
    attend = learner.attend
    learner.attend = lambda x, xs, ys: seen.append((x[:, 0].tolist(), xs[:, 0].tolist())) or attend(x, xs, ys)
    for batch in batches:
        learner.learn(column(*batch), column(*batch))
    return seen


@given(st.integers(1, 6), st.lists(st.integers(0, 9), max_size=8))
def test_the_buffer_keeps_the_latest_in_order(capacity, sizes):
    buffer, everything = Buffer(LINE, capacity), torch.arange(float(sum(sizes)))[:, None]
    for batch in everything.split(sizes) if sizes else ():
        buffer.add(batch, -batch)
    x, y = buffer.latest(99)
    assert x.tolist() == (-y).tolist() == everything[-capacity:].tolist()


@pytest.mark.parametrize("cls", [QueryOnly, Attention])
def test_the_query_is_not_in_its_own_support_set(cls):
    assert updates(cls, [(1, 2, 3), (4, 5, 6)], support=4) == [([3], [1, 2]), ([6], [2, 3, 4, 5])]
    assert updates(cls, [(1,), (2,), (3,)], support=4) == [([2], [1]), ([3], [1, 2])]
    assert updates(cls, [(1, 2, 3), (4, 5, 6)], support=4, queries=2) == [([2, 3], [1]), ([5, 6], [1, 2, 3, 4])]


def test_the_literal_order_of_algorithm_1_is_an_option():
    assert updates(QueryOnly, [(1, 2, 3)], support=2, query_in_support=True) == [([3], [2, 3])]


def test_a_replayed_query_ends_a_random_run_of_the_buffer():
    seen = updates(QueryOnly, [range(10), *[()] * 60], support=2, buffer=6, replay_query=True)
    assert {(*support, *query) for query, support in seen} == {(4, 5, 6), (5, 6, 7), (6, 7, 8), (7, 8, 9)}


@pytest.mark.parametrize("cls", [QueryOnly, Attention, NearestNeighbours])
def test_an_empty_buffer_predicts_zero(cls):
    learner = cls(cl_bench.Problem("classification", (2,), 3), 0)
    assert learner.predict(torch.ones(2, 2)).tolist() == [[0, 0, 0]] * 2


def test_the_scorers_have_the_sizes_in_the_papers_tables():
    def sizes(problem):
        layers = [m for m in QueryOnly(problem, 0).scorer if isinstance(m, torch.nn.Linear)]
        return [layers[0].in_features, *(layer.out_features for layer in layers)]

    assert sizes(cl_bench.Problem("classification", (1, 7, 7), 10)) == [108, *[100] * 9, 1]
    assert sizes(cl_bench.Problem("regression", (20,), 1)) == [40, 20, 1]


@pytest.mark.parametrize("engine", ["torch", "auto"])
def test_equation_6_by_hand(engine):
    learner = QueryOnly(cl_bench.Problem("classification", (1,), 2), 0, hidden=[1], engine=engine)
    # The score is 3 * relu(x + 2 x_j + 10 [y_j is class 0]) - 1.
    for parameter, value in zip(learner.scorer.parameters(), ([[1, 2, 10, 0]], [0], [[3]], [-1]), strict=True):
        parameter.data.copy_(torch.tensor(value))
    with torch.no_grad():
        logits = learner.predict_with_support(column(1), column(1, 2, -3), torch.tensor([0, 1, 1]))
    assert logits.tolist() == [[38, 14 - 1]]


@pytest.mark.parametrize("softmax", [False, True])
@pytest.mark.parametrize("label_input", [False, True])
def test_query_only_predicts_as_it_trains_without_building_pairs(label_input, softmax, monkeypatch):
    problem, generator = cl_bench.Problem("classification", (3,), 2), torch.Generator().manual_seed(0)
    learner = QueryOnly(
        problem, 0, hidden=[5, 4], label_input=label_input, softmax=softmax, init="torch", engine="torch"
    )
    x, support_x = torch.randn(2, 90, 3, generator=generator)  # Two chunks.
    y = torch.arange(90) % 2
    expected = learner.attend(x, support_x, torch.eye(2)[y])
    monkeypatch.delattr(QueryOnly, "pairs")
    torch.testing.assert_close(learner.predict_with_support(x, support_x, y), expected)


def test_a_subclass_of_query_only_predicts_with_its_own_pairs(monkeypatch):
    class Blind(QueryOnly):
        def pairs(self, x, support_x, labels):
            return super().pairs(0 * x, support_x, labels)

    monkeypatch.setattr("cl_bench_plugins.learners.query_only.PAIRS_AT_ONCE", 1)
    support = column(1, 2, -3), column(5, 6, 7)
    usual, blind = (
        cls(LINE, 0, engine="torch").predict_with_support(column(0, 4), *support) for cls in (QueryOnly, Blind)
    )
    torch.testing.assert_close(blind, usual[[0, 0]])
    assert usual[0] != usual[1]


@pytest.mark.parametrize("kind", ["classification", "regression"])
@pytest.mark.parametrize(
    ("weights", "log_weight"),
    [("exponential", lambda d: -0.7 * d), ("inverse-distance", lambda d: -d.log()), ("uniform", lambda d: 0 * d)],
)
def test_query_only_with_a_fixed_distance_is_weighted_nearest_neighbours(kind, weights, log_weight):
    problem, generator = cl_bench.Problem(kind, (3,), 2), torch.Generator().manual_seed(0)
    query_only = QueryOnly(problem, 0, support=8, softmax=True, engine="torch")
    query_only.scorer = lambda pairs: log_weight((pairs[:, :3] - pairs[:, 3:6]).norm(dim=1))
    neighbours = NearestNeighbours(problem, 0, support=8, k=8, weights=weights, alpha=0.7)
    x, queries = torch.randn(2, 12, 3, generator=generator)
    y = torch.arange(12) % 2 if kind == "classification" else torch.randn(12, 2, generator=generator)
    query_only.buffer.add(x, y), neighbours.learn(x, y)
    torch.testing.assert_close(query_only.predict(queries), neighbours.predict(queries))


@pytest.mark.parametrize("engine", ["torch", "auto"])
@pytest.mark.parametrize(
    ("weights", "query", "expected"),
    [
        ("uniform", 1, (10 + 20) / 2),
        ("inverse-distance", 1, (10 / 1 + 20 / 3) / (1 + 1 / 3)),
        ("exponential", 1, (10 * math.exp(-1) + 20 * math.exp(-3)) / (math.exp(-1) + math.exp(-3))),
        ("inverse-distance", 4, 20),  # An exact match takes all the weight.
        ("exponential", -1000, (10 + 20 * math.exp(-4)) / (1 + math.exp(-4))),  # Both weights would underflow.
        ("uniform", 4.5, (20 + 90) / 2),  # 0 and 9 are equally near, and the newer is taken.
    ],
)
def test_nearest_neighbours_by_hand(weights, query, expected, engine):
    learner = NearestNeighbours(LINE, 0, support=3, k=2, weights=weights, engine=engine)
    learner.learn(column(1, 0, 4, 9), column(777, 10, 20, 90))
    assert learner.predict(column(query)).item() == pytest.approx(expected)


@pytest.mark.parametrize("engine", ["torch", "auto"])
def test_attention_against_its_equations_in_numpy(engine):
    learner = Attention(cl_bench.Problem("classification", (3,), 2), 0, layers=3, engine=engine)
    rng = np.random.default_rng(0)
    for parameter in learner.net.parameters():
        parameter.data.copy_(torch.from_numpy(rng.normal(0, 0.4, parameter.shape)))
    x, queries, y = rng.normal(size=(4, 3)), rng.normal(size=(2, 3)), np.array([0, 1, 1, 0])
    expected = []
    for query in queries:
        z = np.vstack([np.hstack([x, np.eye(2)[y]]), [*query, 0, 0]])
        for layer in learner.layers:
            q, k, v = (z @ p.weight.data.numpy().T + p.bias.data.numpy() for p in (layer.query, layer.key, layer.value))
            weights = np.exp(q @ k.T / math.sqrt(5))
            z = z + weights / weights.sum(1, keepdims=True) @ v
        expected.append(z[-1, 3:])
    with torch.no_grad():
        actual = learner.predict_with_support(torch.tensor(queries).float(), torch.tensor(x).float(), torch.tensor(y))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
