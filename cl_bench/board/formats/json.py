"""The leaderboard and all that it is made from, as JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from cl_bench.board.across import Across, acrosses
from cl_bench.board.formats.caveats import notes_on
from cl_bench.board.formats.rows import against, standing_rows
from cl_bench.board.formats.verdicts import standing_verdict, table_verdict
from cl_bench.board.given import given
from cl_bench.board.protocols import scenario_of
from cl_bench.board.reproducing import command
from cl_bench.board.scoring import Column
from cl_bench.board.standing import Standing, standings
from cl_bench.board.tables import Board, Line, Table
from cl_bench.records.model import Record

_FORMAT = 1


def to_json(boards: Iterable[Board]) -> str:
    return _document(benchmarks=[_benchmark(board) for board in boards])


def summary_to_json(boards: Sequence[Board]) -> str:
    return _document(standings=[_standing(standing) for standing in standings(boards)])


def _standing(standing: Standing) -> dict[str, Any]:
    return {
        "verdict": standing_verdict(standing),
        "benchmarks": [
            {"name": part.benchmark, "metric": part.column.name, "tasks": part.table.horizon, "seeds": part.table.seeds}
            for part in standing.parts
        ],
        "rows": [dict(zip(header, row, strict=True)) for header, rows in [standing_rows(standing)] for row in rows],
    }


def _document(**content: Any) -> str:
    return (
        json.dumps(_strict({"format": _FORMAT, **content}), allow_nan=False, ensure_ascii=False, separators=(",", ":"))
        + "\n"
    )


def _benchmark(board: Board) -> dict[str, Any]:
    return {
        "name": board.benchmark,
        "stream": board.entrants[0].row.stream.model_dump(),
        "scenario": scenario_of(board) or None,
        "score": board.score,
        "metrics": [
            {"name": board.heading(c), "role": c.role, "better": c.better, "unit": c.unit} for c in board.columns
        ],
        "ranked_on": board.heading(board.ranked_on) if board.ranked_on else None,
        "tables": [_table(board, table) for table in board.tables],
        "across": list(map(_across, acrosses(board))),
        "learners": [_learner(line, board) for line in board.tables[0].lines + board.tables[0].swept],
    }


def _across(across: Across) -> dict[str, Any]:
    board, names = across.board, {line: name for name, own in across.lines.items() for line in own.values()}
    columns = [
        {"value": across.values[text], "rows": [{"line": names[x]} | _row(board, table, x) for x in table.lines]}
        for text, table in across.tables.items()
    ]
    return {"parameter": across.parameter, "metric": board.heading(across.column), "columns": columns}


def _table(board: Board, table: Table) -> dict[str, Any]:
    return {
        "tasks": table.horizon,
        "first_task_scored": min(table.window, default=table.horizon),
        "seeds": table.seeds,
        "verdict": table_verdict(board, table),
        "notes": notes_on(board, table),
        "rows": [_row(board, table, line) for line in table.lines],
    }


def _row(board: Board, table: Table, line: Line) -> dict[str, Any]:
    return {
        "learner": line.entrant.name,
        "rank": line.rank,
        "separated_from_next": line.separated_from_next,
        "tasks": line.tasks,
        "seeds": line.seeds,
        "scores": {board.heading(column): _score(board, line, column) for column in line.cells},
        "train_seconds": line.train_seconds,
        "engine": line.engine,
        "state_bytes": line.state_bytes,
        **({"frozen_bytes": line.frozen_bytes} if any(each.frozen_bytes for each in table.lines) else {}),
        "model_bytes": line.model_bytes,
        "example_bytes": line.example_bytes,
        "network": line.network and line.network.model_dump(),
        "ran_on": line.ran_on or None,
        "chosen": line.entrant.row.chosen or None,
        "at_grid_edge": line.entrant.row.at_grid_edge,
        "given": list(given(board, table, line)),
        "note": line.note,
    }


def _score(board: Board, line: Line, column: Column) -> dict[str, Any]:
    cell, found = line.cells[column], line.published(column)
    by_seed = dict(zip(line.seeds, cell.scores, strict=True)) if cell.scores else {}
    published = {"published": found[0].model_dump() | {"agrees": found[1]}} if found else {}
    lent = {"lent": True} if line.entrant.was_lent(column) else {}
    score = {"mean": cell.mean, "std": cell.std, "by_seed": by_seed, "reason": cell.reason or None}
    return score | lent | published | (against(board, line, column) if board.against else {})


def _learner(line: Line, board: Board) -> dict[str, Any]:
    row = line.entrant.row
    return {
        "name": line.entrant.name,
        **row.model_dump(exclude={"name", "benchmark", "position", "stream"}),
        "chosen": row.chosen or None,
        "command": command(line),
        "runs": [_run(record, board) for _, record in sorted(line.entrant.records.items())],
    }


def _run(record: Record, board: Board) -> dict[str, Any]:
    wanted = {column.name.removesuffix(f"/{column.key}") for column in board.columns}
    measured = {
        name: found for name, found in record.named_measurements().items() if not board.chosen or name in wanted
    }
    return {
        "status": record.status,
        **record.model_dump(exclude={"format", "row", "restart", "state", "kept_states", "measurements"}),
        "measurements": {name: found.as_written() for name, found in measured.items()},
    }


def _strict(value: Any) -> Any:
    """JSON has no infinity or NaN, which a setting may be. They become the text that Python and JavaScript read."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
