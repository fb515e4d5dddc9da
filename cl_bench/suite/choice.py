"""A learner's entry on one benchmark, after the sweeps and the flags."""

from dataclasses import dataclass, field
from typing import Any

from cl_bench.suite.schema import LearnerEntry


@dataclass(eq=False)
class Choice:
    benchmark: str
    position: tuple[int, int]
    entry: LearnerEntry
    defaults: dict[str, Any]  # The benchmark's.
    selected: bool = True
    added_by_flag: bool = False
    rerun: bool = False
    overrides: dict[str, str] = field(default_factory=dict)  # The text that --set gave, by parameter.
    from_grid: set[str] = field(default_factory=set)  # The parameters that tuning has set.
    swept: dict[str, Any] = field(default_factory=dict)  # Its values in a sweep of the row `sweep_of`.
    sweep_of: str = ""
    is_swept_by_flag: bool = False
    has_sweep: bool = False

    @property
    def own_names(self) -> tuple[str, str]:
        return self.entry.name, f"{self.benchmark}/{self.entry.name}"

    @property
    def names(self) -> tuple[str, ...]:
        """A swept row's name stands for all the rows of its sweep."""
        return *self.own_names, *((self.sweep_of, f"{self.benchmark}/{self.sweep_of}") if self.sweep_of else ())
