"""Wherever a learner keeps its state, and wherever its run is stopped, it scores as it would with no harness."""

import runpy

import pytest
import torch

import cl_bench
from cl_bench.commands.tune.command import tune_suite
from cl_bench.errors import BrokenContract
from cl_bench.launch.rounds import Rounds
from cl_bench.messages import Messages
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from cl_bench_plugins.streams.slowly_changing_regression import SlowlyChangingRegression
from support import FIXTURES, records, run_here, stop_at_every_chance, values, write_suite

PLUGIN = FIXTURES / "hiding.py"
SOURCE = runpy.run_path(str(PLUGIN))
CAUSES = {
    "InClosure": "what self.count holds",
    "InPartial": "what self.count holds",
    "InBoundMethod": "what self.count holds",
    "InClass": "InClass.seen",
    "InGlobal": "STEPS in hiding",
    "InGlobalThatItResets": "STEPS in hiding",
    "InDefault": "InDefault.count",
    "InCache": "the_counter in hiding",
    "ById": "self.counts.keys()[0] holds an object's id",
    "InGradientHooks": "has hooks that the constructor does not register",
    "InArgument": "what self.count holds",
    "LeftOutIterator": "what self.steps holds",
}
RESUMING = [cls.__name__ for cls in SOURCE["RESUMING"]]


def unbroken(seed):
    """The errors of the plain spelling, worked out with no harness."""
    stream = SlowlyChangingRegression(seed, train_size=20, test_size=10)
    learner, errors = SOURCE["Plain"](stream.problem, seed), []
    for task in map(stream.task, range(1, 5)):
        for x, y in zip(task.train_x.split(5), task.train_y.split(5), strict=True):
            learner.learn(x, y)
        errors.append(stream.problem.score(learner.predict(task.test_x), task.test_y))
    return errors


@pytest.fixture(scope="module")
def spellings(tmp_path_factory):
    rows = [{"use": name, "seen": []} if name == "InArgument" else name for name in (*CAUSES, *RESUMING)]
    with pytest.MonkeyPatch.context() as patch:
        stop_at_every_chance(patch, all_can_resume=False)
        return run_here(tmp_path_factory.mktemp("spellings"), rows, seeds=[1, 2], plugins=[PLUGIN])


@pytest.mark.xdist_group("spellings")
@pytest.mark.parametrize("name", [*CAUSES, *RESUMING])
def test_every_spelling_gets_the_score_of_an_unbroken_run(spellings, name):
    found = values(spellings)
    for seed in (1, 2):
        assert [found[name, seed, "forward", t, 0] for t in range(1, 5)] == unbroken(seed)
        record = records(spellings.out)[name, seed]
        if name in CAUSES:
            assert CAUSES[name] in record.cannot_resume
        else:
            assert (record.cannot_resume, record.state.task) == (None, 4)


def test_after_a_kill_a_state_is_not_trusted_if_something_outside_it_had_changed(tmp_path, monkeypatch, capsys):
    """It was shown to restore at its first save, before the global was used."""

    def dies_at_task_three(self, run, progress):
        absorb(self, run, progress)
        if progress.tasks == 3:
            raise KeyboardInterrupt

    absorb = Rounds._absorb
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("cl_bench.running.turn.SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(Rounds, "_absorb", dies_at_task_three)
        run_here(tmp_path, ["LaterInGlobal"], plugins=[PLUGIN])
    assert records(tmp_path / "out")["LaterInGlobal", 1].state.task == 3
    assert list(values(run_here(tmp_path, ["LaterInGlobal"], plugins=[PLUGIN])).values()) == unbroken(1)
    assert "starts again: its saved state cannot be used: it keeps state where" in capsys.readouterr().err


def test_nor_if_the_restored_learner_predicts_otherwise(tmp_path, capsys):
    """It keeps its weights in a library's module, where nothing looks."""
    suite = write_suite(tmp_path, ["InLibrary"], plugins=[PLUGIN])
    cl_bench.run(suite, out=tmp_path / "out", tasks=2, jobs=1)
    assert list(values(cl_bench.run(suite, out=tmp_path / "out", jobs=1)).values()) == unbroken(1)
    assert "a learner that has loaded its saved state predicts otherwise" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "restarts"), [("CountsPredictions", False), ("CountsPredictionsInGlobal", True)])
def test_saving_changes_no_score_even_if_predicting_changes_the_learner(name, restarts, tmp_path, monkeypatch, capsys):
    expected = values(run_here(tmp_path / "once", [name], plugins=[PLUGIN]))
    monkeypatch.setattr("cl_bench.running.turn.SECONDS_BETWEEN_SAVES", 0)
    assert values(run_here(tmp_path / "often", [name], plugins=[PLUGIN])) == expected
    assert ("starts again: predicting changes something" in capsys.readouterr().err) == restarts


