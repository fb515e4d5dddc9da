"""The manual's examples run, and what is generated is current. docs/contributing.md says how to regenerate it."""

import re
import shlex

import pytest
import yaml
from PIL import Image

import cl_bench
import reference
from cl_bench.commands.tune.command import tune_suite
from cl_bench.commands.verify.inspection import gaps
from cl_bench.messages import Messages
from cl_bench.records.merge import collect
from cl_bench.registry.catalog import CODE_KINDS, Catalog
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from findings import pages
from made_records import invoke
from support import ROOT, examples, hub_model, run_here, values
from tiny_text import text_benchmark

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *list(pages.TABLES)[1:]]
PUBLISHED = sorted(path.parent for path in (ROOT / "leaderboard").glob("*/records"))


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


def test_the_ported_method_grows_its_head_and_learns(tmp_path):
    (tmp_path / "grown.py").write_text(examples("docs/porting.md", "python")[0])
    cl_bench.check("grown", plugin=tmp_path / "grown.py")
    (tmp_path / "suite.yaml").write_text(examples("docs/porting.md", "yaml")[0])
    results = cl_bench.run(tmp_path / "suite.yaml", out=tmp_path / "out", seeds=1, debug=True)
    assert values(results)["grown", 1, "pooled-accuracy", 1, 0] > 0.9
    assert results.leaderboard["rank"].notna().all()
    assert cl_bench.load(results.out, "class-split", "grown", 1).fc.out_features == 10


def test_the_example_of_networks(tmp_path):
    (tmp_path / "suite.yaml").write_text(examples("docs/pretrained.md", "yaml")[0])
    board = cl_bench.run(tmp_path / "suite.yaml", out=tmp_path / "out", tasks=1, debug=True).leaderboard
    networks = {"backprop": "resnet-18 (width=8)", "replay": "resnet-18 (width=8)", "small-replay": "mlp"}
    assert dict(zip(board.learner, board.network, strict=True)) == networks | {"knn": "raw inputs"}


def test_the_lora_method_passes_the_checks_and_learns_text(tmp_path):
    (plugin := tmp_path / "incremental.py").write_text(text := examples("docs/adapting.md", "python")[0])
    cl_bench.check("incremental", plugin=plugin)
    stream, network = text_benchmark(tmp_path)
    row = {"use": "incremental", "network": network, "lr": 0.03}
    found = values(run_here(tmp_path, [row], stream=stream, protocol={"epochs": 3}, plugins=[str(plugin)]))
    assert found["incremental", 1, "forward", 1, 0] > 0.8
    assert len(text.splitlines()) <= 30


def test_the_example_of_a_protocol(tmp_path):
    (tmp_path / "suite.yaml").write_text(examples("docs/protocols.md", "yaml")[0])
    board = cl_bench.run(tmp_path / "suite.yaml", out=tmp_path / "out", seeds=1, debug=True).leaderboard
    scores = board.pivot(index="learner", columns="metric", values="mean")
    assert (scores["task-il"] > scores["average-accuracy"]).all()
    assert scores["average-accuracy"].idxmin() == "backprop"


def test_the_example_of_a_pretrained_model(tmp_path):
    hub_model("timm/resnet18.a1_in1k")
    for label, colour in enumerate(["red", "green", "blue", "white"]):
        (folder := tmp_path / "photos" / colour).mkdir(parents=True)
        for number in range(5):
            photo = Image.new("RGB", (40 + number, 50 + label), colour)
            photo.paste("black", (10, 10, 12 + number, 14))
            photo.save(folder / f"{number}.jpg")
    (tmp_path / "suite.yaml").write_text(text := examples("docs/own-data.md", "yaml")[1])
    board = cl_bench.run(tmp_path / "suite.yaml", out=tmp_path / "out", seeds=1, debug=True).leaderboard
    board = board[board.metric == "average-accuracy"]
    assert (len(text.splitlines()), board["mean"].count(), board["mean"].max()) == (6, 10, 1)


