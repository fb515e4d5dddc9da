"""The harness at scale, through the command line: `python tests/speed/scale.py NAME...`, on idle cores.

NAME is any of: jobs, first-leaderboard, growth, plan, leaderboard.
"""

import contextlib
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from cl_bench.records.folder import Folder
from cl_bench.records.merge import read_folder
from cl_bench.records.model import Series

COMMAND = [sys.executable, "-P", "-m", "cl_bench"]


def clbench(*arguments):
    """Seconds, standard output, and the most memory that a worker held."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([*COMMAND, *map(str, arguments)], stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max([peak, *(worker.memory_info().rss for worker in process.children())])
            time.sleep(0.1)
        assert process.returncode == 0, arguments
        output.seek(0)
        return time.perf_counter() - started, output.read(), peak


def jobs(folder):
    suite = ["paper", "--benchmark", "scr", "--tasks", 150, "--seeds", "20,30"]
    one, two = (clbench("run", *suite, "--jobs", count, "--out", folder / str(count))[0] for count in (1, 2))
    are_equal = clbench("export", folder / "1")[1] == clbench("export", folder / "2")[1]
    print(f"one job {one:.0f} s, two jobs {two:.0f} s: {one / two:.2f}x; identical numbers: {are_equal}")


def first_leaderboard(folder):
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([*COMMAND, "run", "paper", "--jobs", "2", "--out", folder], stderr=subprocess.DEVNULL)
    while not (folder / "leaderboard.md").exists() and process.poll() is None:
        peak = max([peak, *(worker.memory_info().rss for worker in process.children())])
        time.sleep(0.1)
    elapsed = time.perf_counter() - started
    process.terminate(), process.wait()
    ranked = [line for line in (folder / "leaderboard.md").read_text("utf-8").splitlines() if line[2:3].isdigit()]
    print(f"first leaderboard, {len(ranked)} rows, after {elapsed:.0f} s; largest worker {peak / 1e9:.2f} GB")


def growth(folder):
    """Each length is run afresh. A task's time is taken from the wall clock, so the harness counts too."""
    for row in ("scr/bp", "scr/maml", "permuted-mnist/knn-200"):
        ends = {}
        for tasks in (1, 100, 1000):
            out = folder / f"{row.replace('/', '-')}-{tasks}"
            ends[tasks] = clbench("run", "paper", "--learner", row, "--seeds", 20, "--tasks", tasks, "--out", out)
        early, late = ((ends[stop][0] - ends[start][0]) / (stop - start) for start, stop in ((1, 100), (100, 1000)))
        print(f"{row}: {early * 1e3:.0f} ms a task up to 100 and {late * 1e3:.0f} ms up to 1,000;", end=" ")
        print(f"worker {ends[100][2] / 1e9:.2f} GB and {ends[1000][2] / 1e9:.2f} GB")


def plan(folder):
    learners = [{"name": f"bp-{i}", "use": "backprop", "lr": (i + 1) / 1e4} for i in range(100)]
    benchmark = {"stream": {"use": "slowly-changing-regression", "tasks": 1000}, "metrics": ["forward"]}
    suite = {"seeds": list(range(100)), "benchmarks": [benchmark | {"learners": learners}]}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    elapsed, output, _ = clbench("run", folder / "suite.yaml", "--dry-run", "--out", folder / "out")
    print(f"{elapsed:.1f} s for the plan of {output.splitlines()[-1]}")


def leaderboard(folder):
    """The records have the shape of a full SCR run's, and random values."""
    published = read_folder(Path(__file__).parents[2] / "leaderboard" / "paper", print)
    model, draw = next(record for record in published if record.row.label == "scr/bp"), random.Random(0)

    def series():
        return Series(tasks=list(range(1, 1001)), values=[draw.random() for _ in range(1000)])

    def record(index, seed):
        row = model.row.replace(name=f"bp-{index}", learner=model.row.learner.replace(identity=str(index)))
        measurements = {
            identity: found.replace(series={key: series() for key in found.series}, not_applicable={})
            for identity, found in model.measurements.items()
        }
        length = {"tasks": 1000, "horizon": 1000, "train_seconds_by_task": series()}
        return model.replace(row=row, seed=seed, run=row.run_identity(seed), measurements=measurements, **length)

    Folder(folder).arrange(record(index, seed) for index in range(200) for seed in range(5))
    print(f"{clbench('leaderboard', folder)[0]:.1f} s for a leaderboard from 1,000 records of 1,000 tasks")


if __name__ == "__main__":
    for name in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name.replace("-", "_")](Path(scratch))
