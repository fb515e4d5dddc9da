"""The table of adapting/findings.md."""

from .field import overview


def adapting() -> str:
    return overview("adapting", "pooled-accuracy")


TABLES = [adapting]
