"""Avalanche, both ways: its strategies as learners, its benchmarks as streams, and streams as its benchmarks.

Importing this package or any of its modules does not import Avalanche. Each name is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cl_bench_plugins.avalanche.convert import BenchmarkStream, to_benchmark

__all__ = ["BenchmarkStream", "to_benchmark"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.convert"), name)
