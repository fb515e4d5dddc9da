"""A real Dask scheduler and workers, on loopback."""

import json
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

import cl_bench
from support import COMMAND, TOYS, have_ended, records, run_here, values, wait_until, write_suite

pytest.importorskip("distributed")
DASK = [sys.executable, "-m", "dask"]
LOCAL_ONLY = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path, diary):
    started = []

    def start(*arguments):
        started.append(subprocess.Popen([*DASK, *arguments, *LOCAL_ONLY], cwd=tmp_path, stderr=subprocess.DEVNULL))

    try:
        file = tmp_path / "scheduler.json"
        start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path / "scratch")
        yield address, [psutil.Process(worker.pid) for worker in started[1:]]
    finally:
        for process in started:
            process.kill(), process.wait()


def test_a_cluster_gives_the_local_numbers_without_shared_files_and_despite_a_lost_worker(tmp_path, diary, cluster):
    address, workers = cluster
    home = tmp_path / "home"
    home.mkdir()
    shutil.copy(TOYS, home / "mine.py")
    (home / "size.txt").write_text("8")
    learners = [{"use": "noisy", "pause": 0.05}, {"use": "backprop", "hidden": [3]}]
    stream = {"use": "from-file", "path": "size.txt", "tasks": 20}
    suite = write_suite(home, learners, stream, seeds=[1, 2], plugins=["mine.py"])
    command = [*COMMAND, "run", suite, "--out", tmp_path / "remote", "--scheduler", address]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    # The files have been sent by the time that learning starts. From then on, the originals are out of reach.
    wait_until(lambda: diary() or process.poll() is not None)
    hidden = home.rename(tmp_path / "hidden")
    wait_until(lambda: any(entry["step"] > 12 for entry in diary()) or process.poll() is not None)
    children = [child for worker in workers for child in worker.children()]
    next(worker for worker in workers if worker.children()).kill()
    assert process.poll() is None
    messages = process.communicate(timeout=180)[1]
    assert process.returncode == 0, messages
    wait_until(lambda: have_ended(children), 30)

    hidden.rename(home)
    local = run_here(home, learners, stream=stream, seeds=[1, 2], plugins=["mine.py"])
    assert {record.status for record in records(tmp_path / "remote").values()} == {"done"}
    assert values(cl_bench.run(suite, out=tmp_path / "remote")) == values(local)


def test_an_unreachable_scheduler_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setattr("cl_bench.running.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(cl_bench.InputError, match="cannot reach a Dask scheduler"):
            cl_bench.run(write_suite(tmp_path, ["spy"]), out=tmp_path / "out", scheduler=address)
