"""From records to each benchmark's rows and columns."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cl_bench.board.numbers import counted, listed
from cl_bench.board.scoring import Column, Entrant
from cl_bench.board.tables import AS_FLOATS
from cl_bench.files import digest_of
from cl_bench.records.merge import Collection, row_run
from cl_bench.records.model import Record, Row, series_name


def benchmarks(collection: Collection) -> list[tuple[str, list[Entrant]]]:
    """Each benchmark's title and rows, in the suite's order."""
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in sorted(collection.records, key=lambda r: (r.row.position[0], row_run(r) in collection.published)):
        groups[record.row.benchmark, record.row.stream.identity].append(record)
    entrants = (_entrants(records, collection) for records in groups.values())
    return list(zip(_distinct(list(groups)), entrants, strict=True))


def row_names(collection: Collection) -> list[str]:
    """Each once, in the suite's order. A row's place here decides its colour, whichever others are shown."""
    rows = sorted((record.row for record in collection.records), key=lambda row: (bool(row.sweep), *_order(row)))
    return list(dict.fromkeys(row.name for row in rows))


def _order(row: Row) -> tuple:
    return row.added_by_flag, row.position, row.name


def _distinct(names: list[tuple[str, str]]) -> list[str]:
    """Different things that bear one name are told apart by their identities."""
    counts = Counter(name for name, _ in names)
    return [name if counts[name] == 1 else f"{name} ({identity[:6]})" for name, identity in names]


def _entrants(records: list[Record], collection: Collection) -> list[Entrant]:
    groups: dict[tuple, dict[int, Record]] = defaultdict(dict)
    for record in sorted(records, key=lambda r: (r.row.added_by_flag, r.row.position[1], r.row.name, r.seed)):
        groups[record.row.name, record.row.identity][record.seed] = record
    names = _distinct([(name, digest_of(identity)) for name, identity in groups])
    entrants = [Entrant(name, found) for name, found in zip(names, groups.values(), strict=True)]
    counts_bytes = any(record.value_bytes in (1, 2) for record in records)
    for entrant in entrants:
        keys = {row_run(record) for record in entrant.records.values()}
        edited = list(dict.fromkeys(name for record in entrant.records.values() for name in record.edited))
        drawn = [record.examples_drawn for record in entrant.records.values() if record.examples_drawn is not None]
        row, runs = entrant.row, entrant.records.values()
        changes = f"set {', '.join(row.overrides)}"
        notes = [
            ("boundaries", "told of task boundaries", row.boundaries),
            ("own loop", f"runs its own loop, and drew {counted(max(drawn, default=0), 'example')}", drawn),
            ("rereads", "reads a task ahead of its batches, or again", any(run.reads_ahead for run in runs)),
            ("reviews", "shown each task again at its end", any(run.reviews_tasks for run in runs)),
            ("changed", changes, row.overrides),
            ("own learner", "not the built-in learner of this name", row.learner.replaces_built_in),
            (
                "own network",
                "not the built-in network of this name",
                getattr(row.learner.network, "replaces_built_in", 0),
            ),
            ("mixed code", "its seeds ran different code under one version", _ran_different_code(entrant)),
            ("edited", f"ran before the code of {listed(edited)} was edited", edited),
            ("float32 sizes", AS_FLOATS, counts_bytes and entrant.counts_floats(entrant.started_seeds)),
            ("published", "published", keys & collection.published),
            ("local", "local run in place of the published one", keys & collection.superseding),
        ]
        entrant.notes = {word: sentence for word, sentence, applies in notes if applies}
    return entrants


def _ran_different_code(entrant: Entrant) -> bool:
    codes = {frozenset(record.row.learner.code.values()) for record in entrant.records.values() if record.tasks}
    return len(codes - {frozenset()}) > 1


def suites_rows(entrants: list[Entrant]) -> list[Row]:
    """A row that a flag added may recall an older suite."""
    return [entrant.row for entrant in entrants if not entrant.row.added_by_flag] or [e.row for e in entrants]


def columns_of(entrants: list[Entrant], chosen: Sequence[str] = ()) -> list[Column]:
    """The series of the metrics that the suite lists, with the first score first. Or else those that are chosen."""
    rows = suites_rows(entrants)
    listings = Counter(tuple((name, metric.identity) for name, metric in row.metrics.items()) for row in rows)
    names: dict[str, str] = {}
    for listing, _ in listings.most_common():
        for name, identity in listing:
            names.setdefault(identity, name)
    records = [record for entrant in entrants for record in entrant.records.values()]
    if chosen:  # These may be a learner's own numbers too, or a metric that the suite has dropped.
        for record in records:
            names = {
                key: found.name for key, found in record.measurements.items() if found.name not in names.values()
            } | names
    columns = []
    for identity, name in zip(names, _distinct([(name, identity) for identity, name in names.items()]), strict=True):
        found = [record.measurements[identity] for record in records if identity in record.measurements]
        for key in dict.fromkeys(["", *(key for measurements in found for key in measurements.series)]):
            role, better, unit = (found[0].role, found[0].better, found[0].unit) if found else ("", None, "")
            if key:  # Its extra values may have another unit, and run the opposite way.
                unit, better = next((each.extras[key] for each in found if key in each.extras), ("", None))
            spans_stream = any(each.spans_stream for each in found)
            columns.append(Column(series_name(name, key), identity, key, role, better, unit, spans_stream))
    if chosen:
        return [column for name in dict.fromkeys(chosen) for column in columns if column.name == name]
    first = next((column for column in columns if column.direction), None)
    return sorted(columns, key=lambda column: column != first)
