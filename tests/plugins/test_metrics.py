import math
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.attention import Attention
from cl_bench_plugins.learners.backprop import Backprop
from cl_bench_plugins.learners.maml import Maml
from cl_bench_plugins.learners.query_only import QueryOnly
from cl_bench_plugins.metrics.effective_rank import EffectiveRank, effective_rank, hessian
from support import known_answer, run_here, values


def test_the_scores_by_hand(tmp_path):
    # Task t trains on 100 t + (0, 1, 2) in batches of 2, and holds out labels -2 times those.
    stream = {"use": "numbered", "tasks": 3, "size": 3, "batch_size": 2}
    metrics = ["forward", {"use": "backward", "lags": [1, 2]}, {"use": "retention", "lags": [1, 2]}, "online"]
    results = run_here(tmp_path, ["spy"], stream=stream, metrics=metrics)
    found = {(metric, task): value for (_, _, metric, task, _), value in values(results).items()}

    def error(prediction, t):
        return fmean((prediction + 2 * (100 * t + i)) ** 2 for i in range(3))

    assert found["forward", 3] == pytest.approx(error(9, 3))
    assert found["retention", 3] == pytest.approx((error(9, 2) + error(9, 1)) / 2)
    assert found["backward", 3] == pytest.approx((error(402 + 404, 2) + error(202 + 204, 1)) / 2)
    assert found["online", 2] == pytest.approx(((3 - 400) ** 2 + (3 - 402) ** 2 + (5 - 404) ** 2) / 3)
    assert [task for metric, task in found if metric == "backward"] == [3]


def test_accuracy_by_hand():
    scores = torch.tensor([[0.0, 1, -math.inf], [2, 1, 0], [0, 0, 3], [1, 0, 0]])
    assert cl_bench.Problem("classification", (1,), 3).score(scores, torch.tensor([1, 0, 2, 2])) == 0.75


def test_effective_rank_by_hand():
    assert effective_rank(torch.tensor([2.0, 1, 1, 0, -5]).double()) == pytest.approx(2**1.5)
    assert effective_rank(torch.zeros(3)) == 0


def test_effective_rank_gives_the_known_answers():
    given, expected = known_answer("ranks")
    ranks = [effective_rank(torch.tensor(spectrum, dtype=torch.float64)) for spectrum in given["spectra"]]
    assert ranks == pytest.approx(expected["effective_rank"], abs=1e-6)


@pytest.mark.parametrize("case", ["hessian_cross_entropy", "hessian_mse"])
def test_hessians_give_the_known_answers(case):
    given, expected = known_answer(case)
    h = torch.tensor(given["features"], dtype=torch.float64)
    weight, bias = (
        torch.tensor(given[key]).double() if key in given else torch.ones(size)
        for key, size in (("W", (3, 2)), ("b", 3))
    )
    kind, y = ("classification", torch.tensor([0, 1, 2, 0])) if "W" in given else ("regression", torch.zeros(4, 3))
    loss = cl_bench.Problem(kind, (2,), 3).loss
    eigenvalues = torch.linalg.eigvalsh(hessian(lambda w, b: loss(functional.linear(h, w, b), y), (weight, bias)))
    assert eigenvalues.flip(0).tolist() == pytest.approx(expected["eigenvalues"], abs=1e-6)
    assert effective_rank(eigenvalues) == pytest.approx(expected["effective_rank"], abs=1e-6)


@pytest.mark.parametrize("engine", ["torch", "auto"])
@pytest.mark.parametrize("kind", ["classification", "regression"])
@pytest.mark.parametrize("cls", [Backprop, QueryOnly, Attention, Maml])
def test_effective_rank_against_autograds_hessian_of_the_whole_model(cls, kind, engine):
    problem, generator = cl_bench.Problem(kind, (3,), 2), torch.Generator().manual_seed(0)
    x = torch.randn(30, 3, generator=generator)
    y = torch.arange(30) % 2 if kind == "classification" else torch.randn(30, 2, generator=generator)
    support = x[20:], y[20:]
    learner = cls(problem, 0, engine=engine, **({"layers": 2} if cls is Attention else {"hidden": [6, 5]}))
    context = SimpleNamespace(
        t=1,
        problem=problem,
        task=lambda t: cl_bench.Task(*support, x[:20], y[:20]),
        support=lambda t: support,
        final_layer=torch.no_grad()(learner.final_layer),
    )
    measured = EffectiveRank().measure(context)

    if cls is Maml:
        adapted = learner.adapt(support[0][None], support[1][None], second_order=False)
        for parameter, value in zip(learner.net.parameters(), adapted, strict=True):
            parameter.data = value.detach()[0]
    layer = learner.layers[-1].value if cls is Attention else (learner.scorer if cls is QueryOnly else learner.net)[-1]
    flat, shape = torch.cat([layer.weight.flatten(), layer.bias]).detach(), layer.weight.shape
    del layer.weight, layer.bias

    def loss(flat):
        layer.weight, layer.bias = flat[: shape.numel()].view(shape), flat[shape.numel() :]
        if cls in (Backprop, Maml):
            return problem.loss(learner.net(x[:20]), y[:20])
        return problem.loss(learner.attend(x[:20], *learner.flat_support(support)), y[:20])

    shares = torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, flat).double()).clamp(min=0)
    expected = math.exp(-sum(p * math.log(p) for p in (shares / shares.sum()).tolist() if p))
    assert measured == pytest.approx({"rank": expected, "relative": expected / len(flat)}, rel=1e-3)


def test_a_metric_that_cannot_apply_gives_its_reason(tmp_path):
    metrics = ["forward", "effective-rank", {"use": "backward", "lags": [9]}]
    board = run_here(tmp_path, ["knn"], metrics=metrics).leaderboard.set_index("metric")
    assert board.note.to_dict() == {"forward": "", "effective-rank": "no final layer", "backward": "needs 10 tasks"}
    assert board.better.to_dict() == {"forward": "lower", "effective-rank": "higher", "backward": "lower"}
    assert board["mean"].isna().tolist() == [False, True, True]
