"""The manual's examples run, and what is generated is current. CLBENCH_REWRITE_DOCS=1 regenerates commands.md."""

import os
import re

import pytest
import typer

import cl_bench
from cl_bench.board.ranking import rank
from cl_bench.board.saving import save_boards
from cl_bench.cli import app
from cl_bench.records.merge import collect
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from support import ROOT, run_here, values

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLISHED = sorted(path.parent for path in (ROOT / "leaderboard").glob("*/records"))


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_readmes_learner_joins_a_leaderboard(tmp_path):
    (tmp_path / "my.py").write_text(examples("README.md", "python")[0])
    options = {"out": tmp_path / "out", "tasks": 2, "seeds": 20, "debug": True}
    cl_bench.run("quick", learner="knn", **options)
    board = cl_bench.run("quick", plugin=tmp_path / "my.py", learner="my-linear", **options).leaderboard
    ranked = board[board["rank"].notna()]
    assert set(zip(ranked.benchmark, ranked.learner, strict=True)) == {
        (benchmark, learner) for benchmark in ("permuted-mnist", "scr") for learner in ("knn", "my-linear")
    }


def test_the_example_stream_and_metric(tmp_path):
    (tmp_path / "mine.py").write_text(examples("docs/plugins.md", "python")[0])
    stream = {"use": "drifting-line", "tasks": 2}
    found = values(run_here(tmp_path, ["knn"], stream=stream, metrics=["forward", "first-task"], plugins=["mine.py"]))
    assert found["knn", 1, "first-task", 1, 0] == found["knn", 1, "forward", 1, 0] < found["knn", 1, "first-task", 2, 0]


def test_the_example_suite(tmp_path):
    (tmp_path / "suite.yaml").write_text(examples("docs/suites.md", "yaml")[0])
    rows = make_plan(tmp_path / "suite.yaml", Options()).rows
    assert [(planned.row.name, planned.limit) for planned in rows] == [("knn", 200), ("bp", 200), ("bp-tanh", 100)]


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples("docs/running.md", "python")[-1], scope := {})
    assert set(scope["results"].leaderboard.learner) == {"bp", "knn"}
    assert type(scope["learner"]).__name__ == "Backprop"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.+?)\)", page.read_text("utf-8"))
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert re.search(rf"^#+ {anchor.replace('-', '.')}$", target.read_text("utf-8"), re.M | re.I), anchor


def command_reference():
    blocks = ["# Commands", "Generated from the command line by `tests/test_docs.py`."]
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p.param_type_name == "option"]
        blocks += [f"## clbench {' '.join([name, *arguments])}", command.help]
        rows = [f"| `{' '.join(filter(None, [p.opts[0], p.metavar]))}` | {p.help} |" for p in options]
        blocks += ["\n".join(["| Flag | Does |", "|:--|:--|", *rows])] if rows else []
    return "\n\n".join(blocks) + "\n"


def test_the_command_reference_is_current():
    path = ROOT / "docs" / "commands.md"
    if os.environ.get("CLBENCH_REWRITE_DOCS"):
        path.write_text(command_reference(), "utf-8")
    assert path.read_text("utf-8") == command_reference()


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_published_tables_are_those_of_the_records_and_the_records_are_the_suites(folder, tmp_path):
    collection = collect([folder], pytest.fail)
    save_boards(rank(collection), tmp_path)
    for name in ("leaderboard.md", "leaderboard.csv"):
        assert (tmp_path / name).read_text("utf-8") == (folder / name).read_text("utf-8")
    planned = {planned.row.label: planned.row.course for planned in make_plan(folder.name, Options()).rows}
    assert {record.row.label: record.row.course for record in collection.records} == planned


def test_the_readmes_table_is_part_of_the_published_one():
    def rows(path):
        lines = path.read_text("utf-8").splitlines()
        return [tuple(line.strip("| ").split(" | ")[:5]) for line in lines if re.match(r"\| \d", line)]

    assert len(shown := rows(ROOT / "README.md")) >= 8
    assert set(shown) <= set(rows(ROOT / "leaderboard" / "paper" / "leaderboard.md"))
