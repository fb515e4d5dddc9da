"""Who is called best, what is said beside a score, and the tables of --against and --across."""

import csv
import io
import json
import re

import pytest

import cl_bench
from cl_bench.board.formats.layouts import layouts
from cl_bench.board.formats.meanings import described
from cl_bench.board.formats.plotted import plotted
from cl_bench.board.formats.verdicts import first_in_brief, rank_in_brief
from cl_bench.records.model import Failure, Network, Published, Sweep
from cl_bench.registry.summaries import opening_comment
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from made_records import board_of, component, invoke, record, runs, shown, write
from support import run_here, write_suite


def around(name, level, **options):
    return runs(name, *(level + level**2 * shift for shift in (0, 0.001, 0.003, 0.002)), **options)


@pytest.mark.parametrize(
    ("benchmark", "flags", "expected"),
    [
        ({}, {}, {"joint", "replay-all"}),
        ({"reference": ["knn"]}, {}, {"knn"}),
        ({"reference": [], "learners": ["knn"]}, {"learners": ("joint",)}, {"joint"}),
    ],
)
def test_a_learner_that_keeps_every_example_is_a_reference_unless_the_benchmark_says(
    benchmark, flags, expected, tmp_path
):
    suite = write_suite(tmp_path, **{"learners": ["knn", "joint", "replay-all"]} | benchmark)
    assert {
        planned.row.name for planned in make_plan(suite, Options(**flags)).rows if planned.row.is_reference
    } == expected


def test_a_reference_is_shown_apart_and_is_never_first_or_bold():
    board = board_of([*around("joint", 0.9, row={"is_reference": True}), *around("a", 0.6), *around("b", 0.3)])
    (layout,), columns = layouts([board]), shown(board)
    assert (columns["rank"], columns["learner"], layout.apart) == (["1", "2", "-"], ["a", "b", "joint"], 2)
    assert (columns["score"][2], columns["given"][2]) == ("90.1% ± 0.1", "reference")
    assert [entry.is_best for entry in layout.fields[2].entries] == [True, False, False]
    assert first_in_brief(board) == "a, 60.1% ± 0.0: a clear lead"


@pytest.mark.parametrize(
    ("rows", "examples", "verdict", "brief", "ranks"),
    [
        ({"a": [0.9], "b": [0.1]}, 1000, "a is first on one seed", "may be chance", "1,2"),
        (
            {"a": [0.5, 0.62], "b": [0.3, 0.31], "c": [0.1, 0.12]},
            1000,
            "2 seeds are too few to tell a from any other row, even 56.0% from 11.0%.",
            "2 seeds are too few to tell it from any other row",
            "1,2,3",
        ),
        ({"a": [0.8] * 5, "b": [0.6] * 5}, 10, "The held-out examples are too few", "any other row", "1,2"),
        (
            {"a": [0.8, 0.81, 0.82], "b": [0.81, 0.8, 0.81], "c": [0.1, 0.11, 0.11]},
            1000,
            "A tie for first: the tests on 3 seeds do not tell a from b.",
            "tied with b",
            "1 ~,2,3",
        ),
    ],
)
def test_a_first_place_that_may_be_chance_says_so(rows, examples, verdict, brief, ranks):
    board = board_of([found for name, own in rows.items() for found in runs(name, *own, tasks=1, examples=examples)])
    assert layouts([board])[0].verdict.startswith(verdict)
    assert first_in_brief(board).endswith(brief)
    assert ",".join(shown(board)["rank"]) == ranks


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([[0.9], [0.1]], ["1 of 2, on one seed", "2 of 2, on one seed"]),
        ([[0.5, 0.62], [0.1, 0.12]], ["1 of 2, on too few seeds to tell", "2 of 2, on too few seeds to tell"]),
        (
            [[0.8, 0.81, 0.82], [0.81, 0.8, 0.81], [0.1, 0.11, 0.11]],
            ["1 of 3, tied for first", "2 of 3, tied for first", "3 of 3"],
        ),
    ],
)
def test_a_methods_page_ties_a_row_for_first_only_where_the_tests_can_tell_rows_apart(rows, said):
    records = [found for i, own in enumerate(rows) for found in runs(f"row-{i}", *own, tasks=1, examples=1000)]
    table = board_of(records).tables[0]
    assert [rank_in_brief(table, line) for line in table.lines] == said