def test_a_metrics_class_attribute_is_shared_by_no_two_runs(tmp_path):
    results = run_here(tmp_path, ["Plain"], metrics=["counts-in-class"], seeds=[1, 2], plugins=[PLUGIN])
    assert list(values(results).values()) == [1, 2, 3, 4] * 2


def test_a_stream_whose_tasks_depend_on_the_earlier_ones_is_refused(tmp_path):
    suite = write_suite(tmp_path, ["Plain"], {"use": "draws-in-order", "tasks": 3}, plugins=[PLUGIN])
    with pytest.raises(cl_bench.InputError, match="its task 2 differs when the stream is built again"):
        cl_bench.run(suite, out=tmp_path / "out", jobs=1)


def test_a_stream_that_changes_itself_only_later_fails_when_it_is_saved(tmp_path):
    with pytest.raises(BrokenContract, match="its task 10 differs"):
        run_here(tmp_path, ["Plain"], stream={"use": "flips", "tasks": 10}, plugins=[PLUGIN])


def test_the_untrained_learner_shares_nothing_with_the_trained_one(tmp_path):
    results = run_here(
        tmp_path, ["Plain", "InGlobalThatItResets"], metrics=["forward", "forward-transfer"], plugins=[PLUGIN]
    )
    by_learner = results.measurements.groupby("learner").value.apply(list)
    assert len(by_learner["Plain"]) > 4
    assert by_learner["Plain"] == by_learner["InGlobalThatItResets"]


def test_a_network_is_measured_in_eval_mode_wherever_it_is_held(tmp_path):
    holders = [name for name in SOURCE["HOLDERS"] if name != "buried"]
    rows = [{"name": name, "use": "Holding", "holder": name} for name in holders]
    results = run_here(tmp_path, rows, plugins=[PLUGIN])
    found = values(results)
    learner = cl_bench.load(results.out, "b", "list", 1)
    task = SlowlyChangingRegression(1, train_size=20, test_size=10).task(4)
    with torch.no_grad():
        expected = float((learner.held[0].eval()(task.test_x) - task.test_y).square().mean())
    assert [found[name, 1, "forward", 4, 0] for name in holders] == pytest.approx([expected] * len(holders), rel=1e-5)


def test_a_network_that_measuring_cannot_find_gets_no_score(tmp_path):
    suite = write_suite(tmp_path, [{"use": "Holding", "holder": "buried"}], plugins=[PLUGIN])
    (failure,) = cl_bench.run(suite, out=tmp_path / "out", jobs=1).failures
    assert "in a long container of other things" in failure


def test_a_dataclasss_fields_can_be_set(tmp_path):
    def run(*overrides, **row):
        results = run_here(
            tmp_path, [{"name": "a.b", "use": "WithPlainObjects", **row}], {"set": overrides}, plugins=[PLUGIN]
        )
        return values(results)["a.b", 1, "report/lr", 1, 0], values(results)["a.b", 1, "forward", 4, 0]

    assert run("a.b.cfg.lr=0.5") == run(cfg={"lr": 0.5}) == (0.5, unbroken(1)[-1])
    lr, error = run("a.b.cfg.schedule.start=50", cfg={"lr": 0.5})
    assert lr == 0.5
    assert error != unbroken(1)[-1]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("cfg.lrr=1", r"--set WithPlainObjects.cfg.lrr=1: .* cfg has no field 'lrr'. Closest: 'lr'"),
        ("cfg={lrr: 1}", "cfg has no field 'lrr'"),
        ("cfg.lr=fast", "cfg.lr must be a number"),
        ("cfg.lr.x=1", "cfg.lr has no fields"),
    ],
)
def test_a_wrong_field_is_named(tmp_path, override, message):
    with pytest.raises(cl_bench.InputError, match=message):
        run_here(tmp_path, ["WithPlainObjects"], {"set": f"WithPlainObjects.{override}"}, plugins=[PLUGIN])


def test_a_dataclasss_fields_can_be_tuned(tmp_path):
    row = {"use": "WithPlainObjects", "grid": {"cfg.schedule.start": [10**6, 3]}}
    tuned = tune_suite(
        write_suite(tmp_path, [row], plugins=[PLUGIN]), Options(out=tmp_path / "out", debug=True), None, Messages()
    )
    (planned,) = make_plan(tuned.output, Options()).rows
    assert (planned.row.chosen, planned.row.learner.settings["cfg"]["schedule"]["start"]) == ("tuned on 2", 3)
