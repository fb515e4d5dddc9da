"""Each check has a broken plugin that trips it, and sound plugins trip none."""

import re
import runpy
import socket

import pytest
import torch
from typer.testing import CliRunner

import cl_bench
from cl_bench.cli import app
from cl_bench.commands.check.examine import examine
from cl_bench.commands.check.selection import Request, select
from support import FIXTURES, ROOT

BROKEN = FIXTURES / "broken.py"
SHAPES, FINITE, RUNS, MEMBERS = "shapes and types", "finite values", "it runs", "optional members"
SEED, LOOKING, COMPANY = "same seed, same result", "predicting changes nothing", "independent of the batch"
SAVING, BLOCKS, MEASURING = "saving and loading", "learn_block agrees with learn", "measuring changes nothing"
TASKS = "on_task_start and learn_task"
PURE = "a pure function of seed and number"

# The check that each plugin trips, then words from what was seen, from the likely cause and from the fix.
FAILURES = {
    "Unimportable": ("it loads", "No module named 'no_such_module'", "missing package", "--debug"),
    "NoSeed": ("it loads", "must begin (self, problem, seed)", "constructor", "--debug"),
    "NoPredict": (RUNS, "abstract method", "a bug", "--debug"),
    "AccidentalValueError": (RUNS, "too many values to unpack", "a bug", "NotApplicable"),
    "Unflattened": (RUNS, "(broken.py, line", "a size", "take sizes from `problem`"),
    "Exits": (RUNS, "SystemExit", "a bug", "--debug"),
    "Argmax": (SHAPES, "shape (24,), not (n, outputs) = (24, 5)", "class numbers", "(len(x), problem.outputs)"),
    "Squeezed": (SHAPES, "on regression with inputs of shape (6,) and 1 output", "squeezed", "problem.outputs"),
    "SqueezedBatch": ("batches of one", "not (n, outputs) = (1, 5)", "squeezed", "keep the first dimension"),
    "Array": (SHAPES, "ndarray, not a torch.Tensor", "NumPy array", "float tensor"),
    "Integers": (SHAPES, "torch.int64, not floating-point", "integer tensor", "float32"),
    "NotReady": (SHAPES, "before the first batch", "nothing to predict from", "return zeros"),
    "ReportsText": (SHAPES, "report gave a str", "", "plain numbers from report()"),
    "Explodes": (FINITE, "predict returned NaN", "diverges", "lower the default step"),
    "RulesOutValues": (FINITE, "3 outputs, predict returned infinity", "log(0)", "-inf as a class score"),
    "FeaturesInList": (MEMBERS, "dict of tensors", "a list", "{layer's name: activations}"),
    "FinalLayerIgnoresArguments": (MEMBERS, "cannot be differentiated", "own weights", "from the arguments"),
    "FinalLayerWithoutBias": (MEMBERS, "differs from the prediction", "leaves out a step", "from the arguments"),
    "FractionalSupport": (MEMBERS, "support_size is 2.5", "division", "whole number"),
    "Unseeded": (SEED, "two runs with one seed", "np.random.default_rng()", "seed each generator"),
    "SharesSteps": (SEED, "two runs with one seed", "a class attribute", "in the constructor"),
    "UnseededAtBoundary": (SEED, "(boundaries: true)", "without a seed", "seed each generator"),
    "AdaptsToQueries": (LOOKING, "It changes self.centre", "updates statistics", "only in learn"),
    "StaleCache": (LOOKING, "It changes self.cached", "a cache that learn does not clear", "only in learn"),
    "ScaledByFirstInputs": (LOOKING, "asked before the first batch", "held-out data leaks", "only in learn"),
    "LearnsFromLoan": (LOOKING, "calling predict_with_support", "adapts the weights", "work on a copy"),
    "CentresBatch": (COMPANY, "beside other examples", "over dimension 0", "each row of x by itself"),
    "NoisilyCentresBatch": (COMPANY, "beside other examples", "over dimension 0", "each row of x by itself"),
    "DividesByBatch": (COMPANY, "in a smaller batch", "normalisation", "each row of x by itself"),
    "ForgetsIterator": (SAVING, "from one that was not after task 2", "an iterator", "plain attributes"),
    "CountsInClosure": (SAVING, "from one that was not", "in a closure", "attributes of self"),
    "DropsShortBatch": (BLOCKS, "learn_block and learn predicted differently", "short last batch", "what learn does"),
    "DecaysInEachCall": (BLOCKS, "into more blocks", "once in each call", "for each batch"),
    "DecaysToPredict": (BLOCKS, "predict=True changed", "training mode", "without changing"),
    "PredictsAfterLearning": (BLOCKS, "what learn_block returned", "after learning it", "just before"),
    "DrawsNothing": (TASKS, "drew no example", "never loops", "task.batches()"),
    "KeepsFirstTask": (TASKS, "task 1's examples when it was not training", "keeps a task", "keep copies"),
    "OwnLoopAdaptsToQueries": (LOOKING, "It changes self.centre", "updates statistics", "only in learn"),
    "MisspeltKind": (RUNS, "not 'classes'", "a bug", "--debug"),
    "CountsFromZero": (RUNS, "IndexError", "count from 1", "--debug"),
    "TooWide": (SHAPES, "train_x of shape (15, 4), not (15, 2)", "`problem` describes", "(n, *input_shape)"),
    "ClassesFromOne": (SHAPES, "integers from 0 to 2", "`problem` describes", "classes from 0"),
    "Doubles": (SHAPES, "train_x of task 1 is torch.float64", "NumPy makes float64", "float32 tensors"),
    "MissingValues": (FINITE, "test_x of task 2 holds NaN", "missing value", "fill or drop"),
    "Entropy": (PURE, "two streams with one seed", "without a seed", "default_rng([self.seed, t])"),
    "Advances": (PURE, "in another order", "advances a generator", "inside task(t)"),
    "GlobalGenerator": (PURE, "global generators", "torch.randn", "inside task(t)"),
    "ReusesMemory": (PURE, "changed the tensors of the one before", "share memory", "new tensors"),
    "IgnoresSeed": ("seeds differ", "seeds 1 and 2 gave the same data", "`seed` is not used", "from the seed and t"),
    "TenOutputs": (SHAPES, "shape (24, 10)", "a fixed number of outputs", "problem.outputs"),
    "CentredInputs": (COMPANY, "beside other examples", "over dimension 0", "each row of x by itself"),
    "UnseededWeights": (SEED, "two runs with one seed", "without a seed", "seed each generator"),
    "OnlyClasses": (RUNS, "on regression", "kind of problem", "NotApplicable"),
    "Vector": (SHAPES, "gave a Tensor, not a number", "several values", "a number or a dict"),
    "MeanOfNothing": (FINITE, "is nan", "a mean of nothing", "NotApplicable"),
    "FineTunes": (MEASURING, "measure changed the learner's `net`", "private member", "cl_bench.Context"),
    "FineTunesWhileWatching": (MEASURING, "watch changed the learner's", "private member", "cl_bench.Context"),
    "TurnsOffGradients": (MEASURING, "torch.set_grad_enabled(False)", "global settings", "put it back"),
    "NotesInMeasure": (MEASURING, "measure changed self.latest", "notes in measure", "only in watch"),
    "TalliesInClosure": (SAVING, "other values than one that was not", "in a closure", "attributes of self"),
}
WARNINGS = {
    "Headless": ("a linear head", "no nn.Linear", "a parameter of its own", "end it with an nn.Linear"),
    "SpareLayer": ("every parameter is trained", "no gradient to spare.weight", "leaves a layer out", "remove it"),
    "FixedWeights": ("seeds differ", "the same weights", "with a constant", "from `seed`"),
    "NeverSteps": ("an easy problem", "short of 60%", "optimizer.step()", "the update"),
    "HoldsIterator": (SAVING, "self.steps is a count, which cannot be saved", "holds something", "state_dict()"),
    "KeepsViews": ("stored examples", "self.kept[0] is a view that holds its whole batch", "slicing", "clone()"),
    "NoSupportSize": (MEMBERS, "never lent", "missing or misspelt", "set support_size"),
    "BatchNorm": ("batches of one", "one example at a time", "batch normalisation", "len(x) == 1"),
    "OwnEpochs": (TASKS, "drew 226 examples from a task of 113", "passes of its own", "task.epochs"),
    "LeavesNewWeightsOut": (TASKS, "got gradients there, and never changed", "made before them", "a new optimiser"),
    "SeedPlusNumber": ("seeds differ", "task 1 of seed 2 is task 2 of seed 1", "seed + t", "[self.seed, t]"),
    "Clock": (SAVING, "different values", "the clock", "unless it measures time"),
    "NeverApplies": ("it gives a value", "needs 100 tasks", "longer run", "parameters"),
}
SOUND = [
    *("Linear", "Blocks", "Lazy", "Caches", "Stochastic", "Rounds", "MasksUnseenClasses", "OnlyLargeImages"),
    *("Dense", "OwnLoop", "AddsWeights", "DeletesAnAttribute"),
    *("LearnsAtTaskEnd", "Line", "SeedsTheGlobalGenerator", "NothingHeldOut", "Score", "WritesIntoCopies", "Rare"),
]


