"""The pages that hold generated tables. Each table lies between `<!-- generated: NAME -->` and `<!-- end -->`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from . import adapting, claims, field, readme, support
from .scores import LEADERBOARD

TABLES: dict[Path, Sequence[Callable[[], str]]] = {
    LEADERBOARD.parent / "README.md": readme.TABLES,
    LEADERBOARD / "paper" / "claims.md": claims.TABLES,
    LEADERBOARD / "field.md": field.TABLES,
    LEADERBOARD / "pretrained" / "findings.md": support.TABLES,
    LEADERBOARD / "adapting" / "findings.md": adapting.TABLES,
}


def with_current_tables(page: Path) -> str:
    text = page.read_text("utf-8")
    for table in TABLES[page]:
        opening = f"<!-- generated: {table.__name__} -->"
        start = text.index(opening)
        text = f"{text[:start]}{opening}\n\n{table()}\n\n{text[text.index('<!-- end -->', start) :]}"
    return text
