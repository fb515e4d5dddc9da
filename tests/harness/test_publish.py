"""`clbench publish`, and the leaderboard that is committed."""

import pytest
from PIL import Image

import cl_bench
from cl_bench.board.formats import site
from cl_bench.board.formats.html import plotting_library
from cl_bench.board.formats.saving import figure_paths
from cl_bench.files import files_under
from cl_bench.records.model import Failure, SavedState
from cl_bench.records.publishing import for_publication, publish_records, published_suites
from made_records import component, invoke, record, runs, with_metric, write
from support import ROOT, write_suite

LEADERBOARD = ROOT / "leaderboard"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files_under(folder)}


def test_the_committed_leaderboard_is_that_of_its_records():
    suites = site.read_site(LEADERBOARD)
    for path, text in site.text_files(suites).items():
        committed = (LEADERBOARD / path).read_text("utf-8")
        # The committed page may hold another release of the plotting library.
        before, _, after = text.partition(plotting_library()) if path == site.PAGE else (text, "", "")
        is_current = committed.startswith(before) and committed.endswith(after) if after else committed == text
        assert is_current, f"leaderboard/{path} is stale: run clbench publish"
    figures = {
        LEADERBOARD / folder / path
        for folder, boards in suites.items()
        for paths in figure_paths(boards, every_metric=False).values()
        for path in paths.values()
    }
    assert set(LEADERBOARD.glob("*/figures/*")) == figures
    committed = [r for boards in suites.values() for b in boards for e in b.entrants for r in e.records.values()]
    assert [found.label for found in committed if found != for_publication(found, with_names=True)] == []
    assert sum(path.stat().st_size for path in files_under(LEADERBOARD)) < 40e6
    assert len((LEADERBOARD / site.FRONT_PAGE).read_text("utf-8").split()) < 2500


def test_the_front_page_does_not_count_shorter_rows_as_beaten(tmp_path):
    write(tmp_path / "results", runs("long", 0.2, tasks=20) + runs("short", 0.9, tasks=10))
    invoke("publish", tmp_path / "results", "--to", tmp_path / "site")
    line = "| b | 1 of 2 | 1 | score over tasks 19 to 20. | long, 20.0%: the only row ranked |"
    assert line in (tmp_path / "site" / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("scores", "first"),
    [
        ((0.9,), "90.0%: on one seed, so it may be chance"),
        ((0.9, 0.4, 0.6), "63.3% ± 25.2: 3 seeds are too few to tell it from any other row"),
        ((0.9, 0.91, 0.92), "91.0% ± 1.0: a clear lead"),
    ],
)
def test_the_front_page_says_when_the_seeds_do_not_bear_out_its_leader(tmp_path, scores, first):
    write(tmp_path / "results", runs("ahead", *scores) + runs("behind", *[0.5] * len(scores)))
    invoke("publish", tmp_path / "results", "--to", tmp_path / "site")
    assert f"| ahead, {first} |" in (tmp_path / "site" / "README.md").read_text("utf-8")


def test_rows_that_run_ahead_take_no_ranking_from_the_others(tmp_path):
    ends = {"long": (0.2, 30), "middling": (0.5, 20), "short": (0.9, 10)}
    write(tmp_path / "results", [r for name, (score, tasks) in ends.items() for r in runs(name, score, tasks=tasks)])
    invoke("publish", tmp_path / "results", "--to", tmp_path / "site")
    ((board,),) = site.read_site(tmp_path / "site").values()
    assert [(table.horizon, [line.entrant.name for line in table.lines if line.rank]) for table in board.tables] == [
        (30, ["long"]),
        (20, ["middling", "long"]),
        (10, ["short", "middling", "long"]),
    ]
    assert "### b, those that reached task 20" in (tmp_path / "site" / "suite" / "leaderboard.md").read_text("utf-8")
    assert "<h2>b, those that reached task 20</h2>" in (tmp_path / "site" / "index.html").read_text("utf-8")


