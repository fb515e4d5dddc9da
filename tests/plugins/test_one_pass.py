"""MIR and SCR."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import cl_bench
from cl_bench.state.capture import capture
from cl_bench_plugins.learners.mir import Mir
from cl_bench_plugins.learners.scr import Scr, contrastive_loss
from support import SMALL_SCR, run_here, stop_at_every_chance, values

PROBLEM = cl_bench.Problem("classification", (3, 4, 4), 3)
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)
NORMALISED = cl_bench.Problem("classification", (3, 4, 4), 3, normalization=(MEAN, STD))
FLIP = [{"use": "RandomHorizontalFlip", "p": 1}]


def filled(net, seed=0):
    rng = np.random.default_rng(seed)
    for parameter in net.parameters():
        parameter.data.copy_(torch.from_numpy(rng.uniform(-0.5, 0.5, parameter.shape)))
    return net


def small(problem, seed):
    body = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 6), nn.Tanh()
    return filled(nn.Sequential(*body, nn.Linear(6, 3)))


def batches(count):
    rng = np.random.default_rng(1)
    pairs = [(rng.random((4, 3, 4, 4), np.float32), rng.integers(3, size=4)) for _ in range(count)]
    return [tuple(map(torch.from_numpy, pair)) for pair in pairs]


def taught(learner, count):
    for x, y in batches(count):
        learner.learn(x, y)
    return learner


@pytest.mark.parametrize(
    ("earlier_tasks", "expected"),
    [
        (False, [-0.214966, 0.460814, 0.201032, 0.278085, -0.483355, 0.270122, 0.012759]),
        (True, [-0.23826, 0.509035, 0.176104, 0.240236, -0.454018, 0.270002, 0.012759]),
    ],
)
def test_mir_takes_its_authors_steps(earlier_tasks, expected):
    """From `retrieve_replay_update` in mir.py of optimass/Maximally_Interfered_Retrieval, at 35eda78."""
    learner = Mir(PROBLEM, 0, network=small, replay=2, earlier_tasks=earlier_tasks)
    for number, (x, y) in enumerate(batches(6)):
        if number in (2, 4):
            learner.on_boundary()
        learner.learn(x, y)
    assert [*learner.net[-1].bias.tolist(), *learner.net[1].weight.tolist()] == pytest.approx(expected, abs=2e-6)


def test_with_as_many_candidates_as_it_replays_mir_takes_them_all():
    learner, net = taught(Mir(PROBLEM, 0, network=small, replay=8, candidates=8), 3), small(PROBLEM, 0)
    optimizer, given = torch.optim.SGD(net.parameters(), 0.1), batches(3)
    for number, batch in enumerate(given):
        optimizer.zero_grad()
        for x, y in [batch, map(torch.cat, zip(*given[:number], strict=True))][: number + 1]:
            PROBLEM.loss(net(x), y).backward()
        optimizer.step()
    torch.testing.assert_close(learner.net.state_dict(), net.state_dict())


def test_the_trial_step_leaves_the_learner_alone_and_scores_without_dropout():
    learner = taught(Mir(PROBLEM, 0, network=lambda *given: nn.Sequential(nn.Dropout(), small(*given))), 1)
    before, (x, y) = capture(learner), batches(1)[0]
    first, second = (learner.interference(x, y, torch.ones_like(learner.theta), 0.1) for _ in range(2))
    assert (capture(learner) == before, torch.equal(first, second), bool(first.all())) == (True, True, True)


def scr(**settings):
    learner = Scr(PROBLEM, 0, network=small, replay=16, projection=5, view=FLIP, **settings)
    filled(learner.projection, 2)
    return learner


@pytest.mark.parametrize(
    ("review", "expected"),
    [
        (False, [0.253315, 0.092415, 0.110453, 0.204422, -0.467653, 0.218444, 0.012759]),
        (True, [0.253337, 0.092504, 0.110422, 0.204508, -0.467552, 0.218266, 0.012759]),
    ],
)
def test_scr_takes_its_authors_steps(review, expected):
    """From `train_learner` in agents/scr.py of RaptorMai/online-continual-learning, at 6175ca0, with a flip as view."""
    learner = taught(scr(review=review), 4)
    learner.on_task_end()
    found = [*learner.projection[2].bias.tolist()[:3], *learner.net[1].weight.tolist()]
    assert found == pytest.approx(expected, abs=2e-6)


def test_scr_predicts_as_its_authors_do_from_the_means_of_its_latest_step():
    """`evaluate`, in agents/base.py of the same, finds all of these right."""
    learner, x = scr(), torch.cat([x for x, _ in batches(9)[4:]])
    for batch in batches(4):
        learner.net.train()
        learner.learn(*batch)
        learner.net.eval()
        scores = learner.predict(x)
    assert scores.argmax(1).tolist() == [0, 1, 1, 0, 0, 0, 1, 0, 1, 1, 2, 2, 0, 0, 1, 2, 1, 2, 1, 0]


def test_if_all_views_are_one_vector_the_loss_is_the_log_of_how_many_others_there_are():
    loss = contrastive_loss(torch.ones(6, 4), torch.tensor([0, 0, 1, 0, 0, 1]), temperature=0.1)
    assert float(loss) == pytest.approx(math.log(5))


def test_scr_trains_nothing_while_its_store_is_empty_and_rules_out_what_it_lacks():
    learner, (x, _) = scr(), batches(1)[0]
    learner.learn(x, torch.tensor([2, 0, 2, 0]))
    torch.testing.assert_close(learner.net.state_dict(), small(PROBLEM, 0).state_dict())
    assert learner.predict(x).isneginf().tolist() == [[False, True, False]] * 4


def test_head_lr_is_the_rate_of_the_projection():
    learner, untrained = taught(scr(head_lr=0), 3), scr()
    assert torch.equal(learner.projection[0].weight, untrained.projection[0].weight)
    assert not torch.equal(learner.net[0].weight, untrained.net[0].weight)


def test_each_image_has_its_own_second_view_which_normalising_does_not_change():
    x, (mean, std) = batches(1)[0][0][:1].repeat(8, 1, 1, 1), torch.tensor([MEAN, STD])[..., None, None]
    plain, normalised = (Scr(problem, 0, network=small).second_view for problem in (PROBLEM, NORMALISED))
    torch.testing.assert_close(normalised((x - mean) / std, 1) * std + mean, plain(x, 1))
    assert len(torch.cat([plain(x, 1), plain(x, 2)]).unique(dim=0)) == 16


@pytest.mark.parametrize(
    ("cls", "problem", "settings", "error", "words"),
    [
        (Mir, PROBLEM, {"candidates": 5}, cl_bench.InputError, "5 candidates are too few"),
        (Scr, PROBLEM, {"loss_over": "seen"}, cl_bench.InputError, "cannot take loss_over"),
        (Scr, PROBLEM, {"view": [{"use": "Resize", "size": 9}]}, cl_bench.InputError, "view is .* of shape"),
        (Scr, cl_bench.Problem("classification", (5,), 3), {}, cl_bench.NotApplicable, "needs grey or colour images"),
        (Scr, cl_bench.Problem("regression", (3, 4, 4), 1), {}, cl_bench.NotApplicable, "needs classes"),
    ],
)
def test_what_cannot_work_is_refused(cls, problem, settings, error, words):
    with pytest.raises(error, match=words):
        cls(problem, 0, **settings)


SETTINGS = {"hidden": [6], "buffer": 12, "replay": 3}
ROWS = [
    {"use": "mir", **SETTINGS},
    {"use": "mir", "name": "earlier", "earlier_tasks": True, **SETTINGS},
    {"use": "scr", "review": True, **SETTINGS},
]
DIGITS = {"use": "class-split", "size": 7, "train_size": 20, "test_size": 20, "tasks": 2, "normalize": True}


@pytest.mark.parametrize(
    ("rows", "suite"),
    [
        (ROWS, {"stream": DIGITS, "protocol": {"augment": ["RandomHorizontalFlip"], "precision": "bfloat16"}}),
        (ROWS[:1], {"stream": SMALL_SCR | {"tasks": 1}}),
    ],
)
def test_they_resume_within_a_task(rows, suite, tmp_path, monkeypatch):
    whole = run_here(tmp_path / "whole", rows, **suite)
    stop_at_every_chance(monkeypatch, within_tasks=True)
    cut = run_here(tmp_path / "cut", rows, **suite)
    assert values(cut) == values(whole)
    assert cut.leaderboard["rank"].count() == len(rows)
