"""The stream si-blurry, and accuracy all along a stream."""

from statistics import fmean

import numpy as np
import pytest
import torch
from PIL import Image

import cl_bench
from cl_bench_plugins.streams.si_blurry import SiBlurry, blurry_split
from support import SMALL_SCR, run_here, stop_at_every_chance, values, write_suite

LABELS = np.arange(400) % 20
SMALL = {"size": 7, "train_size": 100, "test_size": 60, "batch_size": 8}
BLURRY = {"use": "si-blurry", **SMALL}
REPLAY = {"use": "replay", "hidden": [6]}


@pytest.mark.parametrize(
    ("n", "m", "sizes", "starts"),
    [
        (50, 10, [60, 80, 62, 40, 158], [[336, 114], [65, 42], [219, 78], [75, 195], [372, 24]]),
        (25, 50, [60, 40, 25, 80, 195], [[18, 321], [105, 184], [87, 123], [140, 82], [179, 339]]),
    ],
)
def test_it_deals_as_its_authors_sampler_does(n, m, sizes, starts):
    """From `OnlineSampler` in utils/online_sampler.py of moonjunyyy/Si-Blurry, at c4024ce, with random sizes."""
    tasks = blurry_split(LABELS, 20, 5, n, m, seed=1)
    assert ([len(rows) for rows in tasks], [rows[:2].tolist() for rows in tasks]) == (sizes, starts)


@pytest.mark.parametrize(("n", "m", "in_one_task"), [(50, 100, 10), (100, 100, 20), (50, 0, 20), (0, 10, 0)])
@pytest.mark.parametrize("count", [1, 5, 7, 30])
def test_each_example_comes_once_and_only_blurry_classes_are_spread(n, m, in_one_task, count):
    for seed in range(5):
        tasks = blurry_split(LABELS, 20, count, n, m, seed)
        assert (len(tasks), sorted(np.concatenate(tasks))) == (count, list(range(400)))
        assert sum(sum(label in LABELS[rows] for rows in tasks) == 1 for label in range(20)) >= in_one_task


def test_a_class_is_held_out_where_it_first_comes():
    stream, seen = SiBlurry(1, **SMALL), set()
    tasks = [stream.task(t) for t in range(1, 6)]
    for task in tasks:
        assert set(task.test_y.tolist()) == set(task.train_y.tolist()) - seen
        seen |= set(task.train_y.tolist())
    assert (sum(len(task.train_y) for task in tasks), sum(len(task.test_y) for task in tasks)) == (100, 60)


