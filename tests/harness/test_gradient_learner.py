"""The public base of gradient learners, and how a suite reaches its parameters and its network."""

import math

import pytest
import torch
from typer.testing import CliRunner

import cl_bench
from cl_bench.cli import app
from cl_bench.files import digest_of
from cl_bench.records.variants import has_same_settings
from cl_bench.registry.catalog import Catalog
from cl_bench.registry.components import constructor
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from support import FIXTURES, records, run_here, values, write_suite
from teaching import task_number

RESIDUAL = FIXTURES / "residual.py"
PROBLEM = cl_bench.Problem("classification", (4,), 3)
STREAM = {"use": "class-split", "dataset": "mnist", "size": 7, "train_size": 20, "test_size": 20, "tasks": 1}
RATE = """
import cl_bench


class Rate(cl_bench.GradientLearner):
    def report(self):
        return {"lr": self.optimizer.param_groups[0]["lr"]}


@cl_bench.hookimpl
def clbench_learners():
    return {"rate": Rate}
"""


def planned(folder, learners, options=None, plugin=RESIDUAL, **benchmark):
    suite = write_suite(folder, learners, stream=STREAM, plugins=[plugin], **benchmark)
    return {each.row.name: each.row.learner for each in make_plan(suite, options or Options()).rows}


@pytest.mark.parametrize("name", ["backprop", "l2", "continual-backprop", "replay"])
@pytest.mark.parametrize(
    ("schedule", "scheduler"),
    [
        ({"use": "cosine", "length": 4}, lambda o: torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(o, 4)),
        ({"use": "step", "milestones": [2, 5]}, lambda o: torch.optim.lr_scheduler.MultiStepLR(o, [2, 5])),
    ],
)
def test_momentum_decay_clipping_and_schedules_are_torchs(name, schedule, scheduler):
    neutral = {"l2": {"strength": 0}, "continual-backprop": {"replacement_rate": 0}, "replay": {"replay": 0}}
    settings = {"lr": 0.2, "momentum": 0.9, "weight_decay": 0.05}
    learner = cl_bench.make_learner(
        name, PROBLEM, 1, optimizer="sgd", clip=0.5, schedule=schedule, **settings, **neutral.get(name, {})
    )
    net = cl_bench.network(PROBLEM, 1)
    optimizer = torch.optim.SGD(net.parameters(), **settings)
    scheduler, y = scheduler(optimizer), torch.arange(3)
    for x in torch.randn(7, 3, 4, generator=torch.Generator().manual_seed(0)):
        learner.learn_block(x, y, 3, False) if hasattr(learner, "learn_block") else learner.learn(x, y)
        optimizer.zero_grad()
        PROBLEM.loss(net(x), y).backward()
        assert torch.nn.utils.clip_grad_norm_(net.parameters(), 0.5) > 0.5
        optimizer.step(), scheduler.step()
    torch.testing.assert_close(learner.net.state_dict(), net.state_dict())


def test_the_optimiser_is_renewed_at_a_boundary_only_if_asked(tmp_path):
    rows = [
        {"name": str(renew), "use": "decayed", "renew_optimizer": renew, "boundaries": True} for renew in (True, False)
    ]
    found = values(run_here(tmp_path, rows, plugins=[RESIDUAL]))
    assert [found["True", 1, "forward", t, 0] == found["False", 1, "forward", t, 0] for t in (1, 2)] == [True, False]
    with pytest.raises(cl_bench.InputError, match="boundaries"):
        run_here(tmp_path / "untold", [{"use": "backprop", "renew_optimizer": True, "boundaries": False}])


def test_a_subclasss_own_optimiser_keeps_its_kind_and_its_parameters():
    learner = cl_bench.GradientLearner(PROBLEM, 1, renew_optimizer=True)
    learner.optimizer, body = torch.optim.RMSprop(learner.net[-1].parameters()), learner.net[1].weight.clone()
    learner.learn(torch.ones(2, 4), torch.arange(2))
    learner.on_boundary()
    assert (type(learner.optimizer), learner.optimizer.state) == (torch.optim.RMSprop, {})
    assert torch.equal(body, learner.net[1].weight)
    with pytest.raises(cl_bench.InputError, match="no optimizer 'Adam'"):
        cl_bench.GradientLearner(PROBLEM, 1, optimizer="Adam")


