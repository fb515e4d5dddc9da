"""Finding a text table's separator and header: the first full row that names the targets."""

import contextlib
import csv
import io
import itertools
import statistics
from dataclasses import dataclass

from cl_bench import InputError
from cl_bench_plugins.table.settings import Settings
from cl_bench_plugins.table.sheet import folded

_SEPARATORS = "\t;,| "
_SAMPLED_ROWS = 200
_SAMPLED_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    row: int  # From 1, or 0 where the file has none.
    end: int  # Where in the text the next row starts.
    cells: int  # The most that a sampled row has, empty ones included.


@dataclass(frozen=True)
class _Candidate:
    header: Header
    names_targets: bool
    is_full: bool

    def merit(self) -> tuple[bool, bool, bool, int]:
        # Any title splits at spaces, so they come last.
        return self.names_targets, self.is_full, self.header.separator != " ", len(self.header.names)


def find_header(text: str, settings: Settings) -> Header:
    """Where no row names the targets, the likeliest header, so that a message can list its names."""
    found = (_best_row(text, separator, settings) for separator in settings.separator or _SEPARATORS)
    candidates = [candidate for candidate in found if candidate]
    if not candidates:
        raise InputError(
            "found no row of two columns or more. The separator must be a comma, semicolon, tab, bar or space "
            "unless `separator` gives it, and `header_row` can say where the header is."
        )
    return max(candidates, key=_Candidate.merit).header


def _best_row(text: str, separator: str, settings: Settings) -> _Candidate | None:
    rows, ends = [], []
    source = io.StringIO(text[:_SAMPLED_CHARACTERS], newline="")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    with contextlib.suppress(csv.Error):  # An unclosed quote is reported when the whole file is read.
        for row in itertools.islice(reader, (settings.header_row or 0) + _SAMPLED_ROWS):
            is_commented = separator == " " and row[:1] == ["#"]  # As numpy.savetxt writes a header.
            rows.append([cell.strip() for cell in row[is_commented:]])
            ends.append(source.tell())
    widths = [max((index for index, cell in enumerate(row, 1) if cell), default=0) for row in rows]
    below = [width for width in widths[max((settings.header_row or 0) - 1, 0) :] if width]
    if max(below, default=0) < 2:
        return None
    usual, cells = max(statistics.multimode(below)), max(map(len, rows))
    if settings.header_row == 0:
        names = [str(number) for number in range(1, max(widths) + 1)]
        return _Candidate(Header(separator, names, 0, 0, cells), names_targets=False, is_full=usual > 1)

    targets = set(map(folded, settings.target))
    candidates = [
        _Candidate(
            Header(separator, row[:width], number, end, cells),
            names_targets=targets <= set(map(folded, row)) and (separator != " " or width == usual),
            is_full=width >= usual > 1,
        )
        for number, (row, width, end) in enumerate(zip(rows, widths, ends, strict=True), 1)
        if width > 1 and settings.header_row in (None, number)
    ]
    return max(candidates, key=lambda candidate: (candidate.names_targets, candidate.is_full), default=None)