@pytest.fixture(scope="module")
def report_of():
    selection = select(Request(plugins=(BROKEN,)))
    registrations = {entry.name: entry for entry, _ in selection.chosen}
    return lambda name, **parameters: examine(registrations[name], parameters, selection.catalog)


def command(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("name", [*FAILURES, *WARNINGS])
def test_a_mistake_trips_its_own_check_and_no_other(report_of, name):
    report = report_of(name)
    check, *words = (FAILURES | WARNINGS)[name]
    assert report.outcome == ("failed" if name in FAILURES else "passed")
    (finding,) = [found for found in report.findings if found.level == "failure" or name in WARNINGS]
    assert finding.check == check
    for expected, text in zip(words, (finding.seen, finding.cause, finding.fix), strict=True):
        assert expected in text


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_plugin_raises_no_alarm(report_of, name):
    assert report_of(name).findings == []


def test_batch_normalisation_in_training_mode_is_told_as_that(report_of):
    found = {finding.check: finding.cause for finding in report_of("BatchStatistics").findings}
    assert set(found) == {"batches of one", COMPANY}
    assert "batch normalisation" in found[COMPANY]


def test_what_a_learner_declines_is_said(report_of):
    assert str(report_of("MasksUnseenClasses")).splitlines()[1:2] == ["  It declines regression: it needs classes."]
    assert "not checked\n  Why: it needs sound." in str(report_of("DeclinesEverything"))


def test_a_stream_that_replays_a_file_need_not_use_its_seed(report_of, tmp_path):
    (tmp_path / "data.txt").write_text("3")
    (finding,) = report_of("Recorded", path=str(tmp_path / "data.txt")).findings
    assert (finding.level, finding.check) == ("warning", "seeds differ")


def test_nothing_is_downloaded(report_of):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        report = report_of("Downloads", url=f"http://127.0.0.1:{server.getsockname()[1]}/data")
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "not checked\n  Why: its data is not here. A run would download it" in str(report)


def test_parameters_and_data_can_be_given(tmp_path):
    arguments = ["Recorded", "NeedsDataset", "--plugin", BROKEN, "--data-dir", tmp_path]
    lacking = command(*arguments)
    assert (lacking.exit_code, lacking.stdout.splitlines()[-1]) == (0, "2 not checked.")
    assert "'path' (a path) is required.\n  Fix: pass --set Recorded.KEY=VALUE" in lacking.stdout
    (tmp_path / "scale.txt").write_text("2")
    given = command(*arguments, "--set", f"Recorded.path={tmp_path / 'scale.txt'}")
    assert (given.exit_code, given.stdout.splitlines()[-1]) == (0, "2 passed, 1 warning.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Linar"], "no plugin 'Linar'. Closest: 'Linear'"),
        (["my.py"], "write --plugin before it"),
        (["Linear", "--set", "lr=1"], "--set takes NAME.KEY=VALUE"),
        (["Linear", "--set", "Line.lr=1"], "no plugin under check 'Line'"),
        (["Linear", "--set", "Linear.rate=1"], "no parameter 'rate'"),
        (["Linear", "--set", "Linear.lr=fast"], "lr must be a number"),
    ],
)
def test_bad_input_is_no_finding(arguments, message):
    with pytest.raises(cl_bench.InputError, match=message):
        command("--plugin", BROKEN, *arguments)