def test_what_a_row_was_given_is_beside_its_score():
    small, large = (Network(name="mlp", parameters=count) for count in (100, 320))
    board = board_of(
        [
            *runs("large", 0.9, network=large, row={"boundaries": True}),
            *runs("keeper", 0.8, network=small, state_bytes=900, example_bytes=800),
            *runs("short", 0.95, network=small, tasks=10),
            *runs("failed", 0.7, failure=Failure(task=21, reason="NaN")),
        ]
    )
    columns = shown(board)
    assert list(columns)[2:5] == ["score", "given", "stored"]
    assert dict(zip(columns["learner"], zip(columns["score"], columns["given"], strict=True), strict=True)) == {
        "large": ("90.0%", "larger network, boundaries"),
        "keeper": ("80.0%", "keeps examples"),
        "short": ("95.0% (task 10)", "shorter"),
        "failed": ("", "failed"),
    }
    notes = " ".join(layouts([board])[0].all_notes)
    assert "has 3.2 times the parameters" in notes and "failed: failed at task 21, seed 1: NaN." in notes


@pytest.mark.parametrize(("score", "span"), [("last", "at task 100"), ("last-tenth", "over tasks 91 to 100")])
def test_a_caption_names_the_tasks_that_were_scored(score, span):
    board = board_of(runs("a", 0.5, 0.6, tasks=100, row={"score": score}))
    assert layouts([board])[0].subtitle.startswith(f"Scores {span}, as the mean ± standard deviation")
    assert plotted(board)["metrics"][0]["span"] == span


def test_the_page_is_given_numbers_that_round_as_the_table_does():
    board = board_of(runs("a", 0.125491, tasks=1) + runs("b", 0.123449, tasks=1) + runs("c", 0.0625, tasks=1))
    assert [curve["mean"] for curve in plotted(board)["metrics"][0]["curves"]] == [[0.125491], [0.1234], [0.0625]]
    assert shown(board)["score"] == ["12.5%", "12.3%", "6.3%"]


def test_a_published_value_is_beside_its_own_column_with_its_deviation():
    theirs = {"m": Published(mean=0.5, standard_error=0.01, seeds=9, source="Ann (2020)")}
    columns = shown(board_of(runs("a", 0.5, 0.52, row={"published": theirs, "stream_tasks": 20})))
    assert list(columns.items())[3] == ("published score", ["50.0% ± 3.0, agrees"])


def test_a_definition_has_its_parameters_values():
    metric = component("m").replace(
        summary="The `pooled` score `lags` behind, on `size`.", settings={"lags": [1, 5], "size": 2000}
    )
    assert described(metric) == "The pooled score 1 and 5 behind, on 2,000."


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("# A title that\n# goes on.\n# More.", "A title that goes on."),
        ("# A title\n# More.", "A title"),
        ("name: x", ""),
    ],
)
def test_a_suites_description_is_not_cut_off_at_a_lines_end(comment, expected):
    assert opening_comment(comment) == expected


@pytest.fixture
def swept(tmp_path):
    """Two methods with a buffer of 50, each also run at 50 and 200, and one that has no buffer."""
    made = around("plain", 0.3)
    for name, levels in {"er": (0.5, 0.9), "der": (0.6, 0.8)}.items():
        learners = {
            size: component(name).replace(identity=f"{name}{size}", settings={"buffer": size}) for size in (50, 200)
        }
        made += around(name, levels[0], row={"learner": learners[50]})
        for (size, learner), level in zip(learners.items(), levels, strict=True):
            row = {"learner": learner, "sweep": Sweep(of=name, values={"buffer": size})}
            made += around(f"{name} buffer={size}", level, row=row)
    return write(tmp_path, made)


def table(folder, *flags):
    return list(csv.DictReader(io.StringIO(invoke("leaderboard", folder, "--format", "csv", *flags))))


def ranks(rows):
    return {row["learner"]: row["rank"] for row in rows if row["rank"]}


def test_a_sweep_is_ranked_only_if_its_row_is_named_and_no_run_twice(swept):
    assert ranks(table(swept)) == {"der": "1", "er": "2", "plain": "3"}
    named = table(swept, "--learner", "er", "--learner", "er buffer=200", "--learner", "er buffer=50")
    assert ranks(named) == {"er buffer=200": "1", "er": "2"}
    assert named[2]["note"] == "the same run as er"
    assert re.findall(r"(?m)^b\b.*", invoke("leaderboard", swept)) == ["b", "b, across buffer"]


