"""The clock that runs are timed by."""

import threading
import time

_thread = threading.local()


def seconds() -> float:
    """Elapsed time, less this thread's wait for a free core, so that a busy machine makes no method look slow.

    Processor time would not do: it leaves out what a learner hands to another process or a GPU. Only Linux tells the
    wait, and elsewhere it counts.
    """
    while True:
        waited, now = _waited(), time.perf_counter()
        if waited == _waited():  # Otherwise the thread lost its core between the two readings.
            return now - waited


def _waited() -> float:
    if not hasattr(_thread, "statistics"):
        try:
            _thread.statistics = open("/proc/thread-self/schedstat", "rb", buffering=0)  # noqa: PTH123, SIM115
        except OSError:
            _thread.statistics = None
    if _thread.statistics is None:
        return 0.0
    _thread.statistics.seek(0)
    return int(_thread.statistics.read(100).split()[1]) / 1e9
