"""The task-by-task matrix that a record keeps beside `average-accuracy`."""

import json

import numpy as np
import pytest

import cl_bench
from cl_bench.commands.verify.rerunning import agreement
from cl_bench.records.folder import Folder
from cl_bench.records.merge import disagreement
from cl_bench.records.model import thinned
from cl_bench.records.text import encode
from cl_bench.running.job import Progress
from cl_bench.running.measuring import Log
from support import records, run_here, stop_at_every_chance, values

SPLIT = {"use": "class-split", "size": 7, "train_size": 60, "test_size": 30, "tasks": 3}
SUITE = {"stream": SPLIT, "metrics": ["average-accuracy"]}
LEARNERS = ["nearest-class-mean"]


def with_matrix(record, matrix):
    return record.replace(measurements={key: m.replace(matrix=matrix) for key, m in record.measurements.items()})


def only_record(folder):
    return records(folder / "out")[LEARNERS[0], 1]


def matrix_of(record):
    return next(iter(record.measurements.values())).matrix


def test_it_is_exported_and_drawn_as_the_metrics_is_and_adds_no_column(tmp_path):
    kept = run_here(tmp_path, LEARNERS, **SUITE)
    asked = run_here(tmp_path / "asked", LEARNERS, stream=SPLIT, metrics=["accuracy-matrix"])
    expected = {
        (*key[:2], key[2].replace("accuracy-matrix", "average-accuracy"), *key[3:]): value
        for key, value in values(asked).items()
    }
    assert (len(expected), values(kept, matrix=True)) == (3 + 6, pytest.approx(expected, abs=1e-6))
    assert (kept.leaderboard.metric.tolist(), "task-1" in kept.table()) == (["average-accuracy"], False)
    drawn, wanted = (each.plot("matrix").axes[0].collections[0].get_array().filled(-1) for each in (kept, asked))
    np.testing.assert_allclose(drawn, wanted, atol=1e-6)


def test_many_rows_are_drawn_as_a_grid(tmp_path):
    rows = [{"use": "knn", "name": f"knn-{size}", "support": size} for size in range(10, 14)]
    results = run_here(tmp_path, rows, **SUITE)
    width, height = results.plot("matrix").get_size_inches()
    assert (width, height < width) == (6.5, True)
    assert results.plot("matrix", width=3).get_size_inches()[1] == pytest.approx(2 * height)


class EachBatch(cl_bench.Metric):
    when = 4

    def measure(self, context):
        return {"batch": context.batch, "task": [context.batch + t for t in range(context.t)]}


def test_it_survives_stops_within_tasks(tmp_path, monkeypatch):
    benchmark = {"stream": SPLIT, "metrics": ["average-accuracy", EachBatch], "learners": LEARNERS}
    suite = {"seeds": [1], "benchmarks": [benchmark | {"protocol": {"epochs": 3}}]}
    whole = values(cl_bench.run(suite, out=tmp_path / "whole", debug=True), matrix=True)
    stop_at_every_chance(monkeypatch, within_tasks=True)
    assert values(cl_bench.run(suite, out=tmp_path / "stopped", debug=True), matrix=True) == whole
    assert [value for key, value in whole.items() if key[2].endswith("/task-3")][-1] == 16 + 2


def test_a_record_without_it_merges_verifies_and_gains_it_from_there_on(tmp_path):
    run_here(tmp_path, LEARNERS, {"tasks": 2}, **SUITE)
    new = only_record(tmp_path)
    old, altered = with_matrix(new, {}), with_matrix(new, matrix_of(new) | {2: [0.123, 0.5]})
    rerun = Progress(0, 2, measurements=new.measurements)
    assert b"matrix" not in encode(old).partition(b'"measurements"')[2]
    assert (disagreement(old, new), agreement(old, rerun, 0.02, 2).fault) == (None, None)
    assert "average-accuracy/task-" in disagreement(altered, new)
    assert "average-accuracy/task-" in agreement(altered, rerun, 0.02, 2).fault
    Folder(tmp_path / "out").save(old)
    results = run_here(tmp_path, LEARNERS, **SUITE)
    assert list(matrix_of(only_record(tmp_path))) == [3]
    assert results.plot("matrix").axes[0].collections[0].get_array().shape == (1, 3)


def test_a_long_stream_keeps_few_rows_wherever_it_was_saved():
    rows = {t: [0.123456] * t for t in range(1, 7001)}
    kept = thinned(rows)
    assert ({*range(1, 101), 7000} <= kept.keys(), len(kept), len(json.dumps(kept)) < 600_000) == (True, 125, True)
    assert thinned(thinned({t: rows[t] for t in range(1, 3000)}) | {t: rows[t] for t in range(3000, 7001)}) == kept


def test_a_list_of_another_length_is_the_metrics_fault():
    with pytest.raises(Exception, match="a number for each of the 3 tasks"):
        Log("mine", "score", "higher").add_row(3, [0.5])
