"""APER, EASE, SLCA and RanPAC's adapters: against reference code's numbers, and by what follows from their rules."""

import json
import zlib
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.optim.optimizer import register_optimizer_step_pre_hook

import cl_bench
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from cl_bench_plugins.learners.aper import Aper
from cl_bench_plugins.learners.slca import Slca, normalized
from support import FIXTURES, records, run_here, stop_at_every_chance, values, write_suite
from tiny import VIT
from tiny_text import text_benchmark

PROBLEM = cl_bench.Problem("classification", (3, 8, 8), 6)
FEATURES = cl_bench.Problem("classification", (32,), 6)
SMALL = {
    "aper": {"bottleneck": 8, "lr": 0.5},
    "ease": {"bottleneck": 8, "lr": 0.5},
    "ranpac": {"adapter": {"bottleneck": 8, "lr": 0.5}, "features": 10, "min_scored": 0},
    "slca": {"align_epochs": 2},
}
STREAM = {"use": "class-split", "size": 7, "train_size": 24, "test_size": 12, "classes_per_task": 5, "batch_size": 12}


def drawn(name, *shape):
    return torch.from_numpy(np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape)).float()


def examples(name, classes, count=20):
    y = torch.tensor(classes)[torch.arange(count) % len(classes)]
    return drawn(name, count, 3, 8, 8) + drawn("centres", 6, 3, 8, 8)[y], y


TASKS, QUERIES = [examples(f"x{t}", [2 * t, 2 * t + 1]) for t in range(3)], drawn("queries", 2, 3, 8, 8)


def made(name, **settings):
    """On a ViT whose weights come from no library's initialiser."""
    if name == "ranpac":
        settings = {"adapter": SMALL[name]["adapter"] | settings}
    learner = cl_bench.make_learner(name, PROBLEM, 1, **{"network": VIT} | SMALL[name] | settings)
    for key, weight in net_of(learner).body.named_parameters(prefix="body"):
        weight.data = 0.2 * drawn(key, *weight.shape) + ("norm" in key and key.endswith("weight"))
    return learner


def net_of(learner):
    return getattr(learner, "tuner", learner).net


def teach(learner, tasks, epochs=1, at_start=lambda t: None):
    """As the harness does. Yields the scores of the queries after each task."""
    seen = []
    for t, (x, y) in enumerate(tasks):
        classes, batches = y.unique().tolist(), list(zip(x.split(10), y.split(10), strict=True))
        seen = list(dict.fromkeys(seen + classes))
        if t and hasattr(learner, "on_boundary"):
            learner.on_boundary()
        learner.on_task_start(cl_bench.TrainingTask(t + 1, None, classes, seen, len(y), epochs, 10, 2 * epochs))
        at_start(t)
        for epoch in range(epochs):
            learner.on_epoch(epoch + 1)
            for batch in batches:
                learner.learn(*batch)
        learner.review_task(batches)
        getattr(learner, "on_task_end", bool)()
        while getattr(learner, "train_more", bool)():
            pass
        with torch.no_grad(), cl_bench.own_randomness(0):
            net_of(learner).eval()
            scores = learner.predict(QUERIES)
            net_of(learner).train()
        yield scores


def last_scores(learner, tasks=TASKS):
    return [*teach(learner, tasks)][-1]


@pytest.mark.parametrize("name", SMALL)
def test_every_step_and_every_tasks_scores_are_the_references(name, monkeypatch):
    """The fixture names each source. Its own learner made these numbers, from these weights, batches and draws."""
    expected = json.loads((FIXTURES / "adapters.json").read_text())[name]
    falls = {"schedule": {"use": "step", "milestones": [2], "unit": "epoch"}}
    learner = made(name, **falls if name == "slca" else {"dropout": 0.0})
    net, losses, gradients, cross_entropy = net_of(learner), [], [], functional.cross_entropy
    if name == "slca":
        net.head.weight.data = 0.2 * drawn("head.weight", 6, 32)
    if name == "ranpac":  # The reference fits its ridge on the first examples.
        learner.projection, learner.rng = drawn("projection", 32, 10), mock.Mock(permutation=np.arange)

    def fill_new_weights(t):
        if name != "slca" and len(net.adapters) > t:
            net.head.weight.data = 0.2 * drawn(f"head{t}", 6, 32)
            for block, adapter in enumerate(net.adapters[t]):
                adapter.down.weight.data = 0.2 * drawn(f"adapters.{t}.{block}.down.weight", 8, 32)

    def note_loss(*arguments):
        losses.append((loss := cross_entropy(*arguments)).item())
        return loss

    def note_gradient(optimizer, *_):
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        gradients.append(torch.cat([weight.grad.flatten() for weight in weights]).norm().item())

    monkeypatch.setattr(functional, "cross_entropy", note_loss)
    with register_optimizer_step_pre_hook(note_gradient):
        found = list(teach(learner, TASKS, 3, fill_new_weights))
    np.testing.assert_allclose(losses, expected["losses"], atol=1e-4)
    np.testing.assert_allclose(gradients, expected["gradients"], rtol=1e-3)
    for t, scores in enumerate(found, start=1):
        np.testing.assert_allclose(scores[:, : 2 * t], expected["scores"][t - 1], atol=1e-4)
        assert scores[:, 2 * t :].isneginf().all()