def test_suites_stay_apart_and_publishing_again_changes_no_byte(tmp_path):
    for suite, score in (("one", 0.25), ("Two words", 0.75)):  # The same run under the same names, and they disagree.
        write(tmp_path / "results" / suite, runs("a", score, row={"suite": suite}, train_seconds=score))
    invoke("publish", tmp_path / "results", "--to", to := tmp_path / "site")
    first = contents(to)
    (two,) = (path.name for path in to.glob("two-words-*"))
    assert {name for name in first if "/records/" not in name} == {
        *("README.md", "index.html"),
        *(f"{f}/{name}" for f in ("one", two) for name in ("leaderboard.md", "leaderboard.csv", "figures/b.score.png")),
    }
    front = first["README.md"].decode()
    assert front.index("## Two words") < front.index("a, 75.0%") < front.index("## one") < front.index("a, 25.0%")
    assert "(one/leaderboard.md)" in front and b"(figures/b.score.png)" in first["one/leaderboard.md"]
    assert first["index.html"].count(plotting_library().encode()) == 1

    for name in ("README.md", "index.html", "one/leaderboard.md", "one/figures/b.score.png"):
        (to / name).unlink()
    invoke("publish", "--to", to)
    assert contents(to) == first


def test_published_records_hold_no_state_and_no_local_path(tmp_path):
    home = "/home/Jane Doe"
    files = {f"{home}/a/data.csv": "1" * 32, f"{home}/b/data.csv": "2" * 32}
    settings = {"paths": list(files), "cache": r"C:\Users\Jane\cache", "url": "https://example.org/a/b", "mix": "a/b/c"}
    learner = component("a").replace(plugin=f"{home}/my.py", files=files, settings=settings)
    found = record(
        "a",
        1,
        0.5,
        row={"learner": learner, "overrides": [f"weights={home}/w.pt"]},
        state=SavedState(digest="0" * 32, task=20, train_seconds=1, evaluation_seconds=1),
        state_bytes=99,
        cannot_resume=f"it holds {home}/log.txt open",
        failure=Failure(task=21, reason=f"No such file: '{home}/x.npy'", traceback=f'File "{home}/my.py"'),
    )
    results = write(tmp_path / "results", [with_metric(found, "other", f"cannot read {home}/y"), record("b", 1, 0, 0)])
    (results / "state").mkdir()
    (results / "state" / f"{'0' * 32}.zip").write_bytes(b"weights")
    publish_records([results], tmp_path / "nameless", pytest.fail)
    (text,) = contents(tmp_path / "nameless").values()
    assert [word for word in (b"Jane", b"data.csv", b"my.py", b"w.pt", b"log.txt", b"x.npy") if word in text] == []
    publish_records([results], tmp_path / "site", pytest.fail, with_names=True)

    (text,) = contents(tmp_path / "site").values()
    assert b"Jane" not in text
    (published,) = published_suites(tmp_path / "site")["suite"]
    assert (published.run, published.state, published.state_bytes) == (found.run, None, 99)
    assert (published.row.learner.plugin, published.failure.reason) == ("my.py", "No such file: 'x.npy'")
    paths = ["11111111/data.csv", "22222222/data.csv"]
    assert published.row.learner.settings == settings | {"paths": paths, "cache": "cache"}
    assert (list(published.row.learner.files), for_publication(published, True)) == (paths, published)


NOSY = """
import pathlib, torch, cl_bench
import secret_helper

class Nosy(cl_bench.Learner):
    def __init__(self, problem, seed, prior: pathlib.Path, fails: bool = False, style: str = "plain"):
        self.outputs, self.fails = problem.outputs, fails
        (pathlib.Path(__file__).parent / "secret notes.txt").read_text()
    def learn(self, x, y):
        if self.fails: raise KeyError("secret-value")
    def predict(self, x): return torch.zeros(len(x), self.outputs)

clbench_learners = cl_bench.hookimpl(lambda: {"nosy": Nosy})
"""


