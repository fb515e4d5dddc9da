"""Learners that train no network work on the features of the benchmark's pretrained one."""

import pytest
import torch

import cl_bench
from cl_bench.data.feature_store import stored_features
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from support import FIXTURES, records, run_here, stop_at_every_chance, values, write_suite
from tiny import VIT
from tiny_text import text_benchmark

OWN = FIXTURES / "own_inputs.py"
SUITE = {"stream": "colours", "metrics": ["average-accuracy"], "plugins": [OWN]}
SMALL = [{"use": "acil", "features": 20}, {"use": "randumb", "features": 20}, {"use": "knn", "engine": "torch"}]
BUILT_IN = [*SMALL, "nearest-class-mean", "streaming-lda", "fecam", "kernel-ridge", "recursive-least-squares"]


def planned(folder, learner, network=None):
    suite = write_suite(folder, [learner], **SUITE, defaults={"network": network} if network else {})
    return make_plan(suite, Options()).rows[0].row.learner


@pytest.mark.parametrize("learner", ["nearest-class-mean", "linear-probe", "on-features", "may-adapt"])
def test_an_identity_has_the_network_only_where_it_is_used(tmp_path, learner):
    alone, on_features = planned(tmp_path, learner), planned(tmp_path, learner, "trained")
    assert on_features.identity not in (
        alone.identity,
        planned(tmp_path, learner, {"use": "trained", "gain": 2}).identity,
    )
    assert planned(tmp_path, learner, {"use": "trained", "frozen": True, "lora": {"rank": 2}}) == on_features
    assert planned(tmp_path, learner, "untrained") == planned(tmp_path, learner, {"use": "mlp", "hidden": [3]}) == alone
    assert planned(tmp_path, {"use": learner, "network": None}, "trained") == alone
    assert planned(tmp_path, {"use": learner, "network": "untrained"}, "trained").network.use == "untrained"


def test_timm_counts_as_pretrained_only_with_weights(tmp_path):
    (weights := tmp_path / "weights.pt").touch()
    assert not planned(tmp_path, "knn", VIT).network
    assert planned(tmp_path, "knn", VIT | {"weights": str(weights)}).network
    assert planned(tmp_path, "knn", {"use": "timm", "model": "resnet18.a1_in1k", "revision": "a" * 40}).network


def test_each_image_is_encoded_once_for_all_rows_seeds_and_passes(tmp_path, monkeypatch):
    (seen := tmp_path / "seen").touch()
    monkeypatch.setenv("IMAGES_SEEN", str(seen))
    protocol = {"epochs": 2, "augment": ["RandomHorizontalFlip"]}
    learners = [*BUILT_IN, {"use": "linear-probe", "epochs": 5, "lr": 0.5}]
    results = run_here(tmp_path, learners, **SUITE, seeds=[1, 2], protocol=protocol, defaults={"network": "trained"})
    assert seen.stat().st_size == 90
    assert [score for key, score in values(results).items() if key[3] == 3 and score < 0.85] == []
    assert {(r.tasks, r.network.name) for r in records(tmp_path / "out").values()} == {
        (3, "frozen features of trained")
    }


def test_a_learner_is_given_what_the_head_reads_unless_it_adapts(tmp_path):
    adapting = {"use": "may-adapt", "name": "adapting", "adapter": True}
    network = {"use": "trained", "lora": {"rank": 2}}
    run_here(tmp_path, ["on-features", "may-adapt", adapting], **SUITE, defaults={"network": network})
    frozen, unadapted, adapted = (
        cl_bench.load(tmp_path / "out", "b", n, 1) for n in ("on-features", "may-adapt", "adapting")
    )
    assert (unadapted.given, adapted.given) == (None, network)
    torch.testing.assert_close(frozen.last, adapted.last.mean((2, 3)))
    assert torch.equal(frozen.last, unadapted.last)


def test_every_format_says_what_each_row_ran_on(tmp_path):
    learners = ["nearest-class-mean", {"use": "nearest-class-mean", "name": "pixels", "network": None}]
    both = run_here(tmp_path / "both", [*learners, "backprop"], **SUITE, defaults={"network": "trained"})
    untrained = run_here(tmp_path / "untrained", [learners[0], "backprop"], **SUITE, defaults={"network": "untrained"})
    for format in ("md", "latex", "csv", "json", "html"):
        assert all(words in both.table(format) for words in ("frozen features of trained", "raw inputs"))
        assert all(words in untrained.table(format) for words in ("untrained", "raw inputs"))


def test_an_untrained_network_that_a_row_asks_for_is_called_so(tmp_path):
    results = run_here(tmp_path, [{"use": "on-features", "network": {"use": "mlp", "hidden": [7]}}], **SUITE)
    assert "Every row ran on frozen features of the untrained mlp (hidden=[7])." in results.table("latex")


def test_class_means_of_a_text_network_resume_and_load(tmp_path, monkeypatch):
    stream, network = text_benchmark(tmp_path)
    stop_at_every_chance(monkeypatch, within_tasks=True)
    suite = SUITE | {"stream": stream, "defaults": {"network": network | {"lora": {"rank": 2}}}}
    run_here(tmp_path, ["nearest-class-mean"], **suite)
    made = cl_bench.make_stream(stream.pop("use"), 1, **stream)
    net, task = cl_bench.make_network(network, made.problem, 5).eval(), made.task(2)
    with torch.no_grad():
        mean = net.features(task.train_x[task.train_y == 3]).mean(0)
        expected = -(net.features(task.test_x) - mean).square().sum(1)
    predicted = cl_bench.load(tmp_path / "out", "b", "nearest-class-mean", 1).predict(task.test_x)
    torch.testing.assert_close(predicted[:, 3], expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(cl_bench.InputError, match="needs vectors"):
        run_here(
            tmp_path,
            [{"use": "nearest-class-mean", "network": None}],
            **suite | {"stream": stream | {"use": "class-split"}},
        )
    with pytest.raises(cl_bench.InputError, match="only a run gives it a network's features"):
        cl_bench.make_learner("nearest-class-mean", made.problem, 1, network=network)


def test_a_damaged_store_is_named_with_the_remedy(own_features):
    x = torch.arange(6.0).view(3, 2)[[2, 0, 2, 1]]
    assert torch.equal(stored_features(x, "doubled", lambda x: 2 * x), 2 * x)
    (own_features / "doubled/features.sqlite").write_bytes(b"damaged" * 100)
    with pytest.raises(cl_bench.InputError, match="Delete that folder"):
        stored_features(x, "doubled", lambda x: 2 * x)
