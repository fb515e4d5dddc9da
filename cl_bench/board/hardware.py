"""What the rows of a table ran on, which their training times depend on."""

from collections.abc import Iterable, Iterator, Mapping

from cl_bench.board.tables import Line

_KEYS = ("cpu", "cpu_model", "device")


def processors(line: Line) -> list[str]:
    """Each that a row ran on, in words."""
    return sorted({_in_words(environment) for environment in _environments([line])} - {""})


def is_mixed(lines: Iterable[Line]) -> bool:
    """Whether they are known to differ. What a record does not tell is no difference."""
    environments = list(_environments(lines))
    return any(len({found[key] for found in environments if found.get(key)}) > 1 for key in _KEYS)


def _environments(lines: Iterable[Line]) -> Iterator[Mapping[str, str]]:
    for line in lines:
        for seed in line.seeds:
            yield from line.entrant.records[seed].environments


def _in_words(environment: Mapping[str, str]) -> str:
    name, model, device = (environment.get(key) for key in _KEYS)
    return ", ".join(filter(None, [name, model and f"family/model {model}", None if device == "cpu" else device]))
