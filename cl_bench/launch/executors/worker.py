"""A worker, and the handle by which the coordinator uses it. Each call to it has a process of its own.

A worker is a fresh interpreter that imports torch and the built-in plugins, and forks for each call. Where forking is
not safe, it serves one call itself and ends. A multiprocessing pool would not do: it imports the user's script again,
loses every job when one worker dies, and outlives a parent that is killed.
"""

import contextlib
import gc
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

from cl_bench.errors import InputError
from cl_bench.launch.executors import THRESHOLD_WHILE_IMPORTING, timeouts
from cl_bench.launch.executors.gpus import VISIBLE
from cl_bench.registry.ownership import own_packages
from cl_bench.running.job import Job, Notify, Progress, Tick

_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)

CAN_FORK = sys.platform == "linux"  # macOS has fork, and libraries that crash after it.
_SLOW_IMPORTS = ("torch._dynamo", "torchvision")  # Any torch optimiser imports the first.
_worth_importing: dict[str, None] = {}  # What calls have imported, of those and of our own modules.

# What can be asked of a worker. They are named here so that the parent need not import torch to ask.
MEASURE_LATE = "cl_bench.running.late:measure_late"
PROBE = "cl_bench.running.probe:probe"
TURN = "cl_bench.running.turn:take_turn"
# glibc gives each large tensor back when it is freed, and faults it in again at the next step. That took half of a
# step of MiniLM. With these it keeps up to 1 GB for the next.
_KEEPING_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class WorkerDied(Exception):
    """The process ended before it answered."""


class Worker:
    """Starts its process when first called, and again after one has died."""

    def __init__(self, gpu: str | None = None, threads: int = 1) -> None:
        self.gpu = gpu
        # A fixed hash seed gives sets of strings one order in every worker.
        self._variables = {**dict.fromkeys(_THREAD_COUNTS, str(threads)), "PYTHONHASHSEED": "0"}
        self._variables["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # Otherwise to ask for a GPU would spoil every fork.
        self._variables |= {VISIBLE: gpu} if gpu else {}
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def call(self, function: str, job: Job | None, argument: Any, notify: Notify) -> Any:
        """Raises the OSError or InputError that the function raises."""
        process, timeout = self.start(), job.timeout if job else None
        assert process.stdin and process.stdout
        with timeouts.report_file(timeout) as report:
            try:
                _send(process.stdin, (sys.path, function, job, argument, report, list(_worth_importing)))
                while not isinstance(message := pickle.load(process.stdout), tuple):
                    notify(message)
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=2)
                _end(process)
                raise WorkerDied(timeouts.read_report(report, timeout) or _cause_of_death(process.returncode)) from None
        answer, imported = message
        _worth_importing.update(dict.fromkeys(imported))
        try:
            pickle.load(process.stdout)  # The worker says that the call's process has ended, or ends too.
        except (EOFError, OSError, ValueError):
            _end(process)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                _end(self._process)

    def start(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._closed:
                raise WorkerDied("the command was stopped")
            if not self._process or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**_KEEPING_MEMORY, **os.environ, **self._variables},
                    start_new_session=True,  # Ctrl-C then reaches the coordinator alone, which stops its workers.
                )
                assert self._process.stdin
                _send(self._process.stdin, (sys.path, CAN_FORK))
            return self._process


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _end(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError):
        if process.stdin and not process.stdin.closed:  # Otherwise it has been ended, and its number may be another's.
            _kill(process.pid)
    process.wait()
    for pipe in (process.stdin, process.stdout):
        with contextlib.suppress(OSError, ValueError):
            assert pipe
            pipe.close()


def _kill(worker: int) -> None:
    """Where the platform allows, the processes that a plugin has started go too."""
    if os.name == "posix":
        os.killpg(worker, signal.SIGKILL)
    else:
        os.kill(worker, signal.SIGTERM)


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"its process was killed by signal {-status} ({signal.strsignal(-status)}){hint}"


def _serve() -> None:
    # The pipes move out of the way of plugins that print or read.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    path, can_fork = pickle.load(incoming)
    sys.path += [folder for folder in path if folder and folder not in sys.path]
    usual_thresholds, worker = gc.get_threshold(), os.getpid()
    gc.set_threshold(THRESHOLD_WHILE_IMPORTING)
    warm_up = pkgutil.resolve_name("cl_bench.running.building:warm_up")
    while True:
        path, name, job, argument, report, modules = pickle.load(incoming)
        sys.path += [folder for folder in path if folder and folder not in sys.path]
        function = pkgutil.resolve_name(name)
        warm_up(job, modules if can_fork else [])
        gc.freeze()  # A fork that scanned these objects would have to copy them.
        if not (can_fork and (child := os.fork())):
            gc.set_threshold(*usual_thresholds)
            threading.Thread(target=_end_with_coordinator, args=(incoming.fileno(), worker), daemon=True).start()
            _answer(partial(function, job, argument), job and job.timeout, report, outgoing)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):  # The worker ends alike, to pass that on.
            with contextlib.suppress(OSError, ValueError):
                signal.signal(-status, signal.SIG_DFL)
            os.kill(worker, -status) if status < 0 else os._exit(status)
        _send(outgoing, None)


def _end_with_coordinator(pipe: int, worker: int) -> None:
    """Nothing comes during a call, so this waits for the pipe to close."""
    os.read(pipe, 1)
    _kill(worker)


def _answer(call: Callable[[Notify], Any], timeout: float | None, report: Path | None, pipe: IO[bytes]) -> NoReturn:
    caller, before, status = (os.getpid(), threading.get_ident()), set(sys.modules), 1

    def notify(news: Tick | Progress) -> None:
        if (os.getpid(), threading.get_ident()) == caller:  # A plugin's own threads and forks must not share the pipe.
            _send(pipe, news)

    try:
        with timeouts.enforced(timeout, report, on_progress=lambda: notify(Tick())):
            try:
                answer = call(notify)
            except (OSError, InputError) as error:
                answer = error
            gc.collect()  # Closes the files that a plugin has left open.
        new = [name for name in list(sys.modules) if name not in before]
        _send(
            pipe, (answer, [name for name in new if name in _SLOW_IMPORTS or name.partition(".")[0] in own_packages()])
        )
        status = 0
    except BrokenPipeError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        os._exit(status)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, BrokenPipeError):  # The coordinator has gone.
        _serve()
    os._exit(0)
