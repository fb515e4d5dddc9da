"""The overall standing, and the correction of significance."""

import csv
import io
import json

import numpy as np
import pytest
from scipy import stats

from cl_bench.board.formats.layout import rows_of
from cl_bench.board.formats.summary import lay_out_standing
from cl_bench.board.ranking import rank
from cl_bench.board.scoring import Cell
from cl_bench.board.significance import holm, paired_difference
from cl_bench.board.standing import standings
from cl_bench.records.merge import Collection
from made_records import invoke, runs, write
from support import records, run_here


def made(scores, **options):
    """`scores` gives each benchmark's rows, and each row's score on each seed. Lower is better on "errors"."""
    return [
        found
        for benchmark, rows in scores.items()
        for name, values in rows.items()
        for found in runs(
            name, *values, tasks=1, stream=benchmark, better="lower" if benchmark == "errors" else "higher",
            row={"benchmark": benchmark}, **options,
        )
    ]  # fmt: skip


def steady(level):
    return [level + level**2 * shift for shift in (0, 0.001, 0.003, 0.002)]


SCORES = {
    "first": {"a": steady(0.9), "b": steady(0.8), "c": steady(0.1), "partial": steady(0.95)},
    "second": {"a": steady(0.7), "b": steady(0.7), "c": steady(0.2), "partial": steady(0.95)},
    "errors": {"a": steady(0.2), "b": steady(0.1), "c": steady(0.9)},
}


def summary(folder, *flags):
    rows = csv.DictReader(io.StringIO(invoke("leaderboard", folder, "--summary", "--format", "csv", *flags)))
    return {row["learner"]: row for row in rows}


def test_the_tests_are_scipys_and_holms():
    first, second = np.random.default_rng(0).random((2, 7))
    found, expected = paired_difference(Cell(tuple(first)), Cell(tuple(second))), stats.ttest_rel(first, second)
    assert (found.p, *found.interval) == pytest.approx((expected.pvalue, *expected.confidence_interval()))
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])


@pytest.mark.parametrize(("seeds", "benchmarks"), [(3, 1), (5, 3)])
def test_equal_learners_are_told_apart_at_most_once_in_twenty(seeds, benchmarks, monkeypatch):
    monkeypatch.setattr("cl_bench.board.standing._RESAMPLES", 2)
    rng, trials, on_a_table, overall, uncorrected = np.random.default_rng(seeds), 200, 0, 0, 0
    for _ in range(trials):
        scores = rng.normal(size=(benchmarks, 6, seeds)) + rng.normal(size=(benchmarks, 1, seeds))
        boards = rank(
            Collection(made({f"b{i}": dict(zip("uvwxyz", rows, strict=True)) for i, rows in enumerate(scores)}))
        )
        on_a_table += any(line.separated_from for line in boards[0].tables[0].lines)
        overall += bool(standings(boards)[0].apart)
        uncorrected += any(
            stats.ttest_rel(scores[0, i], scores[0, :i], axis=-1).pvalue.min() < 0.05 for i in range(1, 6)
        )
    assert max(on_a_table, overall) <= stats.binom.ppf(0.99, trials, 0.05) < 0.3 * trials < uncorrected


@pytest.mark.parametrize(
    ("seeds", "examples", "is_recorded"), [(2, 50, True), (2, 200, False), (3, 20, False), (5, 100, True)]
)
@pytest.mark.parametrize("shared", [0, 0.9, 1])
def test_nor_are_they_on_the_grid_of_a_small_held_out_set(seeds, examples, is_recorded, shared):
    """`shared` is how much of a learner's luck on the held-out set is the same on every seed."""
    rng, trials, told_apart = np.random.default_rng(examples), 100, 0
    for _ in range(trials):
        luck = np.where(
            rng.random((6, 1, examples)) < shared, rng.random((6, 1, examples)), rng.random((6, seeds, examples))
        )
        rows = dict(zip("uvwxyz", (luck < 0.7).mean(2).tolist(), strict=True))
        (board,) = rank(Collection(made({"b": rows}, examples=examples * is_recorded)))
        told_apart += any(line.separated_from for line in board.tables[0].lines)
    assert told_apart <= stats.binom.ppf(0.99, trials, 0.05)


def test_a_run_records_how_many_examples_a_score_rests_on(tmp_path):
    stream = {"use": "class-split", "size": 7, "train_size": 20, "test_size": 30, "tasks": 3}
    run_here(tmp_path, ["knn"], stream=stream, metrics=["average-accuracy", "forward", "online"])
    found = records(tmp_path / "out")["knn", 1].named_measurements()
    assert {name: each.examples for name, each in found.items()} == {
        "average-accuracy": 90,
        "forward": 30,
        "online": 20,
    }


def test_other_scores_that_no_seed_changes_are_no_evidence():
    assert paired_difference(Cell((0.3,) * 5), Cell((0.1,) * 5)).p == 1
    assert paired_difference(Cell((0.3,) * 5, examples=1000), Cell((0.1,) * 5, examples=1000)).separated