def test_a_plugin_that_does_not_load_or_kills_its_process_stops_no_other(tmp_path):
    (tmp_path / "typo.py").write_text("\n1 / 0")
    done = command("Dies", "Line", "Score", "--plugin", BROKEN, "--plugin", tmp_path / "typo.py")
    output = done.stdout
    assert done.exit_code == 1
    assert (
        "typo.py: failed\n  failure: it loads\n    Seen: ZeroDivisionError: division by zero (typo.py, line 2)"
        in output
    )
    assert "learner Dies (broken.py): failed\n  failure: it runs\n    Seen: its process" in output
    assert output.endswith("metric Score (broken.py): passed\n\n2 failed, 2 passed.\n")


def test_without_names_it_checks_what_the_plugin_registers_or_else_everything(tmp_path):
    hook = "import cl_bench\n@cl_bench.hookimpl\ndef clbench_metrics(): return {'forward': int, 'mine': int}"
    (tmp_path / "my.py").write_text(hook)
    selection = select(Request(plugins=(tmp_path / "my.py",)))
    assert [(entry.name, entry.load()) for entry, _ in selection.chosen] == [("forward", int), ("mine", int)]
    (tmp_path / "your.py").write_text(hook)
    selection = select(Request(names=("forward",), plugins=(tmp_path / "my.py", tmp_path / "your.py")))
    assert "'forward' is registered by both" in str(selection.unusable[0])
    assert {entry.kind for entry, _ in select(Request()).chosen} == {"stream", "learner", "metric", "network"}