def test_across_ranks_within_each_column(swept):
    rows = {row["learner"]: row for row in table(swept, "--across", "buffer")}
    found = {name: (row["buffer=50 rank"], row["buffer=200 rank"], row["buffer=200"][:4]) for name, row in rows.items()}
    assert found == {"der": ("1", "2", "0.80"), "er": ("2", "1", "0.90")}
    text = invoke("leaderboard", swept, "--across", "buffer", "--format", "md")
    assert "| er | 50.0% ± 0.0 (2) | **90.1% ± 0.1 (1)** |" in text and "do not set buffer: plain." in text
    (across,) = json.loads(invoke("leaderboard", swept, "--across", "buffer", "--format", "json"))["benchmarks"][0][
        "across"
    ]
    assert [(column["value"], column["rows"][0]["line"]) for column in across["columns"]] == [(50, "der"), (200, "er")]


def test_rows_that_were_written_out_share_a_line_across_their_parameter(tmp_path):
    learners = {
        size: component("er").replace(identity=str(size), settings={"buffer": size}, passed=["buffer"] * (size == 200))
        for size in (200, 500)
    }
    write(
        tmp_path,
        [record("unused", 1, 0.9, row={"learner": component("unused").replace(settings={"buffer": 500})})]
        + [record(f"er-{size}", 1, size / 1000, row={"learner": each}) for size, each in learners.items()],
    )
    (row,) = table(tmp_path, "--across", "buffer")
    assert (row["learner"], row["buffer=200"], row["buffer=500"]) == ("er-200, er-500", "0.2", "0.5")


@pytest.mark.parametrize("format", ["table", "md", "latex", "html"])
def test_against_marks_each_score_in_every_format(format, swept):
    text = invoke("leaderboard", swept, "--against", "er", "--format", format).replace("$-$", "-")
    assert re.search(r"60\.1\S* \S+ 0\.0 \(\+\)", text) and re.search(r"30\.0\S* \S+ 0\.0 \(-\)", text)
    assert "(+) is significantly better than er" in text
    text = invoke("leaderboard", swept, "--against", "er", "--across", "buffer", "--format", format).replace("$-$", "-")
    assert re.search(r"80\.1\S* \S+ 0\.1 \(2\) \(-\)", text)


def test_against_is_corrected_for_its_own_tests_alone(tmp_path):
    made = runs("base", 0.5, 0.5, 0.5) + runs("near", 0.59, 0.6, 0.61)  # p = 0.0033
    write(tmp_path, made + [found for n in range(6) for found in runs(f"r{n}", 0.1 + n / 100, 0.5, 0.3)])
    assert table(tmp_path)[0]["separated_from_next"] == "False"
    near = table(tmp_path, "--against", "base")[0]
    assert (near["verdict"], float(near["p"])) == ("better", pytest.approx(7 * 0.00332, rel=0.01))
    scores = json.loads(invoke("leaderboard", tmp_path, "--against", "base", "--format", "json"))
    assert scores["benchmarks"][0]["tables"][0]["rows"][0]["scores"]["score"]["verdict"] == "better"


def test_figures_have_the_marks(swept):
    results = cl_bench.read(swept)
    for kind in ("curves", "cost"):
        legend = results.plot(kind, against="er").subfigs[0].legends[0]
        assert [text.get_text().strip() for text in legend.texts][:3] == ["der (+)", "er", "plain (-)"]
    assert [text.get_text() for text in results.plot(across="buffer", against="er").axes[0].texts] == ["(+)", "(-)"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--against", "ere"], "--against: no row 'ere'. Closest: 'er'"),
        (["--across", "bufer"], "there is no parameter 'bufer'. Closest: 'buffer'"),
        (["--across", "buffer", "--summary"], "only one of them"),
    ],
)
def test_a_wrong_row_or_parameter_is_refused(flags, message, swept):
    with pytest.raises(cl_bench.InputError, match=message):
        invoke("leaderboard", swept, *flags)


def test_a_benchmarks_note_is_under_its_tables_and_figures(tmp_path):
    results = run_here(tmp_path, ["knn"], note="Too short\n to tell.")
    for format in ("table", "md", "latex", "json", "html"):
        assert "Too short to tell." in results.table(format)
    assert "Too short to tell." in results.plot().subfigs[0].legends[0].get_title().get_text()


def test_a_benchmark_that_is_named_is_shown_alone_among_the_published(tmp_path):
    flags = "--benchmark", "scr", "--learner", "knn", "--tasks", 1, "--with-published", "--debug"
    text = invoke("run", "paper", *flags, "--out", tmp_path) + (tmp_path / "leaderboard.md").read_text("utf-8")
    assert "query-only" in text and "permuted-mnist" not in text
