"""cl-bench from Python."""

import json
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from cl_bench.activity import is_inside_plugin, note_stream
from cl_bench.board.results import Results
from cl_bench.errors import InputError, unknown
from cl_bench.launch.command import run_suite
from cl_bench.launch.estimates import print_forecast
from cl_bench.messages import Messages
from cl_bench.records.folder import Folder
from cl_bench.records.merge import gather, read_folder, results_folders
from cl_bench.records.model import Component
from cl_bench.registry.catalog import Catalog, Kind
from cl_bench.registry.components import constructor, identify_network, resolve
from cl_bench.registry.networks import catalog_in_use, is_on_frozen_features, name_and_parameters
from cl_bench.registry.parameters import ParameterError
from cl_bench.running.job import Job
from cl_bench.suite.from_python import Classes
from cl_bench.suite.options import options_from, parse_path, several

if TYPE_CHECKING:
    from torch import nn

    from cl_bench.interfaces.problem import Problem
    from cl_bench.interfaces.stream import Stream

StrPath = str | PathLike[str]


def run(
    suite: StrPath | Mapping[str, Any],
    *,
    out: StrPath | None = None,
    tasks: int | None = None,
    seeds: int | str | Iterable[int] | None = None,
    benchmark: str | Iterable[str] = (),
    learner: str | type | Iterable[str | type] = (),
    plugin: StrPath | Iterable[StrPath] = (),
    set: str | Iterable[str] | Mapping[str, Any] = (),
    rerun: str | Iterable[str] = (),
    debug: bool = False,
    jobs: int | None = None,
    device: str = "cpu",
    data_dir: StrPath | None = None,
    dry_run: bool = False,
    with_published: bool = False,
    scheduler: str | None = None,
    shard: str | None = None,
    timeout: float | None = None,
    sweep: str | Iterable[str] | Mapping[str, Iterable[Any]] = (),
    track: str | Iterable[str] = (),
    compile: bool = False,
    threads: int = 1,
    workers: int | None = None,
) -> Results:
    """Runs or resumes a suite as `clbench run` does.

    The suite may be a dict. A stream, learner, network or metric may be a class, defined in a notebook too, and then
    has the class's name. Each option is the flag of that name, and a repeatable one also takes a list. Bad input raises
    `cl_bench.InputError`. A run that fails raises nothing, unless `debug`, and is listed in `failures`.
    """
    classes = Classes()
    given = classes.plain(suite) if isinstance(suite, Mapping) else parse_path("suite", suite)
    learner = [classes.name(each, "learner") for each in several(learner)]
    if isinstance(set, Mapping):
        set = [f"{key}={json.dumps(value)}" for key, value in classes.plain(set).items()]
    if isinstance(sweep, Mapping):
        sweep = [f"{key}={json.dumps(several(values))[1:-1]}" for key, values in classes.plain(sweep).items()]
    plugin = [*several(plugin), *classes.plugins]
    options = options_from(locals())
    messages = Messages()
    outcome = run_suite(given, options, messages)
    if dry_run:
        print_forecast(outcome.work, options, messages.console)
    plan = outcome.plan
    return Results.of(outcome.collection, outcome.failed, plan.out, plan.limits, plan.seeds, outcome.boards)


def read(dir: StrPath, /, *others: StrPath, with_published: bool = False) -> Results:
    """The results in one or more folders, as `clbench leaderboard` reads them. Nothing is run."""
    folders = [parse_path("dir", each) for each in (dir, *others)]
    collection = gather(folders, with_published, Messages().say)
    return Results.of(collection, collection.records, folders[0])


