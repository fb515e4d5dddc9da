"""Numbers as people read them."""

from decimal import ROUND_HALF_UP, Decimal

SECONDS_TO_BE_SILENT = 10
ACCURACY = "accuracy"


def points(share: float) -> str:
    """A half goes up, as it does on the page, where a browser does the rounding."""
    return str(Decimal(100 * share).quantize(Decimal("0.1"), ROUND_HALF_UP)) if abs(share) < 1e9 else f"{100 * share:g}"


def number(value: float, unit: str) -> str:
    return f"{points(value)}%" if unit == ACCURACY else _significant(value, 3)


def with_spread(mean: float, std: float | None, unit: str) -> str:
    if std is None:
        return number(mean, unit)
    return f"{number(mean, unit)} ± {points(std) if unit == ACCURACY else _significant(std, 2)}"


def signed(difference: float, unit: str) -> str:
    """A difference of accuracies is in percentage points."""
    return f"{'+' if difference > 0 else ''}{_significant(100 * difference if unit == ACCURACY else difference, 3)}"


def _significant(value: float, digits: int) -> str:
    if value == 0 or 10 ** (digits - 1) <= abs(value) < 1e6:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def size(count: int) -> str:
    value = float(count)
    for unit in ("B", "kB", "MB"):
        if value < 999.5:
            return f"{count if unit == 'B' else _significant(value, 3)} {unit}"
        value /= 1000
    return f"{_significant(value, 3)} GB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str], most: int = 5) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def listed_seeds(seeds: list[int]) -> str:
    if len(seeds) > 6:
        return f"{len(seeds)} seeds"
    return f"seed{'' if len(seeds) == 1 else 's'} {', '.join(map(str, seeds))}"


def silent_for(seconds: float) -> str:
    """Said of a running run that has shown no progress for some time."""
    return f"silent for {duration(seconds)}" if seconds >= SECONDS_TO_BE_SILENT else ""