def test_a_cosine_with_no_length_spans_each_task(tmp_path):
    (plugin := tmp_path / "mine.py").write_text(RATE)
    rate = {"use": "rate", "optimizer": "sgd", "lr": 0.1}
    rows = [rate | {"name": unit, "schedule": {"use": "cosine", "unit": unit}} for unit in ("epoch", "update")]
    stream = STREAM | {"tasks": 2, "batch_size": 20}
    found = values(run_here(tmp_path, rows, plugins=[plugin], stream=stream, protocol={"epochs": 4}))
    for t in (1, 2):
        assert found["epoch", 1, "report/lr", t, 0] == pytest.approx(0.05 * (1 + math.cos(math.pi * 3 / 4)))
        assert 0 < found["update", 1, "report/lr", t, 0] < 0.015


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ({"use": "cosine", "warmup": 1}, [0.5, 1, 0.75, 0.25] * 2),
        ({"use": "cosine", "warmup": 1, "length": 3}, [0.5, 1, 0.5, 0.5, 1, 0.5, 0.5, 1]),
        ({"use": "cosine", "warmup": 500}, [0.25, 0.5, 0.75, 1] * 2),
        ({"use": "constant", "warmup": 3}, [0.25, 0.5, 0.75, 1, 1, 1, 1, 1]),
        ({"use": "step", "warmup": 1, "milestones": [6]}, [0.5, 1, 1, 1, 1, 1, 0.1, 0.1]),
    ],
)
def test_a_warmup_rises_in_a_line(schedule, factors):
    learner, found = cl_bench.GradientLearner(PROBLEM, 1, schedule=schedule), []
    for t in (1, 2):
        learner.on_task_start(task_number(t))
        found += [learner.advance_schedule() for _ in range(4)]
    assert found == pytest.approx(factors)


def test_a_released_cosine_with_no_length_is_one_of_1000(tmp_path):
    schedules = {"spans": "cosine", "written": {"use": "cosine", "length": 1000}}
    now = planned(tmp_path, [{"name": name, "use": "backprop", "schedule": each} for name, each in schedules.items()])
    settings = {k: v for k, v in now["spans"].settings.items() if "." not in k}
    released = now["spans"].replace(settings=settings, network=None)  # It did not name the default network.
    assert [has_same_settings(released, each) for each in now.values()] == [False, True]
    assert now["spans"].identity != digest_of(["backprop", "1", {"schedule": "cosine"}])
    build = [constructor(each, "learner", Catalog()) for each in (released, now["spans"])]
    assert [hasattr(each(PROBLEM, 1), "needs_boundaries") for each in build] == [False, True]