def load(
    dir: StrPath,
    benchmark: str,
    learner: str,
    seed: int,
    *,
    plugin: StrPath | Iterable[StrPath] = (),
    data_dir: StrPath | None = None,
    task: int | None = None,
) -> Any:
    """The trained learner of one run, on the CPU, as it last saved its state, or after a `task` that `keep_state` kept.

    It predicts as it did for the board: in eval mode, in the target's units, and among the classes that competed.
    Under task labels, call its `set_task` first. A GPU's generator keeps only its seed.

    This imports the plugin files that the record names, so use it on folders that you trust. If they have moved, pass
    `plugin`. The run's stream is built too, from `data_dir`.
    """
    from cl_bench.running.loading import load_learner
    from cl_bench.state import archive

    folders = results_folders(parse_path("dir", dir))
    found = [(Folder(path), record) for path in folders for record in read_folder(path, Messages().say)]
    for what, wanted, key in (
        ("benchmark", benchmark, lambda record: record.row.benchmark),
        ("learner", learner, lambda record: record.row.name),
        ("seed", str(seed), lambda record: str(record.seed)),
    ):
        known = dict.fromkeys(key(record) for _, record in found)
        if wanted not in known:
            raise InputError(f"{dir}: {unknown(what, wanted, known)}")
        found = [(folder, record) for folder, record in found if key(record) == wanted]

    folder, record = max(found, key=lambda pair: pair[1].state.task if pair[1].state else -1)
    saved = record.state
    if task is not None and saved:
        kept = {state.task: state for state in record.states if not state.unfinished}
        if task not in kept:
            have = ", ".join(map(str, kept)) or "none"
            raise InputError(f"{record.label} has no state of task {task!r}, but of: {have}. keep_state keeps more.")
        saved = kept[task]
    if saved is None or folder.states.fault(saved.digest):
        cause = record.cannot_resume or ("it is missing or damaged" if record.state else f"the run is {record.status}")
        raise InputError(f"{record.label} has no saved state in {folder.path}: {cause}")
    row = record.row.replace(metrics={})
    recorded = [Path(part.plugin) for part in row.components if part.plugin]
    plugins = tuple(map(Path, several(plugin))) or tuple(recorded)
    data = None if data_dir is None else Path(data_dir)
    parts = archive.read(saved.digest, folder.states)
    return load_learner(Job(row, record.seed, plugins, "cpu", data), parts, saved.task + bool(saved.unfinished))


def make_stream(name: str, seed: int, /, *, plugin: StrPath | Iterable[StrPath] = (), **parameters: Any) -> "Stream":
    """A registered stream, built from parameters as a suite would give them."""
    note_stream(name)
    stream = _registered("stream", name, plugin, parameters)(seed)
    if getattr(stream, "normalization", None):
        from cl_bench.data.problem import problem_of

        stream.problem = problem_of(stream)
    return stream


def make_learner(
    name: str, problem: "Problem", seed: int, /, *, plugin: StrPath | Iterable[StrPath] = (), **parameters: Any
) -> Any:
    """A registered learner, built from parameters as a suite would give them."""
    from cl_bench.running.building import require_fit_for_tokens

    catalog = _catalog(plugin)
    resolved = _resolved("learner", name, catalog, parameters)
    if resolved.network and is_on_frozen_features(catalog.find("learner", name).load(), resolved.settings):
        raise InputError(f"learner {name!r}: only a run gives it a network's features. Give it their problem instead")
    learner = constructor(resolved, "learner", catalog)(problem, seed)
    require_fit_for_tokens(learner, problem)
    return learner


def make_network(
    name: str | Mapping[str, Any],
    problem: "Problem",
    seed: int,
    /,
    *,
    plugin: StrPath | Iterable[StrPath] = (),
    **parameters: Any,
) -> "nn.Module":
    """A registered network on `problem.device`, with weights that depend on the arguments alone.

    `name` may be a mapping, as a suite gives one: `{"use": "resnet-18", "width": 20}`.
    """
    from cl_bench.toolkit.networks import build, recipe

    name, given = name_and_parameters(name)
    return build(recipe(name, given | _plain(parameters), _catalog(plugin)), problem, seed)


def network_identity(name: str, /, **parameters: Any) -> str:
    """A digest of a registered network's version, code and settings, and of the files that those name."""
    return identify_network(_resolved("network", name, catalog_in_use(), parameters))


def _registered(kind: Kind, name: str, plugin: Any, parameters: dict[str, Any]) -> Callable[..., Any]:
    catalog = _catalog(plugin)
    return constructor(_resolved(kind, name, catalog, parameters), kind, catalog)


def _resolved(kind: Kind, name: str, catalog: Catalog, parameters: dict[str, Any]) -> Component:
    try:
        return resolve(catalog.find(kind, name), _plain(parameters), {}, catalog)
    except ParameterError as error:
        raise InputError(f"{kind} {name!r}: {error}") from None


def _plain(parameters: dict[str, Any]) -> dict[str, Any]:
    def refuse(value: Any) -> None:
        raise InputError(f"a suite could not give {value!r} as a parameter. To pass it, call the class itself")

    return to_jsonable_python(parameters, fallback=refuse)


def _catalog(plugin: Any) -> Catalog:
    if not several(plugin):
        return catalog_in_use()
    # Where a plugin calls this, its modules are in use and must not be imported again.
    return Catalog(map(Path, several(plugin)), afresh=not is_inside_plugin())
