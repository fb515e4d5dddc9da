"""`clbench tune`: what it sees, what it picks, and what it writes."""

import json

import pytest

import cl_bench
from cl_bench.commands.tune.command import tune_suite
from cl_bench.commands.tune.trials import draw_settings
from cl_bench.messages import Messages
from cl_bench.suite.document import read_document
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from support import clbench, records, write_suite

# Training labels are 3 and held-out labels are 7, so a guess of 7 could win only by seeing the held-out examples.
PLUGIN = """
import json, os, pathlib, torch, cl_bench

class Levels(cl_bench.Stream):
    def __init__(self, seed, length: int | None = None, path: pathlib.Path | None = None):
        self.problem, self.batch_size, self.length = cl_bench.Problem("regression", (3,), 1), 100, length
        self.seed = seed

    def task(self, t):
        x = torch.tensor([[self.seed, t, i] for i in range(25)]).float()
        return cl_bench.Task(x[:20], torch.full((20, 1), 3.0), x[20:], torch.full((5, 1), 7.0))

class Guess(cl_bench.Learner):
    version = 1

    def __init__(self, problem, seed, value: float = 0.0, name: str = "", other: int = 0):
        self.value = value

    def note(self, what, x):
        with open(os.environ["TOY_DIARY"], "a") as diary:
            print(json.dumps([what, x.long().tolist()]), file=diary)

    def learn(self, x, y):
        self.note("learn", x)

    def predict(self, x):
        self.note("predict", x)
        return torch.full((len(x), 1), self.value if self.value >= 0 else float("nan"))

clbench_streams = cl_bench.hookimpl(lambda: {"levels": Levels})
clbench_learners = cl_bench.hookimpl(lambda: {"guess": Guess})
"""
GUESS = {"use": "guess", "grid": {"value": [7, 2.5, 1, 5]}}


@pytest.fixture
def suite(tmp_path, diary):
    (tmp_path / "levels.py").write_text(PLUGIN)

    def write(learners=(GUESS,), stream=None, tuning=None, **rest):
        stream = {"use": "levels", **(stream or {"length": 2})}
        path = write_suite(tmp_path, learners, stream, plugins=["levels.py"], **rest)
        path.write_text(json.dumps(json.loads(path.read_text()) | {"tuning": tuning or {}}, indent=1))
        return path

    return write


def tune(path, output=None, **options):
    return tune_suite(path, Options(out=path.parent / "trials", debug=True, **options), output, Messages())


def rows(path, **options):
    return {planned.row.name: planned.row for planned in make_plan(path, Options(**options)).rows}


@pytest.mark.parametrize(("stream", "seen"), [({"length": 5}, 5), ({"length": 30}, 3), ({"tasks": 49}, 4)])
def test_it_sees_other_seeds_training_examples_and_a_tenth_of_a_long_stream(suite, diary, stream, seen):
    tuned = tune(suite([GUESS | {"grid": {"value": [7, 2.5]}}], stream, seeds=[1, 1001]))
    shown = {"learn": set(), "predict": set()}
    for what, examples in diary():
        shown[what].update(map(tuple, examples))
    everything = {(seed, t, i) for seed in (1002, 1003) for t in range(1, seen + 1) for i in range(20)}
    assert shown["learn"] | shown["predict"] == everything
    assert not shown["learn"] & shown["predict"]
    assert 0.04 < len(shown["predict"]) / len(everything) < 0.2
    assert rows(tuned.output)["guess"].learner.settings["value"] == 2.5


def test_the_command_writes_a_suite_whose_board_says_how_each_row_was_chosen(suite, tmp_path):
    learners = [
        {"use": "guess", "grid": {"value": [7, 2.5, -1, 5]}},
        {"name": "plain", "use": "guess"},
        *({"name": n, "use": "guess", "value": 1} for n in "ab"),
    ]
    path = suite(learners, from_paper=["a"])
    before = path.read_bytes()
    printed = clbench("tune", path.name, "--jobs", 2, cwd=tmp_path).stdout
    assert printed.splitlines()[2].split()[:7] == ["b", "guess", "4", "2", "0.250", "value=2.5", "1"]
    assert "unscored: predict returned NaN" in printed
    assert path.read_bytes() == before
    board = cl_bench.run(tmp_path / "suite.tuned.yaml", out=tmp_path / "out", debug=True).leaderboard
    assert board["mean"][0] == (7 - 2.5) ** 2
    chosen = {name: record.row.chosen for (name, _), record in records(tmp_path / "out").items()}
    assert chosen == {"guess": "tuned on 4", "plain": "default", "a": "paper", "b": "by hand"}