def test_each_example_competes_among_the_classes_that_loss_over_says():
    scores, y = torch.randn(2, 6), torch.tensor([0, 3])
    for loss_over, spans in {"seen": [(0, 4), (0, 4)], "task": [(0, 4), (2, 4)]}.items():
        learner = cl_bench.GradientLearner(cl_bench.Problem("classification", (4,), 6), 1, loss_over=loss_over)
        for t in (1, 2):
            learner.on_task_start(task_number(t))
        each = [row[start:stop].logsumexp(0) - row[c] for row, c, (start, stop) in zip(scores, y, spans, strict=True)]
        torch.testing.assert_close(learner.problem.loss(scores, y), sum(each) / 2)
        assert learner.predict(torch.ones(1, 4)).abs().max() < 100


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("regression", {"loss_over": "seen"}, "this stream is a regression"),
        ("classification", {"loss_over": "task"}, r"call super\(\).on_task_start"),
        ("classification", {"schedule": "cosine"}, r"call super\(\).on_task_start"),
        ("classification", {"schedule": {"use": "cosine", "length": 5, "warmup": 5}}, "includes its warmup"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(kind, settings, message):
    with pytest.raises(cl_bench.InputError, match=message):
        learner = cl_bench.GradientLearner(cl_bench.Problem(kind, (4,), 3), 1, **settings)
        learner.learn(torch.ones(2, 4), torch.arange(2))


def test_a_task_gets_a_new_optimiser_only_if_what_is_trainable_has_changed():
    learner = cl_bench.GradientLearner(PROBLEM, 1)
    learner.learn(torch.ones(2, 4), torch.arange(2))
    learner.on_task_start(task_number(2))
    assert len(learner.optimizer.state) == 6
    learner.net[1].requires_grad_(False)
    learner.on_task_start(task_number(3))
    assert (learner.optimizer.state, len(learner.optimizer.param_groups[0]["params"])) == ({}, 4)


def test_what_a_subclass_trains_beside_its_network_stays_in_the_optimiser():
    learner = cl_bench.GradientLearner(PROBLEM, 1)
    learner.head, learner.net = learner.net[-1], learner.net[:-1]
    learner.optimizer.add_param_group({"params": [torch.nn.Parameter(torch.ones(1))]})
    learner.on_task_start(task_number(1))
    assert [len(group["params"]) for group in learner.optimizer.param_groups] == [6, 1]


def test_a_rows_shape_of_an_mlp_wins_wherever_the_default_gives_it(tmp_path):
    inside = planned(
        tmp_path, [{"use": "backprop", "hidden": [5]}], defaults={"network": {"use": "mlp", "hidden": [7]}}
    )
    beside = planned(tmp_path, [{"use": "backprop", "network.hidden": [5]}], defaults={"hidden": [7]})
    assert inside["backprop"].settings["hidden"] == beside["backprop"].settings["network"]["hidden"] == [5]


def test_show_follows_training_up_to_the_base():
    shown = CliRunner().invoke(app, ["show", "decayed", "--plugin", str(RESIDUAL)]).stdout
    assert {"strength", "network", "lr", "momentum", "schedule"} < {line.split(" ")[0] for line in shown.splitlines()}


def test_defaults_reach_every_row_that_has_the_parameter_and_does_not_set_it(tmp_path):
    rows = ["backprop", {"use": "replay", "lr": 0.5, "network": "mlp"}, "knn"]
    options = Options(learners=("backprop", "replay", "knn", "decayed"), overrides=("decayed.network.width=6",))
    found = planned(tmp_path, rows, options, defaults={"network": "residual", "lr": 0.1})
    assert {name: (each.settings.get("network"), each.settings.get("lr")) for name, each in found.items()} == {
        "backprop": ("residual", 0.1),
        "replay": ("mlp", 0.5),
        "knn": (None, None),
        "decayed": ({"use": "residual", "width": 6}, 0.1),
    }


def test_a_plugins_own_parameter_called_network_is_untouched(tmp_path):
    found = values(run_here(tmp_path, [{"use": "own-network", "network": "nonesuch"}], plugins=[RESIDUAL]))
    assert found["own-network", 1, "report/letters", 1, 0] == len("nonesuch")


@pytest.mark.parametrize(
    ("row", "defaults", "message"),
    [
        ({"network": "resnet18"}, {}, "no network 'resnet18'. Closest: 'resnet-18'"),
        ({"network": {"use": "residual", "wdth": 3}}, {}, "network 'residual': no parameter 'wdth'. Closest: 'width'"),
        ({"network": {"width": 3}}, {}, "the name under 'use'"),
        ({"network": "residual", "hidden": [5]}, {}, "'hidden' is for the network 'mlp'"),
        ({"hidden": [5]}, {"network": "residual"}, "'hidden' is for the network 'mlp'"),
        ({"momentun": 0.9}, {}, "no parameter 'momentun'. Closest: 'momentum'"),
        ({}, {"netwrok": "residual"}, "Closest: 'network'"),
    ],
)
def test_mistakes_are_named(row, defaults, message, tmp_path):
    with pytest.raises(cl_bench.InputError, match=rf"suite.yaml:\d+: .*{message}"):
        planned(tmp_path, [{"use": "decayed", **row}], defaults=defaults)


def test_a_networks_code_settings_and_weights_are_in_the_identity(tmp_path):
    (plugin := tmp_path / "net.py").write_text(RESIDUAL.read_text())
    (weights := tmp_path / "weights.pth").write_text("one")
    networks = {
        "mlp": "mlp",
        "residual": "residual",
        "same": {"use": "residual", "width": 4},
        "wider": {"use": "residual", "width": 5},
        "file": {"use": "timm", "weights": "weights.pth"},
    }
    rows = ["backprop", *({"name": name, "use": "backprop", "network": network} for name, network in networks.items())]
    before = {name: each.identity for name, each in planned(tmp_path, rows, plugin=plugin).items()}
    assert before["backprop"] == before["mlp"] != before["residual"] == before["same"] != before["wider"]
    plugin.write_text(RESIDUAL.read_text().replace("Dropout(0.1)", "Dropout(0.25)"))
    weights.write_text("another")
    after = planned(tmp_path, rows, plugin=plugin)
    assert {name for name, each in after.items() if each.identity == before[name]} == {"backprop", "mlp"}


def test_a_table_names_the_networks_and_shows_their_sizes_where_they_differ(tmp_path):
    suite = {"stream": STREAM, "plugins": [RESIDUAL], "defaults": {"network": "residual"}}
    run_here(tmp_path, ["backprop", "decayed"], **suite)
    assert "| parameters |" not in (tmp_path / "out" / "leaderboard.md").read_text("utf-8")
    run_here(tmp_path, ["backprop", "decayed", {"use": "replay", "network": "mlp", "hidden": [2]}], **suite)
    assert records(tmp_path / "out")["backprop", 1].network.parameters == 40 + 2 * (144 + 8) + 50
    table = (tmp_path / "out" / "leaderboard.md").read_text("utf-8")
    assert "replay ran on the network mlp; every other row on the network residual." in table
    assert "| 394 |" in table and "| 130 |" in table