def test_the_example_of_lists_of_images(tmp_path):
    for number in range(8):
        Image.new("L", (30 + number, 34), 200 * (number % 2) + number).save(tmp_path / f"{number}.png")
    for name, numbers in (("train", range(4)), ("test", range(4, 8))):
        (tmp_path / f"{name}.txt").write_text("".join(f"{number}.png {number % 2}\n" for number in numbers))
    stream = yaml.safe_load(examples("docs/own-data.md", "yaml")[2])["stream"]
    assert list(values(run_here(tmp_path, ["nearest-class-mean"], stream=stream)).values()) == [1]


def test_the_example_of_text(tmp_path):
    hub_model("sentence-transformers/all-MiniLM-L6-v2")
    rows = (f"{count} {word},{word}" for word in ("cats", "ships", "apples", "songs") for count in range(10))
    (tmp_path / "train.csv").write_text("\n".join(["text,label", *rows]))
    stream = examples("docs/own-data.md", "yaml")[3].strip()
    (tmp_path / "suite.yaml").write_text(f"benchmarks: [{{{stream}, metrics: [average-accuracy], learners: [knn]}}]")
    board = cl_bench.run(tmp_path / "suite.yaml", out=tmp_path / "out", seeds=1, debug=True).leaderboard
    assert board["mean"].tolist() == [1]


def test_the_example_of_the_module():
    exec(examples("docs/paper.md", "python")[0], scope := {})
    assert scope["scores"].shape == (10, 2)


def test_the_example_of_tuning(tmp_path):
    (tmp_path / "mine.yaml").write_text(examples("docs/tuning.md", "yaml")[0])
    tune_suite(tmp_path / "mine.yaml", Options(out=tmp_path / "trials", debug=True), None, Messages())
    assert [planned.row.chosen for planned in make_plan(tmp_path / "mine.tuned.yaml", Options()).rows] == [
        "tuned on 4"
    ] * 2


def test_the_commands_that_choose_what_runs(tmp_path, monkeypatch):
    """On the small suite that has the same rows."""
    monkeypatch.chdir(tmp_path)
    for line in examples("docs/running.md", "sh")[1].replace("paper", "quick").splitlines():
        words = shlex.split(line, comments=True)[1:]
        invoke(*words, *(["--tasks", "1", "--learner", "bp", "--debug"] if words[0] == "run" else []))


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
            assert re.search(rf"^#+ `?{anchor.replace('-', '.')}`?$", target.read_text("utf-8"), re.M | re.I), anchor


@pytest.mark.parametrize("page", reference.PAGES, ids=lambda page: page.name)
def test_the_reference_is_current(page):
    assert page.read_text("utf-8") == reference.current(page), "run python tests/reference.py"


def test_the_manual_has_every_public_name():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in cl_bench.__all__ if not re.search(rf"(## |- `|cl_bench\.){name}\b", text)] == []


@pytest.mark.parametrize("page", pages.TABLES, ids=lambda page: page.name)
def test_the_findings_are_those_of_the_records(page):
    assert page.read_text("utf-8") == pages.with_current_tables(page), "run python -m leaderboard.findings"


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_the_published_records_are_whole_and_are_their_suites(folder):
    planned = {planned.row.label: planned.row for planned in make_plan(folder.name, Options()).rows}
    for record in collect([folder], pytest.fail).records:
        assert list(gaps(record)) == []
        row = planned.get(record.row.label, record.row)  # An entry from outside has no row in the suite.
        assert (record.row.identity, record.row.chosen) == (row.identity, row.chosen)
        for name in ("at_grid_edge", "about", "note", "is_reference", "paper", "published"):
            assert getattr(record.row, name) == getattr(row, name), name
        assert record.row.stream.identity in {row.stream.identity for row in planned.values()}


def test_the_manual_names_every_plugin():
    text, catalog = "".join(page.read_text("utf-8") for page in PAGES), Catalog()
    assert [name for kind in CODE_KINDS for name in catalog.names(kind) if f"`{name}`" not in text] == []