def test_a_changed_row_no_longer_counts_as_tuned_and_tuning_seeds_are_never_reported(suite):
    output = tune(suite()).output
    assert rows(output, overrides=("guess.value=7",))["guess"].chosen == "by hand"
    with pytest.raises(cl_bench.InputError, match=r"was tuned on seeds \[1001, 1002\]"):
        rows(output, seeds=(1, 1002))
    output.write_text(output.read_text().replace("length: 2", "length: 3"))
    assert rows(output)["guess"].chosen == "by hand"


def test_every_row_gets_the_budget_and_no_more(suite):
    large = {"name": "large", "use": "guess", "grid": {"value": list(range(9)), "other": list(range(9))}}
    twice = {"name": "twice", "use": "guess", "grid": {"value": [1, 1.0]}}
    tuned = tune(suite([GUESS, large, twice], tuning={"budget": 3, "seeds": [5]}))
    assert [row.chosen for row in rows(tuned.output).values()] == ["tuned on 3", "tuned on 3", "tuned on 1"]
    assert len(records(tuned.output.parent / "trials")) == 7


def test_settings_are_distinct_and_come_from_the_grid():
    assert draw_settings({"a": [1, 2], "b": "xy"}, 9) == [{"a": a, "b": b} for a in (1, 2) for b in "xy"]
    huge = {str(name): list(range(10)) for name in range(40)}
    assert draw_settings(huge, 5) == draw_settings(huge, 5)
    assert len({tuple(setting.values()) for setting in draw_settings(huge, 5)}) == 5


def test_trials_resume_and_tuning_a_tuned_suite_changes_nothing(suite, diary):
    path = suite([{"use": "guess", "grid": {"value": [1, 2]}}])
    output = tune(path).output
    text = output.read_text()
    diary()
    assert (tune(output).output, output.read_text(), diary()) == (output, text, [])


TWO_ROWS = """# Mine.
plugins: [levels.py]
seeds: [1]
x-row: &row {use: guess, grid: {value: [1, 3]}}
benchmarks:
  - stream: {use: levels, length: 2}  # Short.
    metrics: [forward]
    learners:
      - {<<: *row, name: first}
      - {<<: *row, name: second}
"""


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_second_tuning_keeps_the_first_and_the_edits_to_both_files(suite, tmp_path):
    (path := tmp_path / "mine.yaml").write_text(TWO_ROWS)
    output = tune(path, learners=("first",)).output
    edit(output, "seeds: [1]", "seeds: [1, 2]  # One more.")
    edit(output, "name: second", "name: second, other: 5")
    edit(path, "[forward]", "[forward, online]")
    path.write_text(path.read_text() + "      - {name: third, use: guess}\n")
    tune(path, learners=("second",))
    plan = make_plan(output, Options())
    assert [(p.row.name, p.row.chosen, p.row.learner.settings["value"]) for p in plan.rows] == [
        ("first", "tuned on 2", 3),
        ("second", "tuned on 2", 3),
        ("third", "default", 0),
    ]
    assert (plan.seeds, list(plan.rows[0].row.metrics)) == ((1, 2), ["forward", "online"])
    assert plan.rows[1].row.learner.settings["other"] == 5
    assert all(comment in output.read_text() for comment in ("# Mine.", "# One more.", "# Short."))


@pytest.mark.parametrize("remembers", [True, False])
def test_edits_that_contradict_each_other_stop_it_and_change_nothing(suite, tmp_path, remembers):
    (path := tmp_path / "mine.yaml").write_text(TWO_ROWS)
    output = tune(path, learners=("first",)).output
    edit(output, "length: 2", "length: 3")
    edit(path, "length: 2", "length: 4") if remembers else next(tmp_path.glob(".mine.*")).unlink()
    before = output.read_text()
    with pytest.raises(cl_bench.InputError, match="differ at benchmarks/levels/stream/length"):
        tune(path, learners=("second",))
    assert output.read_text() == before


