"""Sweeps, and metrics that are added after a run."""

import csv

import pytest
import torch

import cl_bench
from support import SMALL_SCR, records, run_here, values

KNN = {"use": "knn", "support": 7}
BP = {"use": "backprop", "hidden": [4], "engine": "torch"}


def test_a_sweep_gives_the_rows_that_one_could_have_written(tmp_path):
    found = run_here(tmp_path / "a", [KNN, BP], sweep={"knn": {"k": [1, 3], "weights": ["uniform", "exponential"]}})
    rows = [
        KNN | {"name": f"knn k={k} weights={w}", "k": k, "weights": w}
        for k in (1, 3)
        for w in ("uniform", "exponential")
    ]
    assert values(found) == values(run_here(tmp_path / "b", [KNN, *rows, BP]))
    assert list(found.measurements.columns[-3:]) == ["batch", "k", "weights"]
    by_row = found.measurements.drop_duplicates("learner").set_index("learner")
    assert by_row.loc["knn k=3 weights=uniform", ["k", "weights"]].tolist() == [3, "uniform"]
    assert by_row.k.isna().tolist() == [True, *[False] * 4, True]


def test_a_flags_sweep_stays_on_the_board_and_shares_the_work_of_an_equal_row(tmp_path, capsys):
    run_here(tmp_path, [KNN, BP])
    run_here(tmp_path, [KNN, BP], {"sweep": {"knn.support": [7, 2]}, "learner": "knn"})
    assert "3 runs in" in (said := capsys.readouterr().err) and "2 already done, 1 to start" in said
    assert set(run_here(tmp_path, [KNN, BP]).leaderboard.learner) == {
        "knn",
        "backprop",
        "knn support=7",
        "knn support=2",
    }


def test_a_row_joins_the_line_of_its_sweep_that_has_its_other_values(tmp_path):
    found = run_here(tmp_path, [KNN], sweep={"knn": {"k": [1], "weights": ["uniform", "inverse-distance"]}})
    lines = {row["learner"]: row for row in csv.DictReader(found.table("csv", across="k").splitlines())}
    assert {name: (bool(row["k=1"]), bool(row["k=5"])) for name, row in lines.items()} == {
        "knn": (True, True),
        "knn weights=uniform": (True, False),
    }


def test_a_row_that_has_no_value_of_its_own_runs_only_as_its_sweep(tmp_path):
    class Needs(cl_bench.GradientLearner):
        def __init__(self, problem, seed, width: int):
            super().__init__(problem, seed, hidden=[width])

    benchmark = {
        "stream": SMALL_SCR,
        "metrics": ["forward"],
        "learners": [Needs],
        "sweep": {"Needs": {"width": [2, 3]}},
    }
    board = cl_bench.run({"seeds": [1], "benchmarks": [benchmark]}, out=tmp_path, debug=True).leaderboard
    assert (set(board.learner), board["rank"].count()) == ({"Needs width=2", "Needs width=3"}, 2)


@pytest.mark.parametrize(
    ("suite", "flags", "message"),
    [
        ({"sweep": {"kn": {"k": [1]}}}, {}, r"suite.yaml:\d+: no row 'kn'. Closest: 'knn'"),
        ({"sweep": {"knn": {"k": []}}}, {}, "must not be empty"),
        ({"sweep": {"knn": {"k": [1, 0]}}}, {}, r"suite.yaml:\d+: learner 'knn': k must be"),
        ({"sweep": {"knn": {"k": [1]}}}, {"set": "knn.k=2"}, "the suite sweeps k"),
        ({"sweep": {"knn": {"k": [1]}}}, {"sweep": "knn.k=2,3"}, "the suite sweeps knn already"),
        ({}, {"sweep": "knn.kk=1,2"}, "--sweep knn.kk: learner 'knn': no parameter 'kk'"),
        ({}, {"sweep": "knn=1,2"}, "takes ROW.PARAMETER=A,B,C"),
        ({}, {"sweep": "kn.k=1,2"}, "no selected row 'kn'"),
    ],
)
def test_a_wrong_sweep_is_refused(suite, flags, message, tmp_path):
    with pytest.raises(cl_bench.InputError, match=message):
        run_here(tmp_path, [KNN], flags, **suite)


