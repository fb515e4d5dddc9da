"""Results in Python: frames, tables and figures."""

import functools
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from cl_bench.board.formats import rows
from cl_bench.board.formats.choosing import formatted
from cl_bench.board.formats.layouts import layouts
from cl_bench.board.formats.terminal import print_layouts
from cl_bench.board.tables import Board
from cl_bench.board.view import View, boards_of, view_from
from cl_bench.errors import InputError, unknown
from cl_bench.files import write_atomically
from cl_bench.records.merge import Collection
from cl_bench.records.model import Record
from cl_bench.suite.options import names_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_FLOATS = ("mean", "std", "train_seconds", "published", "published_error")
_COUNTS = ("rank", "state_bytes", "parameters", "model_bytes", "example_bytes", "frozen_bytes")
_CHOICES = ("learner", "benchmark", "metric", "column", "seeds", "at", "label", "against", "across")


@dataclass(frozen=True, repr=False)
class Results:
    """What `run` and `read` give. It shows as its tables.

    `table`, `summary` and `plot` take the commands' flags as keywords: `learner`, `benchmark`, `metric` and `column`,
    each a name or a list; `seeds`; `at`; `against`; `across`; and `label`, a dict from names to the text to show.
    """

    measurements: "pd.DataFrame"
    """The rows of `clbench export`."""
    leaderboard: "pd.DataFrame"
    """The rows of `clbench leaderboard --format csv`."""
    failures: list[str]
    """A line for each run that failed."""
    out: Path
    """The results folder."""
    _boards: Callable[[View], list[Board]] = field(compare=False)

    @classmethod
    def of(
        cls,
        collection: Collection,
        runs: Iterable[Record],
        out: Path,
        limits: Mapping[str, int | None] | None = None,
        seeds: Sequence[int] | None = None,
        boards: list[Board] | None = None,
    ) -> "Results":
        import pandas as pd

        make = functools.partial(boards_of, collection, limits=limits, seeds=seeds)
        boards = make(View()) if boards is None else boards
        measurements, leaderboard = (
            pd.DataFrame(found, columns=header)
            for header, found in (rows.measurements(boards), rows.leaderboard(boards))
        )
        kinds: dict[str, Any] = dict.fromkeys(_FLOATS, float) | {
            name: "Int64" for name in _COUNTS if name in leaderboard
        }
        leaderboard = leaderboard.astype(kinds | dict.fromkeys(["separated_from_next", "agrees"], "boolean"))
        failures = [f"{record.label}: {record.failure.reason}" for record in runs if record.failure]
        return cls(measurements.astype({"batch": "Int64"}), leaderboard, failures, out, make)

    def table(
        self,
        format: str = "table",
        *,
        summary: bool = False,
        diagnostics: bool = False,
        wide: bool = False,
        **choices: Any,
    ) -> str:
        """What `clbench leaderboard` writes to a file."""
        return formatted(self._boards(_view(choices)), format, summary, diagnostics, wide)

    def summary(self, **choices: Any) -> "pd.DataFrame":
        """The rows of `clbench leaderboard --summary --format csv`."""
        import pandas as pd

        header, found = rows.summary(self._boards(_view(choices)))
        return pd.DataFrame(found, columns=header).astype({"rank": "Int64"})

    def plot(
        self,
        kind: str | None = None,
        output: str | PathLike[str] | None = None,
        *,
        width: float | None = None,
        **choices: Any,
    ) -> "Figure":
        """The figure of `clbench plot`, as matplotlib's. It is saved too if there is an `output`."""
        from cl_bench.board.plots.figure import figure_bytes, make_figure

        figure = make_figure(self._boards(_view(choices)), kind, width)
        if output is not None:
            write_atomically(Path(output), figure_bytes(figure, Path(output)))
        return figure

    def __repr__(self) -> str:
        console = Console(file=(text := io.StringIO()), width=10_000, force_terminal=False, force_jupyter=False)
        print_layouts(layouts(self._boards(View())), console)
        return "\n".join([text.getvalue(), *self.failures]).strip()

    def _repr_html_(self) -> str:
        from cl_bench.board.formats.html import to_fragment

        return to_fragment(self._boards(View()))


def _view(choices: dict[str, Any]) -> View:
    for key in choices.keys() - _CHOICES:
        raise InputError(unknown("keyword", key, _CHOICES))
    if not isinstance(labels := choices.get("label", {}), Mapping):
        raise InputError(f"label takes a dict from names to texts, not {labels!r}")
    return view_from(choices, dict(zip(names_of(labels), labels.values(), strict=True)))
