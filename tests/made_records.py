"""Records made by hand, for the tests of what reads them."""

import io

from rich.console import Console
from typer.testing import CliRunner

from cl_bench.board.formats.layouts import layouts
from cl_bench.board.formats.terminal import print_layouts
from cl_bench.board.ranking import rank
from cl_bench.cli import app
from cl_bench.records import merge
from cl_bench.records.folder import Folder
from cl_bench.records.model import Component, Measurements, Record, Row, Schedule, Series

EVERY_TASK = Schedule()


def component(identity):
    return Component(use=identity, version="1", identity=identity)


def record(
    name,
    seed,
    score,
    tasks=20,
    schedule=EVERY_TASK,
    extra=(),
    better="higher",
    stream="s",
    settings="",
    row=None,
    examples=10**6,
    **changes,
):
    """`score` is a number, or a function of the task. `row` changes the row's fields, and `changes` the record's."""
    row = Row(
        suite="suite",
        benchmark="b",
        name=name,
        position=(0, 0),
        stream=component(stream),
        stream_tasks=None,
        learner=component(name + settings),
        boundaries=False,
        metrics={"score": component("m")},
        schedule=schedule,
    ).replace(**row or {})
    measured = sorted({*schedule.up_to(tasks), *extra})
    series = Series(tasks=measured, values=[score(t) if callable(score) else score for t in measured])
    described = {"name": "score", "role": "score", "better": better, "unit": "accuracy", "examples": examples}
    measurements = {"m": Measurements(**described, series={"": series})}
    timing = {"train_seconds_by_task": Series(tasks=measured, values=measured), "engine": "torch"}
    fields = {"horizon": tasks, "tasks": tasks, "measurements": measurements, **timing, **changes}
    return Record(run=row.run_identity(seed), seed=seed, row=row, **fields)


def runs(name, *scores, **options):
    return [record(name, seed, score, **options) for seed, score in enumerate(scores, start=1)]


def board_of(records, at=None):
    (board,) = rank(merge.Collection(records), at)
    return board


def shown(board, table=0):
    """Each column's texts, by its heading."""
    return {field.heading: [entry.text for entry in field.entries] for field in layouts([board])[table].fields}


def on_a_terminal(board, width, **flags):
    console = Console(file=io.StringIO(), width=width, force_terminal=True, color_system=None)
    print_layouts(layouts([board]), console, **flags)
    return console.file.getvalue()


def with_metric(found, name, values, role="score", better="lower"):
    """The record with one more metric. `values` gives each key's value, or is the reason that there is none."""
    tasks = found.measurements["m"].series[""].tasks
    measured = Measurements(name=name, role=role, better=better)
    if isinstance(values, str):
        measured = measured.replace(not_applicable={values: tasks})
    else:
        measured = measured.replace(series={k: Series(tasks=tasks, values=[v] * len(tasks)) for k, v in values.items()})
    row = found.row.replace(metrics=found.row.metrics | {name: component(name)})
    return found.replace(row=row, measurements=found.measurements | {name: measured})


def write(folder, records):
    Folder(folder).arrange(records)
    return folder


def invoke(*arguments):
    """A command's standard output, from this process. Bad input raises."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout
