"""MagMax and task arithmetic."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import cl_bench
from cl_bench_plugins.learners.mag_max import MagMax
from cl_bench_plugins.learners.task_arithmetic import TaskArithmetic
from filled_vit import (
    ONE_BLOCK,
    PROBLEM,
    STREAM,
    TEST_X,
    VIT,
    batches_of,
    filled_vit,
    finish,
    follow_reference,
    start,
    teach,
)
from support import run_here, stop_at_every_chance, values

METHODS = {"mag-max": MagMax, "task-arithmetic": TaskArithmetic}


def with_batch_norm(problem, seed):
    return nn.Sequential(nn.Flatten(), nn.Linear(problem.inputs, 3), nn.BatchNorm1d(3), nn.Linear(3, problem.outputs))


@pytest.mark.parametrize("name", METHODS)
def test_it_follows_its_reference(name):
    follow_reference(METHODS[name], name)


@pytest.mark.parametrize(
    ("cls", "second_start", "change"),
    [(MagMax, [1, -3, 2], [-1, -1.5, -1]), (TaskArithmetic, [0, 0, 0], [-0.5, -1, 0])],
)
def test_two_vectors_are_merged_and_training_does_not_go_on_from_that(cls, second_start, change):
    learner = cls(PROBLEM, 0, network=with_batch_norm)
    bias = learner.net[2].bias  # It starts at zero.
    start(learner, 1)
    bias.data = torch.tensor([1.0, -3, 2])
    start(learner, 2)
    assert bias.tolist() == second_start
    bias.data = torch.tensor([-2.0, 1, -2])
    with learner.merged():
        assert bias.tolist() == change
    assert bias.tolist() == [-2, 1, -2]


@pytest.mark.parametrize("cls", METHODS.values())
def test_one_task_with_a_coefficient_of_1_gives_its_own_model(cls):
    learner = cls(PROBLEM, 0, network=filled_vit, coefficient=1, lr=0.01)
    teach(learner, 1)
    assert_close(learner.predict(TEST_X)[:, :2], learner.net(TEST_X)[:, :2])


def test_batch_statistics_are_merged_and_a_variance_stays_positive():
    learner = TaskArithmetic(PROBLEM, 0, network=with_batch_norm, coefficient=2)
    norm = learner.net[2]
    norm.running_mean += 1
    norm.running_var.copy_(torch.tensor([0.25, 1, 2]))
    with learner.merged():
        assert (norm.running_mean.tolist(), norm.running_var.tolist()) == ([2, 2, 2], [0, 1, 3])


def test_what_is_measured_is_the_merged_model():
    learner = MagMax(PROBLEM, 0, network=filled_vit, lr=0.01)
    teach(learner, 1, 2)
    predicted = learner.predict(TEST_X)
    *_, features = learner.features(TEST_X).values()
    parameters, function = learner.final_layer(TEST_X, None)
    assert_close(learner.net.head(features)[:, :4], predicted[:, :4])
    assert_close(function(*parameters), predicted)
    assert not torch.allclose(learner.net(TEST_X)[:, :4], predicted[:, :4], atol=1e-3)


def test_the_warm_up_reaches_the_rate_in_a_short_task():
    learner = MagMax(PROBLEM, 0, network="mlp")
    start(learner, 1)
    learner.learn(*batches_of(1)[0])
    assert [group["lr"] for group in learner.optimizer.param_groups] == pytest.approx([1e-5 / 6, 1e-3 / 6])
    finish(learner, 1)
    assert [group["lr"] for group in learner.optimizer.param_groups] == pytest.approx([1e-5, 1e-3])


def test_a_frozen_network_has_nothing_to_merge():
    with pytest.raises(cl_bench.NotApplicable, match="trains nothing there"):
        MagMax(PROBLEM, 0, network=VIT | {"frozen": True, "pretrained": False})


def test_runs_resume_exactly_within_a_task(tmp_path, monkeypatch):
    networks = {"mag-max": "mlp", "task-arithmetic": ONE_BLOCK | {"lora": {}}}
    rows = [{"use": name, "network": network, "lr": 0.01} for name, network in networks.items()]
    suite = {"stream": STREAM, "metrics": ["online", "weight-magnitude"]}
    whole = values(run_here(tmp_path / "whole", rows, **suite))
    stop_at_every_chance(monkeypatch, within_tasks=True)
    assert values(run_here(tmp_path / "stopped", rows, **suite)) == whole
    assert {name for name, *_ in whole} == METHODS.keys()
