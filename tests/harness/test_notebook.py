"""Classes and dicts in place of files, in this process and in a real Jupyter kernel."""

import importlib
import sys
import threading

import nbformat
import numpy as np
import pytest
import torch
from nbclient import NotebookClient

import cl_bench
from cl_bench.registry.defined import as_plugin
from support import ROOT, SMALL_SCR, values

SCALED = """
import dataclasses, torch, cl_bench
LEVEL, TABLE = 1.0, torch.ones(3)

def level():
    return LEVEL * float(TABLE.sum())

@dataclasses.dataclass
class Count:
    batches: int

class Scaled(cl_bench.Learner):
    def __init__(self, problem, seed, power=1):
        self.count, self.power = None, power

    def learn(self, x, y):
        self.count = Count(self.count.batches + 1 if self.count else 1)

    def predict(self, x):
        return x.new_full((len(x), 1), level() * self.count.batches**self.power)
"""


def defined(source, file="<cell 1>"):
    exec(compile(source, file, "exec"), scope := {"__name__": "__main__"})
    return scope


def suite_of(*learners, metrics=("forward",), stream=SMALL_SCR, **more):
    return {
        "seeds": range(1, 2),
        "benchmarks": [{"name": "b", "stream": stream, "metrics": metrics, "learners": learners, **more}],
    }


def test_the_same_class_is_the_same_plugin_wherever_it_is_defined():
    first, second = defined(SCALED)["Scaled"], defined(f"\n\n{SCALED}", "<cell 9>")["Scaled"]
    assert as_plugin(first, "learner") == as_plugin(second, "learner")


@pytest.mark.parametrize(
    "change", ["LEVEL = 2.0", "TABLE[0] = 4", "def level(): return 6", SCALED.replace("level() *", "2 * level() *")]
)
def test_a_change_in_its_code_or_in_a_value_that_it_captures_is_noticed(change, tmp_path):
    class Level(cl_bench.Metric):
        def measure(self, context):
            return context.predict(context.task(1).test_x)[0, 0]

    scope = defined(SCALED)

    def run(**options):
        results = cl_bench.run(suite_of(metrics=[Level]), learner=scope["Scaled"], out=tmp_path, debug=True, **options)
        return list(values(results).values())

    run(tasks=2)
    assert run() == [12, 24, 36, 48]
    exec(change, scope)
    assert run() == [24, 48, 72, 96]
    assert cl_bench.load(tmp_path, "b", "Scaled", 1).count.batches == 16


def test_a_stream_and_a_network_may_be_classes_too(tmp_path):
    class Line(cl_bench.Stream):
        def __init__(self, seed, slope=1.0):
            self.problem, self.batch_size, self.length = cl_bench.Problem("regression", (1,), 1), 2, 2
            self.slope = slope

        def task(self, t):
            x = torch.linspace(-1, 1, 200)[:, None].flip(0)
            return cl_bench.Task(x, self.slope * x, x[:5], self.slope * x[:5])

    def straight(problem, seed):
        return torch.nn.Linear(1, 1, bias=False)

    defaults = {"network": straight, "optimizer": "sgd", "lr": np.float32(0.5)}
    results = cl_bench.run(
        suite_of("backprop", stream={"use": Line, "slope": 3}, defaults=defaults), out=tmp_path, debug=True
    )
    assert results.leaderboard.network.tolist() == ["straight"]
    assert __name__ in sys.modules
    assert cl_bench.load(tmp_path, "b", "backprop", 1).net.weight.item() == pytest.approx(3)


LOCK = defined("class Locked:\n    def learn(self): return lock")
LOCK["lock"] = threading.Lock()


@pytest.mark.parametrize(
    ("suite", "options", "message"),
    [
        (3, {}, "suite takes a path, not 3"),
        (suite_of("knnn"), {}, r"suite\['benchmarks'\]\[0\]\['learners'\]\[0\]\['use'\]: no learner 'knnn'"),
        (suite_of({"use": "knn", "k": {1}}), {}, r"\['k'\] is a set"),
        (suite_of(object()), {}, "a learner must be a name or a class, and not an instance of object"),
        (suite_of(LOCK["Locked"]), {}, "Locked cannot be sent to a worker.*lock"),
        (suite_of(*(defined(SCALED)["Scaled"] for _ in range(2))), {}, "two different learners are called Scaled"),
        (suite_of("knn"), {"learner": 3}, "a learner must be a name or a class"),
        (suite_of("knn"), {"benchmark": [1]}, "benchmark takes a name or a list"),
        (suite_of("knn"), {"plugin": 1}, "plugin takes a path"),
        (suite_of("knn"), {"shard": 2}, "--shard takes I/N"),
        (suite_of("knn"), {"tasks": "2"}, "--tasks must be a whole number"),
    ],
)
def test_a_bad_argument_is_an_input_error(suite, options, message, tmp_path):
    with pytest.raises(cl_bench.InputError, match=message):
        cl_bench.run(suite, out=tmp_path, debug=True, **options)


def test_the_example_notebook_runs_in_workers_and_notices_a_redefinition(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "example.ipynb", 4)
    definition, run, *_ = code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    same = "assert cl_bench.run(suite).measurements.equals(results.measurements)"
    edited = definition.source.replace("self.strength * sum", "0 * sum")
    again = "suite['benchmarks'][0]['learners'][2] = Decayed\nagain = cl_bench.run(suite, seeds=1, jobs=1).summary()"
    added = [
        definition.source,
        f"suite['benchmarks'][0]['learners'][2] = Decayed\n{same}",
        edited,
        again,
        "again['rank'].nunique()",
    ]
    notebook.cells += map(nbformat.v4.new_code_cell, added)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(tmp_path)}}).execute()

    assert "strength=0.01</th>" in run.outputs[-1].data["text/html"]
    assert "image/png" in code[2].outputs[-1].data and (tmp_path / "curves.pdf").exists()
    assert "& {Backprop}" in code[3].outputs[0].text
    assert "15 runs in results/example: 15 already done." in notebook.cells[-4].outputs[0].text
    assert "2 already done, 3 to start" in notebook.cells[-2].outputs[0].text
    assert notebook.cells[-1].outputs[0].data["text/plain"] == "2"  # Without its penalty it is backprop.


def test_an_imported_class_runs_as_it_is_in_memory(tmp_path, monkeypatch):
    source = "import torch, cl_bench\nclass Constant(cl_bench.Learner):\n    def __init__(self, problem, seed): pass\n"
    source += "    def learn(self, x, y): pass\n    def predict(self, x): return torch.full((len(x), 1), {})\n"
    (tmp_path / "constant.py").write_text(source.format(0.0))
    monkeypatch.syspath_prepend(tmp_path)
    learner = importlib.import_module("constant").Constant
    suite = {"seeds": [1], "benchmarks": [{"stream": SMALL_SCR, "metrics": ["forward"], "learners": [learner]}]}
    before = values(cl_bench.run(suite, out=tmp_path / "before", jobs=1))
    (tmp_path / "constant.py").write_text(source.format(100.0))
    assert values(cl_bench.run(suite, out=tmp_path / "after", jobs=1)) == before
    cl_bench.run(suite, out=tmp_path / "here", debug=True), cl_bench.run(suite, out=tmp_path / "here", debug=True)
    assert sys.modules["constant"].Constant is learner
