"""The commands that read records."""

import enum
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from typer import Argument, Option

from cl_bench.cli.running import WithPublished
from cl_bench.errors import InputError
from cl_bench.files import write_atomically
from cl_bench.messages import Messages, make_console, silence

if TYPE_CHECKING:
    from cl_bench.board.ranking import Board

Folders = Annotated[list[Path], Argument(metavar="DIR...", help="Results folders. Shards within them are found.")]


class Format(enum.StrEnum):
    table = "table"
    md = "md"
    csv = "csv"


def leaderboard(
    folders: Folders,
    format: Annotated[
        Format, Option(metavar="NAME", help="table (the default), md or csv.", show_default=False)
    ] = Format.table,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write it here, not to standard output.")] = None,
    at: Annotated[int | None, Option(metavar="TASK", min=1, help="Rank at this horizon.")] = None,
    with_published: WithPublished = False,
    save: Annotated[Path | None, Option(metavar="DIR", help="Also write the Markdown, CSV and figures here.")] = None,
) -> None:
    """Merge records and rank their learners."""
    from cl_bench.board import rows
    from cl_bench.board.markdown import to_markdown
    from cl_bench.board.saving import save_boards
    from cl_bench.board.terminal import print_boards

    if output and output.is_dir():
        raise InputError(f"--output takes a file, and {output} is a folder. --save takes a folder.")
    boards = _boards(folders, at, with_published)
    if save:
        save_boards(boards, save)
    if format is Format.md:
        _write(to_markdown(boards), output)
    elif format is Format.csv:
        _write(rows.to_csv(rows.LEADERBOARD_COLUMNS, rows.leaderboard_rows(boards)), output)
    elif output:
        text = io.StringIO()
        print_boards(boards, Console(file=text, width=10_000, force_terminal=False, highlight=False))
        _write(text.getvalue(), output)
    else:
        print_boards(boards, make_console())


def export(folders: Folders) -> None:
    """Write every measurement as CSV."""
    from cl_bench.board import rows

    _write(rows.to_csv(rows.MEASUREMENT_COLUMNS, rows.measurement_rows(_boards(folders))), None)


def status(folder: Annotated[Path, Argument(metavar="DIR", help="A results folder.")]) -> None:
    """Show which runs are done, running and failed."""
    from collections import Counter

    from cl_bench.board.plain_table import print_table
    from cl_bench.records.folder import RECORDS, Folder, record_files
    from cl_bench.records.merge import read_folder, results_folders, row_run

    if Folder(folder).is_in_use() and not record_files(folder / RECORDS):
        make_console().print("A command is starting here, and has not yet listed its runs.")
        return
    lines = []
    for path in results_folders(folder):
        running, in_use = Folder(path).activity(), Folder(path).is_in_use()
        # Where a run has started again, the new record is the one that says how it is going.
        records = sorted(read_folder(path, Messages().say), key=lambda record: record.restart is not None)
        for record in {row_run(record): record for record in records}.values():
            state: str = record.status
            if state == "unfinished" and in_use:
                state = "running" if record.label in running else "waiting"
            detail = f"at task {record.failure.task}: {record.failure.reason}" if record.failure else ""
            detail = detail or ("starting again" if record.restart and state != "done" else "")
            cells = [record.row.benchmark, record.row.name, str(record.seed), f"{record.tasks}/{record.horizon}"]
            lines.append(((record.row.position, record.seed), [*cells, state, detail]))
    rows = [row for _, row in sorted(lines)]
    console = make_console()
    header = ["benchmark", "learner", "seed", "tasks", "status", ""]
    print_table(console, header, rows, [True, True, False, False, True, True])
    console.print(", ".join(f"{count} {state}" for state, count in sorted(Counter(row[4] for row in rows).items())))


def _boards(folders: list[Path], at: int | None = None, with_published: bool = False) -> "list[Board]":
    from cl_bench.board.ranking import rank
    from cl_bench.records import merge

    say = Messages().say
    found = [path for folder in folders for path in merge.results_folders(folder)]
    # Published records that are named beside local ones yield to them, as they do with --with-published.
    local = [path for path in found if not merge.is_published(path)] or found
    collection = merge.collect(local, say)
    if not collection.records:
        raise InputError("none of these records can be read")
    named = [record for path in found if path not in local for record in merge.read_folder(path, say)]
    suites = [record.row.suite for record in (*named, *(collection.records if with_published else ()))]
    collection = merge.with_published(collection, suites, say)
    return rank(collection, at)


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
