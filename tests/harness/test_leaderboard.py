"""Ranking and its outputs, on records made by hand."""

import csv
import io
import json
import math
import re
import shutil

import pytest
from scipy import stats

import cl_bench
from cl_bench.board.formats.curves import curve
from cl_bench.board.formats.html import to_html
from cl_bench.board.formats.markdown import to_markdown
from cl_bench.board.formats.rows import leaderboard, to_csv
from cl_bench.board.formats.saving import save_boards
from cl_bench.board.formats.styles import style_at
from cl_bench.board.formats.verdicts import table_verdict
from cl_bench.board.numbers import size
from cl_bench.board.ranking import rank
from cl_bench.records import merge
from cl_bench.records.model import Failure, Schedule
from cl_bench.records.text import read_record
from made_records import board_of, invoke, on_a_terminal, record, runs, shown, with_metric, write
from support import clbench


def standings(table):
    return [(line.entrant.name, line.rank, line.reason) for line in table.lines]


def cell(board, line=0, table=0):
    return board.tables[table].lines[line].cells[board.ranked_on]


def test_a_score_is_the_mean_of_the_last_tenth_and_then_over_seeds():
    board = board_of(runs("a", lambda t: t, lambda t: 3 * t, tasks=30))
    assert cell(board).scores == (29, 87)  # Tasks 28 to 30: task 27 is not after 0.9 H.
    assert (cell(board).mean, cell(board).std) == (58, pytest.approx(29 * math.sqrt(2)))
    assert cell(board_of(runs("a", 1))).std is None


def test_only_scheduled_evaluations_and_the_last_count():
    board = board_of(runs("a", lambda t: t, tasks=103, schedule=Schedule(every=5), extra=[97, 103]))
    assert cell(board).scores == (pytest.approx((95 + 100 + 103) / 3),)


@pytest.mark.parametrize(("better", "expected"), [("higher", "c1 d1 b3 a4"), ("lower", "a1 b2 c3 d3")])
def test_order_follows_the_metrics_direction_and_ties_share_a_rank(better, expected):
    records = [record(name, 1, score, better=better) for name, score in zip("abcd", (1, 2, 3, 3), strict=True)]
    assert " ".join(f"{name}{place}" for name, place, _ in standings(board_of(records).tables[0])) == expected


@pytest.mark.parametrize("gap", [0.1, 0.24, 0.26, 1.0])
def test_separation_is_the_paired_t_test(gap):
    worse, better = [1, 5, 9], [0.9 + gap, 5 + gap, 9.1 + gap]
    first, _ = board_of(runs("a", *better) + runs("b", *worse)).tables[0].lines
    assert first.separated_from_next == (stats.ttest_rel(better, worse).pvalue < 0.05) == (gap > 0.25)


def test_rows_that_cannot_be_compared_are_listed_below_with_their_reasons():
    failure = Failure(task=21, reason="predict returned NaN", diverged=True)
    records = [
        *runs("short", 0.9, 0.9, tasks=10),
        *runs("one seed", 0.8),
        record("lucky", 1, 1.0),
        record("lucky", 2, 1.0, failure=failure, horizon=50),
        *runs("whole", lambda t: t / 100, lambda t: t / 100),
    ]
    first, second = (board := board_of(records)).tables
    assert standings(first) == [
        ("whole", 1, ""),
        ("lucky", None, "diverged at task 21, seed 2: predict returned NaN"),
        ("one seed", None, "lacks seed 2"),
        ("short", None, "shorter: reached task 10"),
    ]
    assert (table_verdict(board, first), "its rank says nothing" in first.notes[-1]) == (
        "Only whole is ranked here.",
        True,
    )
    assert (second.horizon, second.seeds) == (10, [1])
    assert standings(second) == [("short", 1, ""), ("one seed", 2, ""), ("whole", 3, "")]
    assert (cell(board, 2, table=1).mean, second.lines[2].train_seconds) == (0.1, 10)
    assert standings(board_of(records, at=20).tables[0])[0] == ("lucky", 1, "")


def test_a_horizon_moves_down_to_one_that_all_have_measured():
    schedule = Schedule(every=10)
    records = runs("a", lambda t: t, tasks=40, schedule=schedule) + runs(
        "b", 0, tasks=25, schedule=schedule, extra=[25]
    )
    (table,) = board_of(records, at=25).tables
    assert (table.horizon, standings(table)) == (20, [("a", 1, ""), ("b", 2, "")])
    assert table.notes == ["Moved down from task 25 to task 20, the nearest that all have measured."]
    assert standings(board_of(records, at=5).tables[0])[0] == ("a", None, "not measured at task 5")