@pytest.mark.parametrize("name", ["aper", "ease", "ranpac"])
def test_new_adapters_add_nothing_and_frozen_weights_never_change(name):
    learner = made(name)
    net, frozen = net_of(learner), {}

    def note_frozen(t):
        frozen.update({key: w.clone() for key, w in net.named_parameters() if not (w.requires_grad or key in frozen)})
        if len(net.adapters) > t:
            plain = cl_bench.vit_features(net, QUERIES)
            assert torch.equal(cl_bench.vit_features(net, QUERIES, adapters=net.adapters[t]), plain)

    list(teach(learner, TASKS, 1, note_frozen))
    assert len(net.adapters) == (3 if name == "ease" else 1) and net.adapters[-1][0].up.weight.any()
    assert {"body.cls_token", "adapters.0.0.up.weight"} <= frozen.keys()
    assert all(torch.equal(net.get_parameter(key), weight) for key, weight in frozen.items())
    assert not list(net.head.parameters())


def test_untrained_aper_is_the_cosine_to_class_means():
    aper, means = made("aper", lr=0.0), cl_bench.make_learner("nearest-class-mean", FEATURES, 1, distance="cosine")
    for x, y in TASKS:
        means.learn(cl_bench.vit_features(aper.net, x), y)
    torch.testing.assert_close(last_scores(aper), means.predict(cl_bench.vit_features(aper.net, QUERIES)))


def test_ranpac_with_untrained_adapters_is_ranpac_on_the_features():
    adapted, plain = made("ranpac", lr=0.0), cl_bench.make_learner("ranpac", FEATURES, 1, features=10, min_scored=0)
    for x, y in TASKS:
        plain.review_task([(cl_bench.vit_features(net_of(adapted), x), y)])
    torch.testing.assert_close(last_scores(adapted), plain.predict(cl_bench.vit_features(net_of(adapted), QUERIES)))


def test_ranpacs_sums_are_those_of_all_examples_under_the_finished_adapters():
    learner, (x, _) = made("ranpac"), map(torch.cat, zip(*TASKS, strict=True))
    last_scores(learner)
    net = net_of(learner).eval()
    h = (cl_bench.vit_features(net, x, adapters=net.adapters[0]) @ learner.projection).relu().double()
    torch.testing.assert_close(learner.sums.gram, h.T @ h, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"adapter": True}, "needs a ViT"), ({"adapter": {"rate": 1}, "network": VIT}, "adapter's 'rate'")],
)
def test_ranpac_refuses_an_adapter_that_it_cannot_train(settings, message):
    with pytest.raises(cl_bench.InputError, match=message):
        cl_bench.make_learner("ranpac", PROBLEM, 1, **settings)


def test_a_benchmarks_training_defaults_do_not_change_ranpac(tmp_path):
    def planned(**defaults):
        return make_plan(write_suite(tmp_path, ["ranpac"], STREAM, defaults=defaults), Options()).rows[0].row.learner

    assert planned(lr=0.5, optimizer="adam", loss_over="seen", network=VIT) == planned()


def test_slca_and_ranpac_learn_texts_on_the_benchmarks_network(tmp_path):
    stream, network = text_benchmark(tmp_path)
    learners = [{"use": "slca", "head_lr": 0.1, "samples": 32}, {"use": "ranpac", "features": 50}]
    results = run_here(tmp_path, learners, stream=stream, metrics=["pooled-accuracy"], defaults={"network": network})
    assert min(values(results)[name, 1, "pooled-accuracy", 2, 0] for name in ("slca", "ranpac")) > 0.8
    assert records(tmp_path / "out")["ranpac", 1].network.name.startswith("frozen features of hugging-face")


def test_ranpacs_ridge_regression_ignores_a_lower_precision():
    def scores():
        learner = cl_bench.make_learner("ranpac", PROBLEM, 1, features=50)
        learner.review_task(TASKS)
        return learner.predict(QUERIES)

    with torch.autocast("cpu", torch.bfloat16):
        lowered = scores()
    assert torch.equal(lowered, scores())


def test_ease_makes_up_a_prototype_by_the_softmax_of_cosines():
    ease = made("ease")
    last_scores(ease, TASKS[:2])
    first, second = ease.prototypes
    first.means[[0, 2, 3]], second.means[[2, 3]] = torch.eye(32).double()[[0, 0, 1]], torch.eye(32).double()[:2]
    ease.make_up_prototypes()
    assert second.means[0, :2].tolist() == pytest.approx([0.7311, 0.2689], abs=1e-4)