def test_debug_leaves_the_exception():
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        command("Unflattened", "--plugin", BROKEN, "--debug")


def test_the_checks_from_pytest():
    class Constant(cl_bench.Metric):
        def __init__(self, value: float = 0.0):
            self.value = value

        def measure(self, context):
            return self.value

    state = torch.get_rng_state()
    cl_bench.check(Constant)
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(AssertionError, match=r"metric Constant .*: failed\n  failure: finite values"):
        cl_bench.check(Constant, value=float("inf"))
    with pytest.warns(UserWarning, match="warning: seeds differ"):
        cl_bench.check("SeedPlusNumber", plugin=BROKEN)
    with pytest.raises(cl_bench.InputError, match=r"'path' .* is required"):
        cl_bench.check("Recorded", plugin=[BROKEN])
    with pytest.raises(cl_bench.InputError, match="a subclass of"):
        cl_bench.check(Constant())


def test_the_references_example_passes_its_own_test(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text("utf-8"), re.DOTALL)
    (file := tmp_path / "mine.py").write_text("\n\n".join(examples))
    runpy.run_path(str(file))["test_conformance"]()


def test_a_class_incremental_method_is_checked_on_new_classes_only():
    done = command("--plugin", FIXTURES / "own_loops.py", "--debug")
    assert "It declines classes that come again" in done.stdout
    assert done.stdout.endswith("1 passed.\n")