def test_other_streams_and_other_settings_are_never_mixed():
    records = [record("a", 1, 1), record("a", 2, 2, settings="x"), record("a", 1, 3, stream="other")]
    first, second = rank(merge.Collection(records))
    assert (first.benchmark, second.benchmark) == ("b (s)", "b (other)")
    assert len({entrant.name for entrant in first.entrants}) == 2


def test_merging_keeps_the_longer_record_and_refuses_a_disagreement(tmp_path):
    short, long = write(tmp_path / "short", runs("a", 1, tasks=5)), write(tmp_path / "long", runs("a", 1, 2))
    assert [found.tasks for found in merge.collect([short, long, long], print).records] == [20, 20]
    other = write(tmp_path / "other", runs("a", lambda t: 1 + (t == 3) * 1e-12, tasks=5))
    with pytest.raises(cl_bench.InputError, match=r"disagree: score at task 3 is 1.0 in one and 1.000000000001"):
        merge.collect([long, other], print)


def test_a_local_record_wins_over_a_published_one_with_a_note(tmp_path, monkeypatch):
    write(tmp_path / "suite", runs("a", 0.5) + runs("b", 0.6))
    monkeypatch.setattr(merge, "files", lambda package: tmp_path)
    (board,) = rank(merge.with_published(merge.Collection(runs("a", 0.7)), ["suite"], print))
    assert [(line.entrant.name, line.note) for line in board.tables[0].lines] == [
        ("a", "local run in place of the published one"),
        ("b", "published"),
    ]
    assert cell(board).mean == 0.7


def test_a_published_folder_named_beside_a_local_one_yields_too(tmp_path, monkeypatch):
    published = write(tmp_path / "shipped" / "suite", runs("a", 0.5) + runs("b", 0.6))
    monkeypatch.setattr(merge, "files", lambda package: published.parent)
    text = invoke("leaderboard", published, write(tmp_path / "local", runs("a", 0.75)), "--format", "csv")
    assert [(row["learner"], row["mean"], row["note"]) for row in csv.DictReader(io.StringIO(text))] == [
        ("a", "0.75", "local run in place of the published one"),
        ("b", "0.6", "published"),
    ]


def test_each_record_is_read_once_and_published_ones_alone_are_not_called_local(tmp_path, monkeypatch):
    published = write(tmp_path / "shipped" / "suite", runs("a", 0.5) + runs("b", 0.6))
    clone, local = shutil.copytree(published, tmp_path / "clone"), write(tmp_path / "local", runs("c", 0.7))
    monkeypatch.setattr(merge, "files", lambda package: published.parent)
    read = []
    monkeypatch.setattr("cl_bench.records.folder.read_record", lambda path: read.append(path.name) or read_record(path))
    assert len(merge.gather([clone, published, local], True, pytest.fail).published) == 2
    assert len(read) == len(set(read)) == 3
    assert not merge.gather([clone], True, pytest.fail).superseding


def test_no_two_rows_share_a_colour_or_differ_by_colour_alone():
    styles = list(map(style_at, range(200)))
    assert len({style.colour for style in styles}) == 200
    assert len({(style.marker, style.dash) for style in styles[:32]}) == 32


def test_saving_deletes_only_its_own_stale_figures(tmp_path):
    save_boards([board_of([record(f"row {i}", 1, i / 100, row={"benchmark": "old"}) for i in range(20)])], tmp_path)
    (tmp_path / "figures" / "mine.png").write_bytes(b"\x89PNG")
    assert (tmp_path / "figures" / "old.score.png").exists()
    save_boards([board_of(runs("a", 1))], tmp_path)
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == ["b.score.png", "mine.png"]


def test_a_row_shows_how_its_settings_were_chosen_and_what_it_stores():
    tuned = [record("a", seed, 0.9, state_bytes=stored) for seed, stored in ((1, 900), (2, 1_234_567))]
    records = [found.replace(row=found.row.replace(chosen="tuned on 12")) for found in tuned]
    records += runs("old", 0.8, 0.8) + runs("unsaved", 0.7, 0.7, state_bytes=50, cannot_resume="it holds a socket")
    board = board_of(records)
    assert shown(board)["stored"] == ["1.23 MB", "unknown", "unknown"]
    assert shown(board)["settings"] == ["tuned on 12", "unknown", "unknown"]
    lines = to_csv(*leaderboard([board])).splitlines()
    assert [line.split(",")[14:16] for line in lines[:3]] == [
        ["chosen", "state_bytes"],
        ["tuned on 12", "1234567"],
        ["", ""],
    ]
    caveat = "Stored bytes are those at the end of each run"
    assert (caveat in to_markdown([board]), caveat in to_markdown([board_of(records, at=5)])) == (False, True)


EPYC = {"cpu": "EPYC", "cpu_model": "25/1", "device": "cpu"}


