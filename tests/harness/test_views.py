"""Choosing and naming what is shown, and the figures."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

import cl_bench
from cl_bench.board.plots.against_cost import front
from made_records import board_of, invoke, on_a_terminal, runs, with_metric, write
from support import run_here, values

SPLIT = {"use": "class-split", "size": 7, "train_size": 60, "test_size": 30, "tasks": 3}


@pytest.fixture
def folder(tmp_path):
    made = []
    for benchmark in ("x", "y"):
        for name, level in (("a", 0.9), ("b=1", 0.5), ("c", 0.1)):
            found = runs(name, level, level + 0.02, level + 0.07, stream=benchmark, row={"benchmark": benchmark})
            made += [with_metric(with_metric(one, "loss", {"": level}), "rank", {"": 3}, "diagnostic") for one in found]
    return write(tmp_path / "out", made)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    rows = [{"use": "replay", "hidden": [8], "lr": 0.3}, "knn", "nearest-class-mean"]
    metrics = ["average-accuracy", "accuracy-matrix", "backward", "retention"]
    sweep = {"replay": {"buffer": [100, 5, 20]}}
    return run_here(tmp_path_factory.mktemp("swept"), rows, stream=SPLIT, metrics=metrics, seeds=[1, 2], sweep=sweep)


CHOICE = ["--benchmark", "y", "--learner", "b=1", "--learner", "c", "--metric", "loss", "--seeds", "1-2"]
CHOICE += ["--label", "b=1=Ours & co", "--label", "loss=Error", "--label", "y=Digits"]


@pytest.mark.parametrize("format", ["table", "md", "latex", "html"])
def test_rows_columns_benchmarks_and_seeds_are_chosen_and_named(format, folder):
    text = invoke("leaderboard", folder, "--format", format, *CHOICE, "--column", "none")
    text = text.partition("<main>")[2].partition("</main>")[0] if format == "html" else text
    for part in ("Digits", "seeds 1, 2", "Ranked on Error", "Ours ", "0.500"):
        assert part in text
    for part in ("90.", "0.900", ">training time<" if format == "html" else "training time"):
        assert part not in text
    assert format != "latex" or text.count(r"\begin{table}") == 1


def test_so_they_are_in_csv_json_and_export(folder):
    rows = list(csv.DictReader(io.StringIO(invoke("leaderboard", folder, "--format", "csv", *CHOICE))))
    assert [(*tuple(row.values())[:5], row["rank"]) for row in rows] == [
        ("Digits", "c", "Error", "20", "2", "1"),
        ("Digits", "Ours & co", "Error", "20", "2", "2"),
    ]
    (board,) = json.loads(invoke("leaderboard", folder, "--format", "json", *CHOICE))["benchmarks"]
    assert (board["name"], list(board["tables"][0]["rows"][1]["scores"])) == ("Digits", ["Error"])
    assert "--benchmark y --learner b=1 --seeds 1,2" in board["learners"][1]["command"]
    exported = list(csv.reader(io.StringIO(invoke("export", folder, *CHOICE))))[1:]
    assert len(exported) == 2 * 2 * 20
    assert {(row[0], row[1], row[2], row[4]) for row in exported} == {
        ("Digits", name, seed, "Error") for name in ("c", "Ours & co") for seed in "12"
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--learner", "aa"], "--learner: no row 'aa'. Closest: 'a'"),
        (["--benchmark", "z"], "--benchmark: no benchmark 'z'"),
        (["--metric", "los"], "--metric: no metric 'los'. Closest: 'loss'"),
        (["--seeds", "3-4"], "--seeds: no seed '4'"),
        (["--column", "note"], "--column: no column 'note'"),
        (["--label", "a"], "takes ROW=TEXT"),
        (["--label", "d=D"], "no row, benchmark or metric 'd'"),
        (["--label", "a=c"], "would both be called 'c'"),
    ],
)
def test_a_wrong_choice_is_refused(flags, message, folder):
    with pytest.raises(cl_bench.InputError, match=message):
        invoke("leaderboard", folder, *flags)


def test_the_terminal_has_the_score_first_fits_and_keeps_diagnostics_for_a_request(folder):
    assert "3.00" not in invoke("leaderboard", folder)
    assert "3.00" in invoke("leaderboard", folder, "--diagnostics")
    made = [
        with_metric(found, "rank", {"": 3}, "diagnostic") for found in runs("a", 0.5, 0.6, row={"boundaries": True})
    ]
    made = [found.replace(row=found.row.replace(metrics=dict(reversed(found.row.metrics.items())))) for found in made]
    lines = on_a_terminal(board_of(made), 70, diagnostics=True).splitlines()
    assert max(map(len, lines)) <= 70
    assert next(line for line in lines if line.startswith("rank")).split()[:4] == ["rank", "learner", "score", "given"]
    assert "boundaries: told of task boundaries." in lines


def test_a_column_that_is_not_like_for_like_says_so_and_has_no_best(swept):
    lent = swept.leaderboard[swept.leaderboard.lent]
    assert list(zip(lent.learner, lent.metric, strict=True)) == [("knn", "backward")]
    text = swept.table("latex", metric="backward", column="none", learner=["knn", "nearest-class-mean"])
    assert (" (lent)" in text, "Not like for like: backward" in text, r"\textbf" in text) == (True, True, False)
    alike = swept.table("latex", metric="backward", learner="replay")
    assert ("lent" in alike, r"\textbf" in alike) == (False, True)
    assert "not like for like: only knn was lent" in invoke("compare", swept.out, "knn", "nearest-class-mean")


def test_extra_values_have_their_own_unit_and_direction(swept):
    extra = swept.leaderboard[swept.leaderboard.metric == "accuracy-matrix/task-1"]
    assert set(zip(extra.unit, extra.better, strict=True)) == {("accuracy", "higher")}
    assert f"{100 * extra['mean'].max():.1f}% ±" in swept.table(metric="accuracy-matrix/task-1")


def test_stored_is_split_into_model_and_examples(swept):
    rows = swept.leaderboard.drop_duplicates("learner").set_index("learner")
    each = 49 + 8
    expected = {"replay buffer=5": 5 * each, "replay buffer=20": 20 * each, "knn": 1000 * each, "nearest-class-mean": 0}
    assert rows.example_bytes[list(expected)].to_dict() == expected
    assert (rows.model_bytes + rows.example_bytes == rows.state_bytes).all()
    assert list(rows.reset_index().columns[-3:]) == ["lent", "data_warnings", "buffer"]


@pytest.mark.parametrize(("declared", "expected"), [(None, None), (("kept",), 3 * 20 * 20 * 4), ((), 0)])
def test_what_may_be_examples_is_unknown_unless_the_learner_says(declared, expected, tmp_path):
    class Keeps(cl_bench.Learner):
        example_attributes = declared

        def __init__(self, problem, seed):
            self.kept = []

        def learn(self, x, y):
            self.kept.append(x.clone())

        def predict(self, x):
            return x[:, :1]

    results = run_here(tmp_path, [], {"learner": Keeps, "tasks": 3})
    assert results.leaderboard.example_bytes.replace({np.nan: None}).tolist() == [expected]


@pytest.mark.parametrize("key", [np.int64, lambda number: (number, "batch")])
def test_examples_under_keys_of_any_kind_are_all_counted(key, tmp_path):
    class Keeps(cl_bench.Learner):
        example_attributes = ("kept",)

        def __init__(self, problem, seed):
            self.kept = {}

        def learn(self, x, y):
            self.kept[key(len(self.kept))] = x.clone()

        def predict(self, x):
            return x[:, :1]

    results = run_here(tmp_path, [], {"learner": Keeps, "tasks": 3})
    assert results.leaderboard.example_bytes.tolist() == [3 * 20 * 20 * 4]


def test_copies_of_weights_that_only_an_optimiser_names_first_are_no_examples(tmp_path):
    rows = [{"use": name, "boundaries": True, "hidden": [5]} for name in ("ewc", "si")]
    assert run_here(tmp_path, rows, stream=SPLIT).leaderboard.example_bytes.tolist() == [0, 0]


@pytest.mark.parametrize(("size", "expected"), [(999_990, 300), (900_000, None)])
def test_a_seed_that_lacks_the_split_takes_that_of_a_seed_of_the_same_size(size, expected):
    old, new = runs("a", 0.5, 0.6)
    found = [old.replace(state_bytes=10**6, example_bytes=None), new.replace(state_bytes=size, example_bytes=300)]
    assert board_of(found).tables[0].lines[0].example_bytes == expected


def lines_of(figure):
    return [line.get_xydata().tolist() for line in figure.axes[0].lines]


def test_the_figures_hold_the_records_numbers(swept):
    found, board = values(swept), swept.leaderboard.set_index(["learner", "metric"])["mean"]

    def mean(learner, metric, task):
        return np.mean([found[learner, seed, metric, task, 0] for seed in (1, 2)])

    curve = lines_of(swept.plot(learner="knn"))[0]
    np.testing.assert_allclose(curve, [[t, mean("knn", "average-accuracy", t)] for t in (1, 2, 3)])
    matrix = swept.plot("matrix", learner="knn").axes[0].collections[0].get_array().filled(-1)
    expected = [[mean("knn", f"accuracy-matrix/task-{j}", t) if j <= t else -1 for j in (1, 2, 3)] for t in (1, 2, 3)]
    np.testing.assert_allclose(matrix, expected)
    sweep = [[size, board[f"replay buffer={size}", "average-accuracy"]] for size in (5, 20, 100)]
    np.testing.assert_allclose(lines_of(swept.plot("sweep"))[0], [*sweep, [500, board["replay", "average-accuracy"]]])
    stored = swept.leaderboard.set_index("learner").state_bytes["knn"].iloc[0] / 1e6
    assert lines_of(swept.plot("cost", learner="knn", column="stored"))[0] == [
        [stored, board["knn", "average-accuracy"]]
    ]
    names = [label.get_text().partition(" [")[0] for label in swept.plot("ranks").axes[0].get_yticklabels()]
    assert names == swept.summary().learner.tolist()


def test_the_front_has_the_rows_that_nothing_cheaper_beats():
    points = [(3, 0.7), (1, 0.5), (2, 0.4), (3, 0.9), (4, 0.9), (1, 0.2)]
    assert (front(points, "higher"), front(points, "lower")) == ([(1, 0.5), (3, 0.9)], [(1, 0.2)])


def test_the_command_writes_vectors_at_a_columns_width_and_the_same_bytes_as_python(swept, tmp_path):
    for ending in ("pdf", "svg", "png"):
        invoke("plot", swept.out, "--kind", "sweep", "--label", "replay=$5 ER", "--output", tmp_path / f"a.{ending}")
        cl_bench.read(swept.out).plot("sweep", tmp_path / f"b.{ending}", label={"replay": "$5 ER"})
        assert (tmp_path / f"a.{ending}").read_bytes() == (tmp_path / f"b.{ending}").read_bytes()
    pdf, svg = (tmp_path / "a.pdf").read_bytes(), (tmp_path / "a.svg").read_text()
    assert (b"/MediaBox [ 0 0 234 " in pdf, b"/Type3" in pdf, b"/Subtype /Image" in pdf) == (True, False, False)
    assert "$5 ER [a]</text>" in svg
    assert Image.open(tmp_path / "a.png").width == 975
    cl_bench.read(swept.out).plot("sweep", label={"replay": "$5 ER"}).savefig(
        tmp_path / "c.svg", metadata={"Date": None}
    )
    assert (tmp_path / "c.svg").read_text() == svg


def test_a_row_keeps_its_colour_whichever_others_are_drawn(folder):
    def colours(**choices):
        legend = cl_bench.read(folder).plot(**choices).subfigs[0].legends[0]
        return {text.get_text(): line.get_color() for text, line in zip(legend.texts, legend.get_lines(), strict=True)}

    assert colours(benchmark="y", learner="c", metric="loss").items() < colours(benchmark="x").items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--kind", "curve"], "Closest: 'curves'"),
        (["--kind", "matrix"], "gives a value for each task"),
        (["--kind", "sweep"], "part of a sweep"),
        (["--width", "0"], "from 2 to 30 inches"),
        (["--output", "figure.jpg"], "must end in .pdf, .svg or .png"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused(flags, message, folder, tmp_path):
    with pytest.raises(cl_bench.InputError, match=message):
        invoke("plot", folder, "--output", tmp_path / "figure.pdf", *flags)
    assert not (tmp_path / "figure.pdf").exists()