def test_run_says_that_it_passes_over_a_grid(tmp_path, capsys):
    run_here(tmp_path, [KNN | {"grid": {"k": [1, 2]}}, BP])
    assert "run passes over the grid of knn. clbench tune" in capsys.readouterr().err


@pytest.fixture
def learned(monkeypatch):
    """The optimisers' steps since it was last asked."""
    steps, step = [], torch.optim.Adam.step
    monkeypatch.setattr(torch.optim.Adam, "step", lambda *arguments: steps.append(1) or step(*arguments))
    return lambda: [len(steps), steps.clear()][0]


@pytest.mark.parametrize("protocol", [{}, {"task_labels": True}, {"classes": "seen"}])
def test_a_new_metric_is_measured_on_the_kept_states_as_a_whole_run_would_have(protocol, tmp_path, learned):
    stream = {"use": "class-split", "size": 7, "train_size": 20, "test_size": 20}
    suite, metrics = {"stream": stream, "protocol": protocol}, ["forward", "backward", "accuracy-matrix", "retention"]
    whole = values(run_here(tmp_path / "whole", [BP, KNN], metrics=metrics, **suite))
    run_here(tmp_path, [BP, KNN], keep_state={"every": 2}, **suite)
    assert learned()
    results = run_here(tmp_path, [BP, KNN], metrics=metrics, keep_state={"every": 2}, **suite)
    assert learned() == 0
    assert values(results) == {key: value for key, value in whole.items() if key[2] == "forward" or key[3] in (2, 4, 5)}
    assert (len(list((tmp_path / "out" / "state").iterdir())), (tmp_path / "out" / "retired").exists()) == (6, False)
    assert values(run_here(tmp_path, [BP, KNN], {"rerun": ["backprop", "knn"]}, metrics=metrics, **suite)) == whole


def test_an_earlier_tasks_learner_can_be_loaded(tmp_path):
    run_here(tmp_path / "short", [BP], {"tasks": 2})
    run_here(tmp_path, [BP], {"tasks": 3}, keep_state={"every": 2})
    run_here(tmp_path, [BP], keep_state={"every": 2})
    kept, short = (
        cl_bench.load(tmp_path / "out", "b", "backprop", 1, task=2),
        cl_bench.load(tmp_path / "short/out", "b", "backprop", 1),
    )
    assert all(map(torch.equal, kept.net.parameters(), short.net.parameters()))
    with pytest.raises(cl_bench.InputError, match="no state of task 3, but of: 2, 4"):
        cl_bench.load(tmp_path / "out", "b", "backprop", 1, task=3)


def test_all_rows_are_scored_on_the_evaluations_that_a_late_metric_has(tmp_path):
    stream = SMALL_SCR | {"tasks": 30}
    run_here(tmp_path, [BP], stream=stream)
    results = run_here(
        tmp_path, [BP, BP | {"name": "new", "lr": 0.01}], stream=stream, metrics=["forward", "retention"]
    )
    found, board = values(results, "retention"), results.leaderboard.set_index(["learner", "metric"])["mean"]
    assert ("new", 1, "retention", 29, 0) in found
    assert [board[name, "retention"] for name in ("backprop", "new")] == [
        found[name, 1, "retention", 30, 0] for name in ("backprop", "new")
    ]
    assert "it is the mean of 1 of the 3 evaluations" in results.table()


class Counts(cl_bench.Metric):
    def __init__(self):
        self.calls = 0

    def measure(self, context):
        self.calls += 1
        return self.calls


@pytest.mark.parametrize("metric", ["forgetting", "online", "effective-rank", Counts])
def test_a_metric_that_needs_more_than_a_state_starts_the_run_again(metric, tmp_path):
    def run(folder, *metrics):
        suite = {"seeds": [1], "benchmarks": [{"stream": SMALL_SCR, "metrics": metrics, "learners": [BP]}]}
        return values(cl_bench.run(suite, out=tmp_path / folder, debug=True))

    run("out", "forward")
    assert run("out", "forward", metric) == run("whole", "forward", metric)
    assert records(tmp_path / "out")["backprop", 1].tasks == 4