def test_a_folder_with_fewer_classes_than_tasks_runs(tmp_path):
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(45, 4, 4), dtype=np.uint8)):
        (place := tmp_path / "images" / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(place / f"{number}.png")
    stream = {"use": "si-blurry", "dataset": "folder", "path": "images", "task_count": 8, "batch_size": 4}
    metrics = [{"use": "anytime-accuracy", "every": 4}, "pooled-accuracy"]
    results = run_here(tmp_path, [REPLAY], stream=stream, metrics=metrics, protocol={"classes": "seen"}, seeds=(1, 2))
    assert (results.leaderboard.tasks.tolist(), results.leaderboard["mean"].count()) == ([8, 8], 2)


class Counts(cl_bench.Learner):
    """Its error is the number of examples that it has learned."""

    def __init__(self, problem, seed):
        self.count = 0

    def learn(self, x, y):
        self.count += len(y)

    def predict(self, x):
        return torch.full((len(x), 1), self.count**0.5)


class Listed(cl_bench.Stream):
    """An example's input is its label."""

    def __init__(self, seed, labels=((0,),), regression=False):
        self.labels, self.length, self.batch_size = labels, len(labels), 2
        self.problem = cl_bench.Problem(*(("regression", (1,), 1) if regression else ("classification", (1,), 4)))

    def task(self, t):
        train = torch.tensor(self.labels[t - 1], dtype=torch.int64)
        test = torch.tensor([0, 1, 1, 2, 3] if t == 1 else [], dtype=torch.int64)
        y = [part[:, None] * 0.0 if self.problem.kind == "regression" else part for part in (train, test)]
        return cl_bench.Task(train[:, None].float(), y[0], test[:, None].float(), y[1])


class PrefersHigher(Counts):
    def predict(self, x):
        return torch.arange(4.0).expand(len(x), 4)


class Listens(cl_bench.GradientLearner):
    def on_task_end(self):
        raise AssertionError("it was told")


@cl_bench.hookimpl
def clbench_streams():
    return {"listed": Listed}


@cl_bench.hookimpl
def clbench_learners():
    return {"counts": Counts, "prefers-higher": PrefersHigher, "listens": Listens}


def curve_and_score(folder, learner, stream, every, **suite):
    suite |= {"stream": {"use": "listed", **stream}, "metrics": [{"use": "anytime-accuracy", "every": every}]}
    results = run_here(folder, [learner], plugins=[__file__], **suite)
    return {key[3:]: value for key, value in values(results).items()}, results.leaderboard["mean"].item()


@pytest.mark.parametrize(
    ("suite", "expected"),
    [
        ({}, {(1, 2): 4, (4, 1): 8, (4, 3): 12}),
        ({"score": "last", "evaluate": {"every": 4}}, {(1, 2): 4, (4, 1): 8, (4, 3): 12}),
        (
            {"protocol": {"epochs": 2}},
            {(1, 2): 4, (1, 5): 9, (3, 2): 12, (4, 2): 16, (4, 5): 21, (4, 7): 25, (5, 2): 28},
        ),
    ],
)
def test_examples_are_counted_across_tasks_and_the_score_is_the_mean_of_all(suite, expected, tmp_path):
    stream = {"labels": [[0] * 5, [], [0], [0] * 7, [0]], "regression": True}
    curve, score = curve_and_score(tmp_path, "counts", stream, 4, **suite)
    assert (curve, score) == (pytest.approx(expected), pytest.approx(fmean(expected.values())))


def test_only_the_classes_met_so_far_are_tested_and_compete(tmp_path):
    curve, _ = curve_and_score(tmp_path, "prefers-higher", {"labels": [[0, 0, 1, 0], [1, 1, 2, 2]]}, 2)
    assert curve == pytest.approx({(1, 1): 1, (1, 2): 2 / 3, (2, 1): 2 / 3, (2, 2): 1 / 4})


@pytest.mark.parametrize("stream", [BLURRY, SMALL_SCR | {"tasks": 2}])
def test_it_resumes_within_a_task(stream, tmp_path, monkeypatch):
    suite = {"stream": stream, "metrics": [{"use": "anytime-accuracy", "every": 12}]}
    whole = values(run_here(tmp_path / "whole", [REPLAY], **suite))
    stop_at_every_chance(monkeypatch, within_tasks=True)
    assert values(run_here(tmp_path / "cut", [REPLAY], **suite)) == whole
    assert len(whole) == (8 if stream is BLURRY else 3)


def test_a_learner_that_would_listen_for_boundaries_is_told_of_none(tmp_path):
    results = run_here(tmp_path, ["listens"], stream=BLURRY, metrics=["pooled-accuracy"], plugins=[__file__])
    assert results.leaderboard["rank"].tolist() == [1]


@pytest.mark.parametrize(
    ("row", "protocol"),
    [(REPLAY | {"boundaries": True}, {}), (REPLAY, {"task_labels": True}), ({"use": "mir", "earlier_tasks": True}, {})],
)
def test_what_needs_boundaries_is_refused(row, protocol, tmp_path):
    suite = write_suite(tmp_path, [row], stream=BLURRY, metrics=["anytime-accuracy"], protocol=protocol)
    with pytest.raises(cl_bench.InputError, match="has no boundaries"):
        cl_bench.run(suite, out=tmp_path / "out")
