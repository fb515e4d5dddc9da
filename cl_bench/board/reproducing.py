"""The command that makes a row's records again."""

import json
import shlex
from importlib.resources import files

from cl_bench.board.tables import Line
from cl_bench.files import file_name
from cl_bench.records.model import Row
from cl_bench.suite.schema import SUITE_WORDS


def command(line: Line) -> str:
    """For a POSIX shell. It runs the row's seeds as far as the table takes them, or up to its failure."""
    row, records = line.entrant.row, line.entrant.records
    seeds = line.seeds or sorted(records)
    runs = [records[seed] for seed in seeds]
    tasks = line.tasks if line.cells else max(run.failure.task if run.failure else run.horizon for run in runs)
    by_flag = row.sweep if row.sweep and row.sweep.by_flag else None
    name = by_flag.of if by_flag else row.name
    words = ["clbench", "run", suite_argument(row), "--benchmark", row.benchmark, "--learner", name]
    for key, value in by_flag.values.items() if by_flag else ():
        words += ["--sweep", f"{name}.{key}={json.dumps(value)}"]
    for plugin in dict.fromkeys(part.plugin for part in row.components if part.plugin):
        words += ["--plugin", plugin]
    for override in row.overrides:
        key = override.partition("=")[0]
        under = "params." if key in SUITE_WORDS and key in row.learner.settings else ""
        words += ["--set", f"{row.benchmark}/{name}.{under}{override}"]
    words += ["--compile"] * row.compiled
    if devices := set().union(*(run.devices for run in runs)) - {"cpu"}:
        words += ["--device", min(devices)]
    if (threads := max(run.threads for run in runs)) > 1:
        words += ["--threads", str(threads)]
    return shlex.join([*words, "--seeds", ",".join(map(str, seeds)), *(["--tasks", str(tasks)] if tasks else [])])


def suite_argument(row: Row) -> str:
    """A shipped suite's name. Records do not say where any other lies, so its file is taken to bear its name."""
    if (files("cl_bench_suites") / f"{file_name(row.suite)}.yaml").is_file():
        return row.suite
    return f"{'./' if row.suite.startswith('-') else ''}{row.suite}.yaml"
