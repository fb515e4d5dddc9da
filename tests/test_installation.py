"""The product as it is shipped."""

import shutil
import subprocess
import sys
import zipfile

import cl_bench
from support import ROOT, clbench


def test_the_quick_suite_ranks_the_papers_learners_on_its_metrics(tmp_path):
    board = cl_bench.run("quick", out=tmp_path, tasks=2, seeds=20, debug=True).leaderboard
    assert board["rank"].notna().all()
    assert board.groupby("benchmark").learner.nunique().tolist() == [6, 6]
    assert set(board.metric) == {
        "forward",
        "backward",
        "retention",
        "online",
        "effective-rank",
        "effective-rank/relative",
    }
    assert set(board[board["mean"].isna()].note) == {"no final layer"}
    assert len(list((tmp_path / "figures").glob("*.png"))) == 2 * 5


def test_a_wheel_holds_everything_and_runs_outside_the_checkout(tmp_path):
    unwanted = shutil.ignore_patterns(".*", "results", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=unwanted)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", source]
    subprocess.run(build, cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed := tmp_path / "installed")
    for package, folder, pattern in [
        ("cl_bench", "cl_bench", "**/*.py"),
        ("cl_bench_plugins", "plugins/cl_bench_plugins", "**/*.*"),
        ("cl_bench_suites", "suites", "*.yaml"),
        ("cl_bench_published", "leaderboard", "*/records/*"),
    ]:
        expected = {path.relative_to(source / folder) for path in (source / folder).glob(pattern)}
        assert {path.relative_to(installed / package) for path in (installed / package).glob(pattern)} == expected

    environment = {"PYTHONPATH": str(installed)}
    assert str(installed) in clbench("show", "paper", env=environment).stdout
    arguments = [
        "--learner",
        "knn-200",
        "--set",
        "knn-200.engine=torch",
        "--tasks",
        1,
        "--seeds",
        20,
        "--with-published",
    ]
    lines = clbench("run", "paper", "--wide", *arguments, cwd=tmp_path, env=environment).stdout.splitlines()
    assert sum(line[:1].isdigit() and "published" in line for line in lines) == 8
    assert sum(line[:1].isdigit() and "changed" in line for line in lines) == 1