def test_a_row_that_turns_out_to_need_boundaries_is_tuned(suite):
    row = {"use": "backprop", "hidden": [], "renew_optimizer": True, "grid": {"lr": [0.1, 0.2]}}
    output = tune(suite([row])).output
    (record,) = records(cl_bench.run(output, out=output.parent / "out", debug=True).out).values()
    assert (record.row.chosen, record.row.boundaries) == ("tuned on 2", True)


def test_the_last_shard_writes_the_suite(suite, tmp_path):
    path = suite()
    assert not tune(path, shard=(1, 2)).verdicts
    assert not (tmp_path / "suite.tuned.yaml").exists()
    assert rows(tune(path, shard=(2, 2)).output)["guess"].learner.settings["value"] == 2.5


def test_aliases_comments_paths_and_reserved_words_survive(suite, tmp_path):
    (tmp_path / "data.txt").write_text("1")
    (path := tmp_path / "mine.yaml").write_text(
        "# What this is.\nplugins: [levels.py]\n"
        "x-rows: &rows [{name: 'no: #1', use: guess, grid: {value: [1, 3], name: ['1e3']}}, guess]\n"
        "benchmarks:\n"
        "  - {name: a, stream: {use: levels, length: 1, path: data.txt}, metrics: [forward], learners: *rows}\n"
        "  - {name: b, stream: {use: levels, length: 2}, metrics: [dead-units, forward], learners: *rows}\n"
    )
    output = tune(path, tmp_path / "elsewhere" / "tuned.yaml", benchmarks=("a",)).output
    assert output.read_text().startswith("# What this is.\nname: mine\n")
    assert read_document(output).data["benchmarks"][0]["stream"]["path"] == "../data.txt"
    first, _, untouched, _ = (planned.row for planned in make_plan(output, Options()).rows)
    assert (first.name, first.chosen, untouched.chosen) == ("no: #1", "tuned on 2", "default")
    assert first.learner.settings == {"value": 3, "name": "1e3", "other": 0}


def test_paths_in_defaults_dotted_keys_and_sweeps_follow_the_tuned_suite(suite, tmp_path):
    edit(tmp_path / "levels.py", "other: int = 0", "other: dict | None = None")
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(name)
    learners = [GUESS, {"name": "a.txt", "use": "guess", "other.file": "a.txt"}, {"name": "swept", "use": "guess"}]
    path = suite(learners, defaults={"other": {"log": "b.txt"}}, sweep={"swept": {"other.file": ["a.txt"]}})
    output = tune(path, tmp_path / "elsewhere" / "tuned.yaml").output
    before, after = rows(path), rows(output)
    assert [len(row.learner.files) for row in after.values()] == [1, 2, 1, 2]
    assert after["a.txt"].identity == before["a.txt"].identity


def test_a_row_whose_every_setting_fails_is_left_and_the_command_fails(suite, tmp_path):
    path = suite([{"use": "guess", "grid": {"value": [-1, -2]}}])
    assert "No setting gave a score for b/guess" in clbench("tune", path, "--jobs", 1, cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learners": ["guess"]}, "no selected row has a 'grid'"),
        ({"learners": [{"use": "guess", "grid": {"valeu": [1]}}]}, r"suite.yaml:\d+: .*Closest: 'value'"),
        ({"learners": [{"use": "guess", "grid": {"value": [1, "big"]}}]}, 'value must be a number, not "big"'),
        ({"learners": [{"use": "guess", "grid": {"value": 1}}]}, "'value' must be a list"),
        ({"learners": [{"use": "guess", "grid": {"value": []}}]}, "'value' must not be empty"),
        ({"tuning": {"seeds": [1]}}, "seed 1 is reported"),
        ({"tuning": {"budjet": 1}}, "Closest: 'budget'"),
        ({"metrics": ["dead-units"]}, "tuning needs a score"),
        ({"from_paper": ["gues"]}, "Closest: 'guess'"),
    ],
)
def test_mistakes_are_named_before_anything_runs(suite, tmp_path, changes, message):
    with pytest.raises(cl_bench.InputError, match=message):
        tune(suite(**changes))
    assert not (tmp_path / "trials").exists()
