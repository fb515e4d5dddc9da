"""`clbench verify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from cl_bench.cli.running import DataDir, Debug, Device, Jobs, Plugins
from cl_bench.errors import InputError
from cl_bench.messages import Messages, make_console

if TYPE_CHECKING:
    from cl_bench.verifying.command import Finding


def verify(
    folder: Annotated[Path, Argument(metavar="DIR", help="A results folder, or a published leaderboard.")],
    suite: Annotated[
        str | None, Option("--suite", metavar="SUITE", help="Default: the installed suite that each record names.")
    ] = None,
    tasks: Annotated[int, Option(metavar="N", min=1, help="Run again up to this task. Default: 2.")] = 2,
    tolerance: Annotated[
        float, Option(metavar="X", help="The difference allowed on other hardware or versions. Default: 0.02.")
    ] = 0.02,
    learner: Annotated[list[str] | None, Option(metavar="NAME", help="Verify only this row. Repeatable.")] = None,
    plugin: Plugins = None,
    debug: Debug = False,
    jobs: Jobs = None,
    device: Device = "cpu",
    data_dir: DataDir = None,
) -> None:
    """Check that records are whole and comparable with their suite, and run their first tasks again."""
    from cl_bench.board.numbers import counted
    from cl_bench.suite.options import Options
    from cl_bench.verifying.command import verify_folder

    if not 0 <= tolerance < float("inf"):
        raise InputError(f"--tolerance must be a number of at least 0, not {tolerance}")
    learners, plugins = tuple(learner or ()), tuple(plugin or ())
    options = Options(learners=learners, plugins=plugins, debug=debug, jobs=jobs, device=device, data_dir=data_dir)
    findings = verify_folder(folder, suite, tasks, tolerance, options, Messages().say)
    console = make_console()
    for finding in findings:
        status = "FAILED" if finding.faults else "in part" if finding.unchecked else "ok"
        console.out(f"{status:8}{finding.label}{_rerun(finding, tolerance)}")
        for line in dict.fromkeys([*finding.faults, *(f"not checked: {what}" for what in finding.unchecked)]):
            console.out(f"{'':10}{line}")
    failed = sum(bool(finding.faults) for finding in findings)
    partial = sum(bool(finding.unchecked) and not finding.faults for finding in findings)
    sound = len(findings) - failed - partial
    console.out(f"\n{counted(len(findings), 'row')}: {sound} ok, {partial} checked in part, {failed} failed.")
    console.out("Never checked: values after the tasks run again, times, stored bytes, and what was tried beforehand.")
    if failed:
        raise typer.Exit(1)


def _rerun(finding: "Finding", tolerance: float) -> str:
    if finding.faults or not (values := sum(found.values for found in finding.agreements)):
        return ""
    if all(found.is_exact for found in finding.agreements):
        return f": to task {finding.rerun_to}, exactly equal ({values} compared)"
    largest = max(found.largest for found in finding.agreements)
    within = f"within {tolerance:g} on other hardware or versions"
    return f": to task {finding.rerun_to}, {within} ({values} compared, largest difference {largest:.2g})"