def test_a_method_counts_by_its_best_row_whatever_the_rows_are_called():
    scores = {
        "first": {"ours-v1": steady(0.5), "ours-v2": steady(0.9), "cbp": steady(0.7), "bp": steady(0.1)},
        "second": {"ours": steady(0.9), "cbp": steady(0.7), "bp": steady(0.1)},
        "side": {"bp": steady(0.2)},
    }
    found = [
        r.replace(row=r.row.replace(learner=r.row.learner.replace(use=r.row.name.partition("-")[0])))
        for r in made(scores)
    ]
    (standing,) = standings(boards := rank(Collection(found)))
    layout = lay_out_standing(standing)
    assert (
        layout.verdict
        == "ours has the best mean rank over 2 benchmarks. The lead over every other method is significant."
    )
    assert rows_of(layout.fields)[0][:5] == ["1", "ours", "1.00", "90.1% ± 0.1 (ours-v2)", "90.1% ± 0.1"]
    assert "Not counted, for having too few of these rows: side." in layout.notes
    assert standing.apart == {("ours", "cbp"), ("ours", "bp"), ("cbp", "bp")}
    assert all(line.separated_from_next for board in boards[:2] for line in board.tables[0].lines[:-1])


def test_no_leader_is_named_and_none_is_bold_beside_a_better_method_that_is_left_out():
    layout = lay_out_standing(standings(rank(Collection(made(SCORES))))[0])
    assert layout.verdict.startswith("There is no overall leader: partial is not ranked on every benchmark, but beats")
    names = [entry.text for entry in layout.fields[1].entries]
    bold = {f.heading: names[row] for f in layout.fields for row, entry in enumerate(f.entries) if entry.is_best}
    assert bold == {"first": "partial", "second": "partial", "errors": "b"}


def test_mean_ranks_are_among_the_learners_that_have_every_benchmark(tmp_path):
    found = summary(write(tmp_path, made(SCORES)))
    assert list(found["a"]) == [
        "learner",
        "rank",
        "mean_rank",
        "mean_rank_low",
        "mean_rank_high",
        "groups",
        "note",
        *list(found["a"])[7:],
    ]
    assert {name: (row["rank"], row["mean_rank"], row["groups"]) for name, row in found.items()} == {
        "a": ("1", "1.5", "a"),
        "b": ("1", "1.5", "a"),
        "c": ("3", "3.0", "b"),
        "partial": ("", "", ""),
    }
    assert (found["partial"]["note"], found["partial"]["errors"]) == ("not ranked on errors", "")
    assert float(found["c"]["errors"]) == pytest.approx(np.mean(steady(0.9)))
    chosen = summary(tmp_path, *("--learner", "c", "--learner", "partial", "--benchmark", "first"))
    assert {name: row["mean_rank"] for name, row in chosen.items()} == {"partial": "1.0", "c": "2.0"}


def test_the_interval_is_a_bootstrap_over_seeds_and_one_seed_has_none(tmp_path):
    # b is ahead only in a resample that has none but its second seed: one in 27, which is over 2.5%.
    write(tmp_path, made({"first": {"a": [0.9, 0.5, 0.9], "b": [0.1, 0.6, 0.1], "c": [0, 0, 0]}}))
    ends = {name: (row["mean_rank_low"], row["mean_rank_high"]) for name, row in summary(tmp_path).items()}
    assert ends == {"a": ("1.0", "2.0"), "b": ("1.0", "2.0"), "c": ("3.0", "3.0")}
    assert (
        summary(tmp_path, "--seeds", "2")["b"] | {"rank": "1", "mean_rank_low": ""}
        == summary(tmp_path, "--seeds", "2")["b"]
    )


def test_an_entry_on_the_first_seeds_is_compared_on_those():
    scores = {"a": [0.5, 0.5, 0.5, 0.9, 0.9], "b": [0.1] * 5, "entry": [0.6] * 3}
    first, second = standings(rank(Collection(made({"x": scores, "y": scores}))))
    assert [(place.name, place.rank) for place in first.places] == [("a", 1), ("b", 2), ("entry", None)]
    assert [(place.name, place.rank) for place in second.places] == [("entry", 1), ("a", 2), ("b", 3)]
    assert [part.table.seeds for part in second.parts] == [[1, 2, 3]] * 2


def test_every_format_has_the_summary(tmp_path):
    write(tmp_path, made(SCORES))
    shown = {
        f: invoke("leaderboard", tmp_path, "--summary", "--format", f) for f in ("table", "md", "latex", "json", "html")
    }
    for text in shown.values():
        assert "There is no overall leader: partial is not ranked on every benchmark" in text
    assert shown["latex"].count(r"\begin{table}") == 1
    assert json.loads(shown["json"])["standings"][0]["rows"][2]["mean_rank"] == 3


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (("c", "a"), "a is better overall. Of 3 benchmarks, a is significantly better on 3."),
        (
            ("a", "b"),
            "Neither is shown to be better overall. Of 3 benchmarks, a is significantly better on 1, and b is",
        ),
        (
            ("partial", "a"),
            "partial is better overall. Of 2 benchmarks, partial is significantly better on 2. Not counted: 1",
        ),
    ],
)
def test_compare_opens_with_one_verdict(rows, verdict, tmp_path):
    assert invoke("compare", write(tmp_path, made(SCORES)), *rows).startswith(verdict)