def test_without_alpha_eases_old_scores_never_change():
    first, second, third = teach(made("ease", alpha=0.0), TASKS)
    assert torch.equal(first[:, :2], third[:, :2]) and torch.equal(second[:, :4], third[:, :4])


def test_a_class_that_comes_again_to_ease_has_true_prototypes_from_all_its_examples():
    ease, (x, y), (later_x, later_y) = made("ease"), TASKS[0], examples("again", [5, 0])
    last_scores(ease, [(x, y), (later_x, later_y)])
    ease.net.eval()
    for j, rows in enumerate([torch.cat([x[y == 0], later_x[later_y == 0]]), later_x[later_y == 0]]):
        torch.testing.assert_close(ease.prototypes[j].means[0].float(), ease.embed(rows, j).mean(0))
    assert ease.task_of[[0, 1, 5]].tolist() == [1, 0, 1]


def test_ease_puts_a_test_image_through_each_set_of_adapters_once():
    ease = made("ease")
    with mock.patch.object(ease, "embed", wraps=ease.embed) as embed:
        last_scores(ease)
    assert [index for (x, index), _ in embed.call_args_list if x is QUERIES] == [0, 1, 2]


def test_slca_divides_logits_by_the_mean_length_of_each_tasks():
    found = normalized(torch.tensor([[3.0, 4, 0, 1]]), [2, 2]) / 0.1
    assert found[0].tolist() == pytest.approx([10, 13.333, 0, 3.333], abs=1e-3)


def test_slcas_alignment_changes_the_prediction_and_nothing_that_is_trained():
    aligned, plain = made("slca"), made("slca", align_epochs=0)
    assert not torch.allclose(last_scores(aligned), last_scores(plain), atol=0.01)
    assert all(map(torch.equal, aligned.net.parameters(), plain.net.parameters()))


def test_slca_trains_only_its_tasks_rows_of_the_head():
    slca, heads = made("slca"), []
    list(teach(slca, TASKS, 1, lambda t: heads.append(slca.head.weight.detach().clone())))
    assert (heads[1] != heads[2]).any(1).tolist() == [False, False, True, True, False, False]


@pytest.mark.parametrize("name", SMALL)
def test_tiny_tasks_of_any_classes_are_learned_in_bfloat16(name):
    tasks = [examples("a", [4, 1]), examples("b", [5], 1), examples("c", [1, 0], 3)]
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        scores = last_scores(made(name), tasks)
    assert scores.isfinite().tolist() == [[True, True, False, False, True, True]] * 2


@pytest.mark.parametrize("name", ["aper", "ease", "ranpac"])
def test_adapters_need_a_vit(name):
    with pytest.raises(cl_bench.NotApplicable, match="one of timm's ViTs"):
        cl_bench.make_learner(name, PROBLEM, 1, network="mlp", **SMALL[name])


def test_slca_needs_a_linear_head_at_the_end():
    def network(problem, seed):
        return torch.nn.Sequential(cl_bench.network(problem, seed, [4]), torch.nn.Softmax(1))

    with pytest.raises(cl_bench.NotApplicable, match=r"one nn\.Linear"):
        Slca(PROBLEM, 1, network=network)


def test_they_resume_exactly_within_a_task(tmp_path, monkeypatch):
    network = VIT | {"options": VIT["options"] | {"depth": 1}}
    learners = [{"use": name, "network": network} | settings for name, settings in SMALL.items()]
    protocol = {"epochs": 2, "augment": ["RandomHorizontalFlip"]}
    suite = {"stream": STREAM, "metrics": ["pooled-accuracy", "weight-magnitude"], "protocol": protocol}
    whole = run_here(tmp_path / "whole", learners, **suite)
    stop_at_every_chance(monkeypatch, within_tasks=True)
    assert values(run_here(tmp_path / "stopped", learners, **suite)) == values(whole)
    assert {learner for learner, *_ in values(whole)} == SMALL.keys()


@pytest.mark.parametrize(("metric", "is_skipped"), [("pooled-accuracy", True), ("online", False)])
def test_aper_is_given_no_batches_after_task_1_unless_a_metric_needs_them(tmp_path, metric, is_skipped):
    suite = {"stream": STREAM, "metrics": [metric], "protocol": {"augment": ["RandomHorizontalFlip"]}}
    with mock.patch.object(Aper, "learn", autospec=True, side_effect=Aper.learn) as learn:
        results = run_here(tmp_path, [{"use": "aper", "network": VIT}], **suite)
    assert (max(y.max() for (_, _, y), _ in learn.call_args_list) < 5) == is_skipped
    assert {task for _, _, _, task, _ in values(results, metric)} == {1, 2}
