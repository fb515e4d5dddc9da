"""What the tests share."""

import json
import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest

import cl_bench
from cl_bench.records.merge import read_folder
from cl_bench.running import turn

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
TOYS = FIXTURES / "toys.py"
COMMAND = [sys.executable, "-P", "-m", "cl_bench"]
SMALL_SCR = {"use": "slowly-changing-regression", "tasks": 4, "train_size": 20, "test_size": 10, "batch_size": 5}
BUILT_IN = [
    {"use": "backprop", "hidden": [6]},
    {"use": "continual-backprop", "hidden": [6], "replacement_rate": 0.1, "maturity": 2},
    {"use": "query-only", "support": 5, "buffer": 9},
    {"use": "attention", "support": 5},
    {"use": "maml", "hidden": [6], "keep": 0.8, "parts": 2, "support": 2, "queries": 2, "buffer": 20, "inner_steps": 1},
    {"use": "knn", "support": 7},
]
EVERY_ENGINE = [*BUILT_IN, *(entry | {"name": f"plain {entry['use']}", "engine": "torch"} for entry in BUILT_IN)]


def shared(*parts):
    """A file of the reference material that lies beside the checkout."""
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        pytest.skip(f"the reference material {'/'.join(parts)} is not beside this checkout")
    return path


def known_answer(name):
    answers = json.loads((FIXTURES / "known-answers.json").read_text())
    case = answers["cases"][name]
    return case["input"] | answers["problems"].get(case["input"].get("problem"), {}), case["expected"]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def write_suite(folder, learners, stream=SMALL_SCR, metrics=("forward",), seeds=(1,), plugins=(TOYS,), **benchmark):
    entry = {"name": "b", "stream": stream, "metrics": list(metrics), "learners": list(learners), **benchmark}
    suite = {"name": "s", "seeds": list(seeds), "plugins": list(map(str, plugins)), "benchmarks": [entry]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "suite.yaml").write_text(json.dumps(suite, indent=1, ensure_ascii=False), "utf-8")
    return folder / "suite.yaml"


def run_here(folder, learners, options=None, **suite):
    """Writes a suite and runs it in this process, with its results in `folder/out`. It draws no figure."""
    with mock.patch("cl_bench.board.formats.saving.save_figures"):
        return cl_bench.run(write_suite(folder, learners, **suite), out=folder / "out", debug=True, **(options or {}))


def stop_at_every_chance(monkeypatch, within_tasks=False, all_can_resume=True):
    """Each run is saved, dropped and built again after every task, or after every block of batches."""

    def save_or_fail(*arguments, save=turn.Saving.save, **keywords):
        try:
            return save(*arguments, **keywords)
        except turn.CannotSave as error:  # Such a run is never stopped, so it would pass for one that had resumed.
            pytest.fail(f"it cannot resume: {error}")

    if all_can_resume:
        monkeypatch.setattr(turn.Saving, "save", save_or_fail)
    monkeypatch.setattr(turn, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(turn, "SECONDS_TO_END_A_TASK", 0 if within_tasks else math.inf)
    monkeypatch.setattr(turn.Running, "gives_way", lambda running, unfinished: running.request.tests_saves)


def values(results, metric=None, matrix=False):
    """Every measurement, by learner, seed, metric, task and batch. The matrix of average-accuracy only if asked."""
    frame = results.measurements.fillna({"batch": 0})
    return {
        (row.learner, row.seed, row.metric, row.task, row.batch): row.value
        for row in frame.itertuples()
        if metric in (None, row.metric) and (matrix or not row.metric.startswith("average-accuracy/"))
    }


def records(out):
    return {(r.row.name, r.seed): r for r in read_folder(out, print) if not r.restart}


def clbench(*arguments, cwd=None, status=0, env=None):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd, env=os.environ | (env or {}))
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr or "--debug" in arguments, done.stderr
    return done


def wait_until(condition, seconds=180):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def hub_model(repository):
    """The present revision of a model on the Hugging Face Hub. Outside CI, a test skips if it cannot be had."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "config.json")).parent.name
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{repository} cannot be had: {error}")
