"""What follows the latest release's manual still works."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import cl_bench
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from made_records import invoke, runs, write
from support import hub_model, run_here

EXAMPLES = re.findall(r"## (\S+)\n\n```\n(.*?)```", Path(__file__).with_name("manual.md").read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in EXAMPLES:
        Path(name).write_text(text, "utf-8")


def ranked(results):
    assert results.failures == []
    assert (results.leaderboard["rank"].notna() | results.leaderboard.note.str.startswith("a reference")).all()
    return set(results.leaderboard.learner)


@pytest.mark.parametrize(("file", "name"), [("my.py", "my-linear"), ("teacher.py", "distilled"), ("mine.py", "mine")])
def test_a_learner_joins_the_quick_suite(file, name):
    assert ranked(cl_bench.run("quick", plugin=file, learner=name, tasks=1, seeds=20, debug=True)) == {name}


@pytest.mark.parametrize(
    "name", ["drift", "confidence", "net", "example", "images", "resnets", "protocols", "strategies", "tuning"]
)
def test_a_suite_ranks_all_its_rows(name):
    rows = {planned.row.name for planned in make_plan(f"{name}.yaml", Options()).rows}
    tasks = 3 if name == "confidence" else 1  # Its metric looks back.
    assert ranked(cl_bench.run(f"{name}.yaml", tasks=tasks, seeds=20, debug=True)) == rows


def test_the_suite_of_a_pretrained_model_is_planned():
    hub_model("timm/resnet18.a1_in1k")
    Path("photos").mkdir()
    assert len(make_plan("photos.yaml", Options()).rows) == 10


@pytest.mark.parametrize(("file", "stream"), [("line.py", "drifting-line"), ("blobs.py", "blobs")])
def test_a_stream_is_learned(tmp_path, file, stream):
    suite = {"stream": {"use": stream, "tasks": 2}, "metrics": ["first-task"], "plugins": {file, "line.py"}}
    assert ranked(run_here(tmp_path, ["knn"], **suite)) == {"knn"}


def test_a_table_is_read_and_learned():
    runpy.run_path("make_readings.py")
    runpy.run_path("look_at_readings.py")
    assert ranked(cl_bench.run("readings.yaml", tasks=2, seeds=1, debug=True)) == {"backprop", "knn"}


@pytest.mark.parametrize(
    ("program", "result"), [("from_python.py", "learner"), ("module.py", "loss"), ("to_avalanche.py", "scores")]
)
def test_a_program_runs(program, result):
    assert runpy.run_path(program)[result]


def test_the_commands_that_read_results():
    made = [*runs("bp", 0.6, 0.7, row={"suite": "quick"}), *runs("knn", 0.8, 0.8, row={"suite": "quick"})]
    write(Path("results", "quick"), made)
    for line in Path("reading.sh").read_text("utf-8").splitlines():
        invoke(*shlex.split(line, comments=True)[1:])
    assert all(Path(name).stat().st_size for name in ("table.tex", "curves.pdf", "leaderboard/index.html"))
