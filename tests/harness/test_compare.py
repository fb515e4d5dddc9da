"""`clbench compare`, on records made by hand."""

import pytest
from scipy import stats

import cl_bench
from cl_bench.board.comparing import compare
from cl_bench.records import merge
from cl_bench.records.model import Failure, Schedule
from made_records import invoke, record, runs, with_metric, write


def compared(records, first="a", second="b", at=None):
    (comparison,) = compare(merge.Collection(records), first, second, at)
    return comparison


def test_the_interval_is_the_paired_t_interval():
    a, b = [0.52, 0.71, 0.93, 0.6], [0.5, 0.7, 0.9, 0.56]
    (contrast,) = compared(runs("a", *a) + runs("b", *b)).contrasts
    assert contrast.difference.mean == pytest.approx(0.025)
    assert contrast.difference.interval == pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))
    assert (contrast.better, contrast.verdict) == ("a", "a is better")


@pytest.mark.parametrize(
    ("a", "b", "better", "verdict"),
    [
        ([5, 6.1, 7], [1, 2, 3], "lower", "b is better"),
        ([1, 2, 3], [5, 6.1, 7], "lower", "a is better"),
        ([1, 2, 3], [5, 6.1, 7], "higher", "b is better"),
        ([1, 9, 3], [2, 2, 2], "higher", "the seeds cannot tell them apart"),
        ([1, 2, 3], [1, 2, 3], "higher", "the seeds cannot tell them apart"),
        ([100], [1], "higher", "one seed tells nothing"),
    ],
)
def test_verdicts(a, b, better, verdict):
    (contrast,) = compared(runs("a", *a, better=better) + runs("b", *b, better=better)).contrasts
    assert (contrast.verdict, contrast.better) == (verdict, verdict[0] if verdict.endswith("better") else None)


def test_only_a_scores_own_value_is_called_better():
    records = [with_metric(r, "size", {"": 2 + r.seed / 1000}, role="diagnostic") for r in runs("a", 1, 1)]
    records += [with_metric(r, "size", {"": 5}, role="diagnostic") for r in runs("b", 1, 1)]
    records = [
        with_metric(r, "gap", dict.fromkeys(["", "steps"], ord(r.row.name) * (1 + r.seed / 1e4))) for r in records
    ]
    records = [with_metric(r, "lent", {"": 1} if r.row.name == "a" else "takes no support") for r in records]
    assert [(c.column.name, c.better, c.verdict) for c in compared(records).contrasts[1:]] == [
        ("size", None, "b is higher (a diagnostic)"),
        ("gap", "a", "a is better"),
        ("gap/steps", None, "b is higher"),
        ("lent", None, "no comparison"),
    ]


def test_it_uses_the_horizon_and_seeds_that_the_two_share_whatever_other_rows_have():
    records = runs("a", *[lambda t: t] * 3, tasks=100) + runs("b", 0, 1, tasks=30) + runs("c", 0, tasks=2)
    found = compared(records)
    assert (found.horizon, found.seeds, found.contrasts[0].first.scores) == (30, [1, 2], (29, 29))
    assert found.notes == ["a has run further, to task 100.", "Left out: seed 3, which only a has."]
    assert compared(records, at=10).contrasts[0].difference.mean == 9.5


def test_a_horizon_moves_down_to_one_that_both_measured():
    schedule = Schedule(every=10)
    found = compared(runs("a", 1, tasks=40, schedule=schedule) + runs("b", 0, tasks=40, schedule=schedule), at=25)
    assert (found.horizon, found.notes[0][:34]) == (20, "Moved down from task 25 to task 20")


def test_a_failed_seed_is_never_left_out_to_make_a_comparison():
    failed = record("b", 3, 1, failure=Failure(task=21, reason="NaN", diverged=True), horizon=30)
    records = [*runs("a", 0, 0, 0, tasks=30), *runs("b", 1, 1, tasks=30), failed]
    found = compared(records)
    assert (found.contrasts, found.notes[0]) == ([], "b: diverged at task 21, seed 3: NaN")
    assert compared(records, at=20).seeds == [1, 2, 3]


def test_what_cannot_be_compared_says_why():
    elsewhere = {"benchmark": "other"}
    records = [record("a", 1, 1), record("b", 2, 1), record("a", 1, 1, row=elsewhere), record("c", 1, 1, row=elsewhere)]
    notes = [found.notes for found in compare(merge.Collection(records), "a", "b")]
    assert notes == [["They have run no seed in common."], ["No row b."]]
    for names, message in [("aa", "two different rows"), ("bc", "no benchmark has both"), ("ax", "Known: a, b, c")]:
        with pytest.raises(cl_bench.InputError, match=message):
            compare(merge.Collection(records), *names)


def test_the_command_compares_a_local_row_with_a_published_one(tmp_path, monkeypatch):
    write(tmp_path / "shipped" / "suite", runs("[b]", 0.5, 0.6, 0.7))
    monkeypatch.setattr(merge, "files", lambda package: tmp_path / "shipped")
    local = write(tmp_path / "local", runs("a", 0.6, 0.71, 0.82))
    lines = invoke("compare", local, "a", "[b]", "--with-published", "--at", 10).splitlines()
    assert lines[0] == "a is better overall. Of 1 benchmark, a is significantly better on 1."
    assert lines[4].startswith("At task 10, seeds 1, 2, 3. The difference is a minus [b], in percentage points")
    assert " ".join(lines[7].split()) == "score 71.0% ± 11.0 60.0% ± 10.0 +11.0 +8.52 to +13.5 0.0027 a is better"
    assert lines[8] == "[b]: published."
