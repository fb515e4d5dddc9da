"""The commands that read records."""

import enum
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cl_bench.cli.running import Diagnostics, Wide, WithPublished
from cl_bench.errors import InputError
from cl_bench.files import files_under, write_atomically
from cl_bench.messages import Messages, make_console, silence

if TYPE_CHECKING:
    from cl_bench.board.tables import Board

Folders = Annotated[list[Path], Argument(metavar="DIR...", help="Results folders. Shards within them are found.")]


class Format(enum.StrEnum):
    table = enum.auto()
    md = enum.auto()
    csv = enum.auto()
    json = enum.auto()
    latex = enum.auto()
    html = enum.auto()


Learners = Annotated[list[str] | None, Option(metavar="NAME", help="Show only this row, with its sweep. Repeatable.")]
Benchmarks = Annotated[list[str] | None, Option(metavar="NAME", help="Show only this benchmark. Repeatable.")]
Metrics = Annotated[
    list[str] | None, Option(metavar="NAME", help="Show only this metric. Repeatable; the first score is ranked on.")
]
Seeds = Annotated[str | None, Option(metavar="20,30", help="Use only these seeds, or a range such as 1-10.")]
Labels = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=TEXT", help="Rename a row, benchmark or metric, with any $maths$, or as latex:TEXT. Repeatable."
    ),
]
Columns = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Of published, time, stored and settings, show only this one, or none. Repeatable."),
]
At = Annotated[int | None, Option(metavar="TASK", min=1, help="Rank at this horizon.")]
Against = Annotated[str | None, Option(metavar="ROW", help="Mark each score by its test against this row.")]
Across = Annotated[str | None, Option(metavar="PARAMETER", help="Rank the rows at each value of this parameter.")]


def leaderboard(
    folders: Folders,
    format: Annotated[
        Format, Option(metavar="NAME", help="table (the default), md, csv, json, latex or html.", show_default=False)
    ] = Format.table,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write it here, not to standard output.")] = None,
    summary: Annotated[bool, Option("--summary", help="One table, with the overall standing.")] = False,
    learner: Learners = None,
    benchmark: Benchmarks = None,
    metric: Metrics = None,
    column: Columns = None,
    seeds: Seeds = None,
    label: Labels = None,
    diagnostics: Diagnostics = False,
    wide: Wide = False,
    at: At = None,
    against: Against = None,
    across: Across = None,
    with_published: WithPublished = False,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the Markdown, CSV, HTML and figures here.")
    ] = None,
) -> None:
    """Merge records and rank their learners."""
    from cl_bench.board.formats import choosing, layouts, terminal

    if output and output.is_dir():
        raise InputError(f"--output takes a file, and {output} is a folder. --save takes a folder.")
    boards = _boards(locals())
    if save:
        from cl_bench.board.formats.saving import save_boards

        save_boards(boards, save)
    if format is Format.table and not output:
        terminal.print_layouts(layouts.layouts(boards, summary), make_console(), diagnostics, wide)
    else:
        _write(choosing.formatted(boards, format, summary, diagnostics, wide), output)


def export(
    folders: Folders,
    learner: Learners = None,
    benchmark: Benchmarks = None,
    metric: Metrics = None,
    seeds: Seeds = None,
    label: Labels = None,
    with_published: WithPublished = False,
) -> None:
    """Write every measurement as CSV."""
    from cl_bench.board.formats import rows

    boards = _boards(locals())
    _write(rows.to_csv(*rows.measurements(boards)), None)


def plot(
    folders: Folders,
    output: Annotated[Path, Option(metavar="FILE", help="The figure's file, ending in .pdf, .svg or .png.")],
    kind: Annotated[
        str | None,
        Option(metavar="NAME", help="curves, matrix, sweep, cost or ranks. Default: curves, or sweep with --across."),
    ] = None,
    width: Annotated[
        float | None, Option(metavar="INCHES", help="The figure's width. Default: 3.25, or more from four panels.")
    ] = None,
    learner: Learners = None,
    benchmark: Benchmarks = None,
    metric: Metrics = None,
    column: Annotated[list[str] | None, Option(metavar="NAME", help="For cost: time or stored alone.")] = None,
    seeds: Seeds = None,
    label: Labels = None,
    at: At = None,
    against: Against = None,
    across: Across = None,
    with_published: WithPublished = False,
) -> None:
    """Draw a figure for a paper."""
    from cl_bench.board.plots.figure import figure_bytes, make_figure

    if output.is_dir():
        raise InputError(f"--output takes a file, and {output} is a folder.")
    boards = _boards(locals())
    write_atomically(output, figure_bytes(make_figure(boards, kind, width), output))


