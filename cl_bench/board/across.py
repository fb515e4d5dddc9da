"""A board by the value of one parameter: a line for each method, and a ranking for each value."""

import dataclasses
import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from cl_bench.board.ranking import mark_against, put_in_order
from cl_bench.board.scoring import Column
from cl_bench.board.tables import Board, Line, Table

_MISSING = object()


@dataclass
class Across:
    board: Board
    parameter: str
    column: Column
    values: dict[str, Any]  # In order, by their text.
    tables: dict[str, Table]  # By the value's text.
    lines: dict[str, dict[str, Line]]  # By the method's name, and then by the value's text.


def acrosses(board: Board) -> list[Across]:
    """The one that was asked for, or else one for the first parameter of each sweep."""
    swept = (next(iter(sweep.values)) for entrant in board.entrants if (sweep := entrant.row.sweep))
    columns = board.columns if board.chosen else [board.ranked_on or board.columns[0]]
    parameters = [board.across] if board.across else dict.fromkeys(swept)
    found = (_across(board, parameter, column) for parameter in parameters for column in columns)
    return [each for each in found if each.lines]


def value_of(line: Line, parameter: str) -> Any:
    row = line.entrant.row
    if row.sweep and parameter in row.sweep.values:
        return row.sweep.values[parameter]
    value: Any = row.learner.settings
    if parameter.startswith("network.") and row.learner.network:
        value = {"network": row.learner.network.settings}
    for key in parameter.split("."):
        value = value.get(key, _MISSING) if isinstance(value, dict) else _MISSING
    return value


def lines_with(board: Board, parameter: str) -> list[Line]:
    """Those of the methods for which some row sets it. Where none does, its default may not even be in use."""
    lines, key = board.tables[0].lines + board.tables[0].swept, parameter.partition(".")[0]
    rows = ((line.entrant.method, line.entrant.row) for line in lines)
    methods = {name for name, row in rows if key in row.learner.passed or (row.sweep and parameter in row.sweep.values)}
    return [line for line in lines if line.entrant.method in methods and value_of(line, parameter) is not _MISSING]


def _across(board: Board, parameter: str, column: Column) -> Across:
    whole, values = board.tables[0], {}
    lines: dict[str, dict[str, Line]] = defaultdict(dict)
    for line in sorted(lines_with(board, parameter), key=lambda line: bool(line.entrant.row.sweep)):
        sweep, value = line.entrant.row.sweep, value_of(line, parameter)
        if not sweep or parameter in sweep.values:
            values[_shown(value)] = value
            # The row's own run stands for its own value.
            lines[_line_name(line, parameter, whole)].setdefault(_shown(value), _afresh(line, whole))
    are_numbers = all(type(value) in (int, float) for value in values.values())
    values = dict(sorted(values.items(), key=lambda item: item[are_numbers]))
    lines, tables = _by_method(lines, list(values)), {}
    baseline = next((line for line in whole.lines + whole.swept if line.entrant is board.against), None)
    its_line = next((own for own in lines.values() if board.against in [x.entrant for x in own.values()]), {})
    for text in values:
        own = [found[text] for found in lines.values() if text in found]
        tables[text] = Table(whole.horizon, whole.seeds, own, window=whole.window)
        put_in_order(tables[text], column if column.direction else None)
        if baseline:
            mark_against(tables[text], [column], its_line.get(text, baseline))
    return Across(board, parameter, column, values, tables, lines)


def _line_name(line: Line, parameter: str, table: Table) -> str:
    """With each other swept value that is not the row's own."""
    if not (sweep := line.entrant.row.sweep):
        return line.entrant.name
    own = next((other for other in table.lines if other.entrant.row.name == sweep.of), None)
    others = {key: value for key, value in sweep.values.items() if not (own and value_of(own, key) == value)}
    words = (f"{key}={_shown(value)}" for key, value in others.items() if key != parameter)
    return " ".join([line.entrant.sweep_name or sweep.of, *words])


def _afresh(line: Line, table: Table) -> Line:
    """Without its place in the main table."""
    why: dict[str, Any] = {"reason": "", "status": ""} if table.includes(line) else {}
    return dataclasses.replace(line, rank=None, separated_from_next=None, separated_from=set(), against={}, **why)


def _by_method(lines: dict[str, dict[str, Line]], values: list[str]) -> dict[str, dict[str, Line]]:
    """Rows that were written out, such as er-200 and er-500, share a line if each has a value of its own."""
    names = defaultdict(list)
    for name, own in lines.items():
        names[next(iter(own.values())).entrant.row.learner.use].append(name)
    merged: dict[str, dict[str, Line]] = {}
    for own_names in names.values():
        joined = {text: line for name in own_names for text, line in lines[name].items()}
        is_one = len(joined) == len(own_names) and all(len(lines[name]) == 1 for name in own_names)
        in_order = sorted(own_names, key=lambda name: values.index(next(iter(lines[name]))))
        merged |= {", ".join(in_order): joined} if is_one else {name: lines[name] for name in own_names}
    return merged


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.12g}" if type(value) is float else json.dumps(value)
