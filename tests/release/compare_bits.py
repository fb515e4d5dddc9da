"""Runs suites with a released commit and with this checkout, on this machine, and compares every bit.

    python tests/release/compare_bits.py [COMMIT]

The release runs in this environment, so install any dependency that it has and the checkout has dropped.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
SUITES = [ROOT / "tests/fixtures/release-282ccca/suite.yaml", "quick"]
# What every format holds of a metric. Later ones describe it further.
FIELDS = ("name", "role", "better", "unit", "series", "not_applicable")


def install(commit, folder):
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["git", "archive", commit], cwd=ROOT))) as archive:
        archive.extractall(folder / "source", filter="data")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--target", folder / "installed", folder / "source"], check=True)
    return folder / "installed"


def blocks(state, part):
    """Sorted, since the order in which a learner sets its attributes is no part of a result."""
    with state.open(f"{part}.bin") as memory:
        return sorted(map(memory.read, json.loads(state.read(f"{part}.json"))["blocks"]))


def bits(suite, out, variables):
    """By run: its measurements, and the memory of its learner and generators."""
    command = [sys.executable, "-P", "-m", "cl_bench", "run", suite, "--out", out]
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
    found = {}
    for record in (json.loads(path.read_bytes()) for path in out.glob("records/*.json")):
        with zipfile.ZipFile(out / "state" / f"{record['state']['digest']}.zip") as state:
            memory = [blocks(state, part) for part in ("learner", "randomness")]
        measured = {key: [metric[field] for field in FIELDS] for key, metric in record["measurements"].items()}
        found[record["row"]["name"], record["seed"], record["run"]] = measured, memory
    return found


def main(commit="282ccca"):
    differing = 0
    with tempfile.TemporaryDirectory() as scratch:
        released = {"PYTHONPATH": str(install(commit, Path(scratch)))}
        for number, suite in enumerate(SUITES):
            old = bits(suite, Path(scratch, f"old-{number}"), released)
            new = bits(suite, Path(scratch, f"new-{number}"), {})
            others = [run for run in old.keys() | new.keys() if old.get(run) != new.get(run)]
            print(f"{suite}: {len(old)} runs, {len(others)} differ", *others, sep="\n  ")
            differing += len(others)
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
