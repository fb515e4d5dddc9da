"""What a stream tells the harness about its data."""

import itertools

import pytest
from PIL import Image

import cl_bench
from made_records import invoke
from support import run_here, write_suite

PRICES = {"use": "table", "path": "d.csv", "target": "price", "kind": "regression", "task_size": 100}
SMALL_SPLIT = {"use": "class-split", "size": 7, "train_size": 10, "test_size": 10}


@pytest.fixture
def prices(tmp_path):
    rows = (f"{i},{i * 7 % 11},{200_000 + 9_000 * (i * 7 % 11)}" for i in range(300))
    (tmp_path / "d.csv").write_text("\n".join(["number,rooms,price", *rows]))
    return tmp_path


def test_how_a_table_was_read_is_said_once_in_every_command(prices, capsys):
    for _ in range(2):
        run_here(prices, ["constant", "recursive-least-squares"], stream=PRICES, seeds=[1, 2])
        lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith("b: ")]
        assert [("300 rows" in line, "'number'" in line) for line in lines] == [(True, True)]


def test_a_doubt_about_the_data_stands_under_the_table_in_every_format(tmp_path):
    stream = SMALL_SPLIT | {"tasks": 1, "encoder": {"use": "mlp", "hidden": [4]}}
    results = run_here(tmp_path, ["constant", "knn"], stream=stream)
    doubt = "Warning: The encoder is untrained"
    for summary, format in itertools.product([False, True], ["table", "md", "csv", "json", "latex", "html"]):
        assert doubt in results.table(format, summary=summary), (format, summary)
    assert doubt in invoke("compare", results.out, "knn", "constant")
    invoke("publish", results.out, "--to", tmp_path / "site")
    assert doubt in (tmp_path / "site" / "README.md").read_text("utf-8")


def test_scaled_targets_are_scored_in_the_files_units_and_unscaled_ones_get_the_hint(prices):
    learners = [
        "constant",
        {"use": "backprop", "optimizer": "sgd", "lr": 0.02, "activation": "linear", "engine": "torch"},
    ]
    stream = PRICES | {"ignore": ["number"]}
    plain = cl_bench.run(write_suite(prices, learners, stream | {"scale_targets": False}), out=prices / "plain", jobs=1)
    assert "scale_targets" in plain.failures[0]
    scaled = run_here(prices, learners, stream=stream).leaderboard.set_index("learner")["mean"]
    assert scaled["constant"] == pytest.approx(plain.leaderboard.set_index("learner")["mean"]["constant"], rel=1e-4)
    assert 1 < scaled["backprop"] < scaled["constant"] / 10


def test_a_task_with_nothing_held_out_is_refused_only_if_a_metric_will_need_it(tmp_path):
    for name, count in {"a": 10, "b": 10, "c": 1, "d": 1}.items():
        (tmp_path / "images" / name).mkdir(parents=True)
        for number in range(count):
            Image.new("L", (2, 2), 20 * "abcd".index(name) + number).save(tmp_path / "images" / name / f"{number}.png")
    stream = {"use": "class-split", "dataset": "folder", "path": "images"}
    with pytest.raises(cl_bench.InputError, match="no examples out in task 2, which has classes c, d"):
        run_here(tmp_path, ["constant"], stream=stream)
    assert not (tmp_path / "out").exists()
    assert run_here(tmp_path, ["constant"], {"tasks": 1}, stream=stream).leaderboard.tasks.tolist() == [1]
    assert run_here(tmp_path, ["constant"], stream=stream, metrics=["online"]).leaderboard.tasks.tolist() == [2]


@pytest.mark.parametrize(
    ("stream", "options", "note"),
    [
        (SMALL_SPLIT, {"tasks": 2}, "A short run: 2 of the suite's 5 tasks."),
        (SMALL_SPLIT | {"tasks": 2}, {}, "The suite cuts this stream short: it has 5 tasks."),
        (SMALL_SPLIT, {}, None),
    ],
)
def test_a_class_split_that_is_cut_short_says_so(tmp_path, stream, options, note):
    board = (run_here(tmp_path, ["constant"], options, stream=stream).out / "leaderboard.md").read_text("utf-8")
    assert note in board if note else "short" not in board
