"""One `clbench run`, from the suite to the saved leaderboard."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cl_bench.board.formats.layouts import layouts
from cl_bench.board.formats.saving import save_boards
from cl_bench.board.formats.terminal import print_layouts
from cl_bench.board.ranking import rank
from cl_bench.board.tables import Board
from cl_bench.launch.display import Display
from cl_bench.launch.executors.choosing import open_executor
from cl_bench.launch.executors.interface import Executor
from cl_bench.launch.preparation import Work, prepare
from cl_bench.launch.rounds import Rounds
from cl_bench.launch.tracking import Tracking
from cl_bench.messages import Messages
from cl_bench.records.folder import Folder
from cl_bench.records.merge import Collection, fold_restarts, with_published
from cl_bench.records.model import Record
from cl_bench.suite.options import Options
from cl_bench.suite.plan import Given, Plan, make_plan


@dataclass
class Outcome:
    plan: Plan
    work: Work
    collection: Collection
    boards: list[Board]

    @property
    def failed(self) -> list[Record]:
        """The selected runs that failed short of their horizon."""
        return [run.live for run in self.work.selected if run.live.failure and not run.is_complete]


def run_suite(suite: Given, options: Options, messages: Messages) -> Outcome:
    plan = make_plan(suite, options)
    if untuned := list(dict.fromkeys(planned.row.name for planned in plan.rows if planned.has_unused_grid)):
        messages.say(
            f"run passes over the grid of {', '.join(untuned)}. clbench tune chooses a setting from a grid, and a "
            "sweep gives a row for each."
        )

    def show_round(work: Work, horizon: int) -> None:
        boards = rank(_collection(plan, options, work, messages), plan.limits_up_to(horizon), plan.seeds)
        save_boards(boards, plan.out)
        messages.say(f"Leaderboard so far, also in {plan.out}:")
        print_layouts(layouts(selected(boards, plan)), messages.console)

    with execute(plan, options, messages, show_round) as work:
        collection = _collection(plan, options, work, messages)
        boards = rank(collection, plan.limits, plan.seeds)
        if not options.dry_run:
            save_boards(boards, plan.out)
    return Outcome(plan, work, collection, boards)


def selected(boards: list[Board], plan: Plan) -> list[Board]:
    """Those on which the command has a row to run. The folder's files have the others too."""
    names = {planned.row.benchmark for planned in plan.rows if planned.selected}
    return [board for board in boards if board.entrants[0].row.benchmark in names]


@contextlib.contextmanager
def execute(
    plan: Plan, options: Options, messages: Messages, on_round: Callable[[Work, int], None] = lambda *_: None
) -> Iterator[Work]:
    """Takes the plan's runs to their horizons, and goes on holding their folder while the caller writes there."""
    for warning in plan.catalog.warnings():
        messages.say(warning)
    folder, tracking = Folder(plan.out), Tracking(options.track, plan.catalog, plan.out, messages.say)
    with contextlib.nullcontext() if options.dry_run else folder.locked():
        with contextlib.ExitStack() as working:

            @functools.cache
            def executor() -> Executor:
                return working.enter_context(contextlib.closing(open_executor(options, messages.say, plan.catalog)))

            work = prepare(plan, options, folder, executor, messages.say)
            if not options.dry_run:
                for run in work.jobs:
                    run.update(failure=None)
                folder.arrange(work.records)
                messages.say(_opening(work, plan))
                working.enter_context(tracking.running())
                for run in work.selected:
                    tracking.note(run.live)
            if work.jobs and not options.dry_run:
                # A debugger needs the terminal to itself.
                display = Display(messages, work.jobs, executor().slots, live=not options.debug)
                with display.showing():
                    Rounds(work.jobs, executor(), folder, display, tracking).run(functools.partial(on_round, work))
        yield work


def _collection(plan: Plan, options: Options, work: Work, messages: Messages) -> Collection:
    collection = Collection(fold_restarts(work.records))
    if options.with_published:
        own = {record.row.benchmark for record in collection.records}
        collection = with_published(collection, [plan.name], messages.say)
        collection.records = [r for r in collection.records if r.row.benchmark in own or not options.benchmarks]
    return collection


def _opening(work: Work, plan: Plan) -> str:
    done = sum(run.is_complete for run in work.selected)
    resumed = sum(run.live.state is not None for run in work.jobs)
    counts = {"already done": done, "resuming from saved state": resumed, "to start": len(work.jobs) - resumed}
    details = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
    return f"{plan.name}: {len(work.selected)} runs in {plan.out}{': ' if details else ''}{details}."