@pytest.mark.parametrize(
    ("environments", "is_mixed", "named"),
    [
        ([EPYC | {"torch": "another"}], False, "EPYC, family/model 25/1"),
        ([{"cpu": "EPYC", "device": "cpu"}], False, "EPYC"),
        ([], False, "unknown"),
        ([EPYC | {"cpu_model": "26/2"}], True, "EPYC, family/model 26/2"),
        ([EPYC | {"device": "cuda"}], True, "EPYC, family/model 25/1, cuda"),
        ([EPYC, {"cpu": "<Xeon>"}], True, "&lt;Xeon&gt;; EPYC, family/model 25/1"),
    ],
)
def test_times_from_different_hardware_are_flagged_and_the_page_names_it(environments, is_mixed, named):
    board = board_of(runs("a", 0.9, 0.9, environments=[EPYC]) + runs("b", 0.8, 0.8, environments=environments))
    assert ("different hardware" in to_markdown([board])) == is_mixed
    assert re.findall("<dt>Ran on</dt><dd>(.*?)</dd>", to_html([board])) == ["EPYC, family/model 25/1", named]


@pytest.mark.parametrize(("count", "text"), [(0, "0 B"), (999, "999 B"), (24_174, "24.2 kB"), (999_999, "1.00 MB")])
def test_sizes(count, text):
    assert size(count) == text


def test_a_curve_is_the_mean_and_deviation_over_seeds():
    board = board_of(runs("a", lambda t: t, lambda t: 3 * t, tasks=1000))
    found = curve(board.entrants[0], board.ranked_on, [1, 2], 3)
    assert (found.tasks.tolist(), found.mean.tolist()) == ([1, 2, 3], [2, 4, 6])
    assert found.std == pytest.approx([math.sqrt(2) * t for t in (1, 2, 3)])
    assert curve(board.entrants[0], board.ranked_on, [1, 2], None).mean[:2].tolist() == [11, 31]


NAMES = ["../a/b", "[red]x[/red] :smile:", "a|b *c* <i>", "=1+1", "naïve, 学习", "$\\frac$", "_hidden"]


def test_names_stay_text(tmp_path):
    records = [record(name, 1, 1 - index / 10) for index, name in enumerate(NAMES)]
    out, board = write(tmp_path / "deep" / "out", records), board_of(records)
    save_boards([board], out)
    assert {path.parent for path in tmp_path.rglob("*.json")} == {out / "records"}
    assert (out / "figures" / "b.score.png").read_bytes().startswith(b"\x89PNG")

    assert all(name in on_a_terminal(board, 200) for name in NAMES)
    markdown = to_markdown([board])
    assert "| a\\|b \\*c\\* &lt;i&gt; | 80.0% |" in markdown
    assert "| \\[red\\]x\\[/red\\] :smile: |" in markdown
    rows = csv.DictReader(io.StringIO((out / "leaderboard.csv").read_text("utf-8")))
    assert [row["learner"] for row in rows] == [name.replace("=", "'=") for name in NAMES]

    plain = clbench("leaderboard", out, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert plain.isascii()
    assert "na\\xefve" in plain
    assert "学习" in clbench("export", out, env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize("width", [50, 80, 120])
def test_a_terminal_has_one_table_that_fits_and_a_flag_for_the_rest(width):
    made = runs("a-long-learner", 0.5, 0.7, state_bytes=1234, row={"boundaries": True})
    for index in range(6):
        made = [with_metric(found, f"another-score-{index}", {"": index}) for found in made]
    fitted, wide = (on_a_terminal(board_of(made), width, wide=wide) for wide in (False, True))
    assert max(map(len, (fitted + wide).splitlines())) <= width
    (line,) = (line for line in fitted.splitlines() if line.startswith("1 "))
    assert line.split()[1:6] == ["a-long-learner", "60.0%", "±", "14.1", "boundaries"]
    assert ("--wide also shows" in fitted, "--wide" in wide, "(torch)" in wide) == (True, False, True)


def test_the_csv_formats(tmp_path):
    out = write(tmp_path, runs("a", 1 / 3, 1 / 3, tasks=2) + runs("b", 0.25, tasks=1))
    assert clbench("export", out).stdout.splitlines()[:2] == [
        "benchmark,learner,seed,task,metric,value,batch",
        f"b,a,1,1,score,{1 / 3!r},",
    ]
    clbench("leaderboard", out, "--format", "csv", "--output", tmp_path / "board.csv")
    assert [row[:8] for row in csv.reader((tmp_path / "board.csv").read_text().splitlines())] == [
        ["benchmark", "learner", "metric", "tasks", "seeds", "mean", "std", "rank"],
        ["b", "a", "score", "2", "2", repr(1 / 3), "0.0", "1"],
        ["b", "b", "score", "1", "1", "0.25", "", ""],
    ]
    assert json.loads(next((out / "records").iterdir()).read_text())["status"] == "done"