def test_no_word_of_the_users_data_or_files_is_published_unless_it_is_asked_for(tmp_path):
    home = tmp_path / "secret, at home"
    for name, text in {
        "secret_ward.csv": "secret_level,secret_note,secret_y\n"
        + "".join(f"{i * 0.37 % 1},secret{i},secret-{i % 2}\n" for i in range(80)),
        "secret_plugin.py": NOSY,
        **dict.fromkeys(["secret_helper.py", "secret notes.txt"], ""),
        **{f"secret-{number}.pt": str(number) for number in (1, 2)},
    }.items():
        home.mkdir(exist_ok=True)
        (home / name).write_text(text)
    for number in range(12):
        (folder := home / "secret-photos" / f"secret-{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 10 * number).save(folder / f"secret{number}.png")
    streams = {
        "table": {"use": "table", "path": "secret_ward.csv", "target": "secret_y", "ignore": ["secret_note"]},
        "photos": {"use": "class-split", "dataset": "folder", "path": "secret-photos", "class_order": ["secret-1"]},
    }
    nosy = {"use": "nosy", "prior": "secret-1.pt", "style": "bold"}
    for name, stream in streams.items():
        suite = write_suite(
            home,
            ["streaming-lda", nosy, nosy | {"name": "failing", "fails": True}],
            stream,
            plugins=["secret_plugin.py"],
            name=name,
            sweep={"nosy": {"prior": ["secret-1.pt", "secret-2.pt"]}},
        )
        cl_bench.run(suite, out=tmp_path / "results" / name, jobs=1, set={"failing.prior": str(home / "secret-2.pt")})

    invoke("publish", tmp_path / "results", "--to", tmp_path / "public")
    files = contents(tmp_path / "public")
    assert [name for name, data in files.items() if b"secret" in data or "secret" in name] == []
    published = published_suites(tmp_path / "public")["s"]
    assert {record.row.learner.settings.get("style") for record in published} == {None, "bold"}
    assert {record.row.stream.settings.get("dataset") for record in published} == {None, "folder"}
    assert [for_publication(record) for record in published] == published
    # They are still the records of the same runs.
    assert len(cl_bench.read(tmp_path / "results", tmp_path / "public").leaderboard.benchmark.unique()) == 2

    invoke("publish", tmp_path / "results", "--to", tmp_path / "public", "--with-names")
    assert b"secret_ward.csv" in (tmp_path / "public" / "index.html").read_bytes()


def test_a_longer_record_replaces_a_shorter_and_other_rows_stay(tmp_path):
    to = write(tmp_path / "site" / "suite", runs("a", 0.5, tasks=10) + runs("b", 0.5)).parent
    results = write(tmp_path / "results", runs("a", 0.6))
    assert [len(publish_records([results], to, pytest.fail)) for _ in range(2)] == [1, 0]
    assert [(found.row.name, found.tasks) for found in published_suites(to)["suite"]] == [("a", 20), ("b", 20)]


@pytest.mark.parametrize(
    ("offered", "stray", "message"),
    [
        ({"tasks": 10}, None, "b/a seed 1 has reached task 10, and the published record task 20"),
        ({"settings": "other"}, None, "b/a would be published with two different settings"),
        ({}, "README.md", "README.md was not written by clbench publish"),
        ({}, "index.html", "index.html was not written by clbench publish"),
        ({}, "suite/state/x.zip", "is a results folder"),
        ({}, "suite/records/x.json", "x.json is damaged"),
    ],
)
def test_what_would_lose_something_is_refused_before_anything_is_written(tmp_path, offered, stray, message):
    to = write(tmp_path / "site" / "suite", runs("a", 0.5)).parent
    if stray:
        (to / stray).parent.mkdir(exist_ok=True)
        (to / stray).write_text("mine")
    before = contents(to)
    with pytest.raises(cl_bench.InputError, match=message):
        invoke("publish", write(tmp_path / "results", runs("0", 1) + runs("a", 0.6, **offered)), "--to", to)
    assert contents(to) == before


def test_a_record_in_another_suites_folder_is_refused(tmp_path):
    write(tmp_path / "other", runs("a", 0.5))
    with pytest.raises(cl_bench.InputError, match="is a record of the suite 'suite'"):
        invoke("publish", "--to", tmp_path)