def status(folder: Annotated[Path, Argument(metavar="DIR", help="A results folder.")]) -> None:
    """Show which runs are done, running and failed."""
    from collections import Counter

    from cl_bench.board.formats.plain_table import print_table
    from cl_bench.board.numbers import silent_for
    from cl_bench.records.folder import RECORDS, Folder, record_files
    from cl_bench.records.merge import read_folder, results_folders, row_run

    if Folder(folder).is_in_use() and not record_files(folder / RECORDS):
        make_console().print("A command is starting here, and has not yet listed its runs.")
        return
    lines = []
    for path in results_folders(folder):
        activity, silences = Folder(path).activity(), Folder(path).silences()
        # Where a run has started again, the new record is the one that says how it is going.
        records = sorted(read_folder(path, Messages().say), key=lambda record: record.restart is not None)
        for record in {row_run(record): record for record in records}.values():
            state = activity.get(record.label, record.status) if record.status == "unfinished" else record.status
            detail = f"at task {record.failure.task}: {record.failure.reason}" if record.failure else ""
            detail = detail or (silent_for(silences.get(record.label, 0)) if state == "running" else "")
            detail = detail or ("starting again" if record.restart and state != "done" else "")
            cells = [record.row.benchmark, record.row.name, str(record.seed), f"{record.tasks}/{record.horizon}"]
            lines.append(((record.row.position, record.seed), [*cells, state, detail]))
    rows = [row for _, row in sorted(lines)]
    console = make_console()
    header = ["benchmark", "learner", "seed", "tasks", "status", ""]
    print_table(console, header, rows, [True, True, False, False, True, True])
    console.print(", ".join(f"{count} {state}" for state, count in sorted(Counter(row[4] for row in rows).items())))


def compare(
    folder: Annotated[Path, Argument(metavar="DIR", help="A results folder. Shards within it are found.")],
    first: Annotated[str, Argument(metavar="A", help="A row's name.")],
    second: Annotated[str, Argument(metavar="B", help="The row whose scores are subtracted from A's.")],
    at: Annotated[int | None, Option(metavar="TASK", min=1, help="Compare at this horizon.")] = None,
    with_published: Annotated[bool, Option("--with-published", help="A or B may be a published row.")] = False,
) -> None:
    """Say which of two learners is better, with their paired differences."""
    from cl_bench.board import comparing
    from cl_bench.board.formats.comparison import print_comparisons
    from cl_bench.records.merge import gather

    collection = gather([folder], with_published, Messages().say)
    print_comparisons(comparing.compare(collection, first, second, at), make_console())


def publish(
    folders: Annotated[
        list[Path] | None, Argument(metavar="[DIR...]", help="Results folders whose records are copied in first.")
    ] = None,
    to: Annotated[
        Path, Option(metavar="DIR", help="The published leaderboard. Default: leaderboard.", show_default=False)
    ] = Path("leaderboard"),
    with_names: Annotated[
        bool, Option("--with-names", help="Also publish the names of files, columns and classes, and the messages.")
    ] = False,
) -> None:
    """Add records to a published leaderboard, and regenerate its tables, figures and pages."""
    from cl_bench.board.formats import site
    from cl_bench.board.numbers import counted, size
    from cl_bench.records.publishing import publish_records

    say, root = Messages().say, to.expanduser()
    site.require_ours(root)
    if folders:
        say(f"Copied {counted(len(publish_records(folders, root, say, with_names)), 'new or changed record')}.")
    suites = site.read_site(root)
    site.write_site(suites, root)
    total = size(sum(path.stat().st_size for path in files_under(root)))
    say(f"Regenerated {counted(len(suites), 'suite')} in {root}, which holds {total}. Open {root / site.PAGE}.")


def _boards(arguments: dict[str, Any]) -> "list[Board]":
    from cl_bench.board.view import boards_of, read_labels, view_from
    from cl_bench.records.merge import gather

    collection = gather(arguments["folders"], arguments["with_published"], Messages().say)
    return boards_of(collection, view_from(arguments, read_labels(arguments["label"] or (), collection)))


def _write(text: str, output: Path | None) -> None:
    """Always as UTF-8, since these are files whatever the console can show."""
    if output and (output.is_file() or not output.exists()) and not output.is_symlink():
        write_atomically(output, text.encode())
    elif output:
        output.write_bytes(text.encode())
    else:
        try:
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            silence(sys.stdout)
