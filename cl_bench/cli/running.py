"""`clbench run`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cl_bench.messages import Messages, make_console

Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="PATH", help="A plugin's file or package folder. Repeatable.")
]
WithPublished = Annotated[bool, Option("--with-published", help="Rank among the suite's published records.")]
SuiteName = Annotated[str, Argument(metavar="SUITE", help="A suite file, or the name of an installed suite.")]
Benchmarks = Annotated[list[str] | None, Option(metavar="NAME", help="Run only this benchmark. Repeatable.")]
Debug = Annotated[bool, Option("--debug", help="Run in this process, and leave exceptions for a debugger.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Worker processes. Default: one for each core or GPU.")]
Device = Annotated[str, Option(metavar="DEVICE", help="cpu, cuda, cuda:N or mps. Only cpu is tested.")]
DataDir = Annotated[Path | None, Option(metavar="DIR", help="Where datasets are kept.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the runs and estimate their time. Run nothing.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Run part I of N, in a subfolder of --out.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="Fail a run that makes no progress for so long.")]
Diagnostics = Annotated[bool, Option("--diagnostics", help="Show the diagnostics and the metrics' extra values too.")]
Wide = Annotated[bool, Option("--wide", help="Show every column, and not only those that fit.")]


def run(
    suite: SuiteName,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The results folder. Default: results/ and the suite's name.")
    ] = None,
    tasks: Annotated[int | None, Option(metavar="N", help="Cap every horizon at N tasks.")] = None,
    seeds: Annotated[
        str | None, Option(metavar="20,30", help="Use these seeds, or a range such as 1-10, in place of the suite's.")
    ] = None,
    benchmark: Benchmarks = None,
    learner: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Run only this row, or add this registered learner with its defaults. Repeatable."),
    ] = None,
    plugin: Plugins = None,
    set: Annotated[
        list[str] | None,
        Option("--set", metavar="[BENCHMARK/]ROW.KEY=VALUE", help="Change a learner's parameter. Repeatable."),
    ] = None,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="[BENCHMARK/]ROW.KEY=A,B", help="Run a row once for each of these values. Repeatable."),
    ] = None,
    rerun: Annotated[list[str] | None, Option(metavar="NAME", help="Start this row again. Repeatable.")] = None,
    debug: Debug = False,
    jobs: Jobs = None,
    device: Device = "cpu",
    data_dir: DataDir = None,
    dry_run: DryRun = False,
    with_published: WithPublished = False,
    scheduler: Scheduler = None,
    shard: Shard = None,
    timeout: Timeout = None,
    track: Annotated[
        list[str] | None, Option(metavar="NAME", help="Log to tensorboard or wandb as the runs go. Repeatable.")
    ] = None,
    diagnostics: Diagnostics = False,
    wide: Wide = False,
    compile: Annotated[bool, Option("--compile", help="Compile the steps of plain torch learners.")] = False,
    threads: Annotated[int, Option(metavar="N", help="Threads for each run. They may change its last bits.")] = 1,
    workers: Annotated[
        int | None, Option(metavar="N", help="Processes that load each run's images. Default: the free cores, up to 8.")
    ] = None,
) -> None:
    """Run or resume a suite, then print and save its leaderboard."""
    from cl_bench.board.formats.layouts import layouts
    from cl_bench.board.formats.terminal import print_layouts
    from cl_bench.board.numbers import counted
    from cl_bench.launch.command import run_suite, selected
    from cl_bench.launch.estimates import print_forecast
    from cl_bench.launch.executors.choosing import worker_started_early
    from cl_bench.suite.options import options_from

    options = options_from(locals())
    messages = Messages()
    with worker_started_early(options):
        outcome = run_suite(suite, options, messages)
    if dry_run:
        print_forecast(outcome.work, options, make_console())
        return
    print_layouts(layouts(selected(outcome.boards, outcome.plan)), make_console(), diagnostics, wide)
    messages.say(f"The records, leaderboard and figures are in {outcome.plan.out}.")
    if outcome.failed:
        messages.say(f"{counted(len(outcome.failed), 'run')} failed. The record has the traceback; --debug raises it.")
        raise typer.Exit(1)
