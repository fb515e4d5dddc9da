"""The parameters that decide what a table's tasks hold. `Table` documents them and gives their defaults."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["classification", "regression"]
HeldOutRows = Literal["last", "spread"]
Scale = Literal["auto", "standard", "range", "none"]
Missing = Literal["error", "drop", "fill"]
Spellings = Literal["error", "merge", "keep"]
DecimalMark = Literal[".", ","]


@dataclass(frozen=True)
class Settings:
    target: tuple[str, ...]
    task_size: int
    task_column: str | None
    kind: Kind | None
    features: tuple[str, ...]
    ignore: tuple[str, ...]
    categorical: tuple[str, ...]
    held_out: float
    held_out_rows: HeldOutRows
    scale: Scale
    missing: Missing
    spellings: Spellings
    decimal: DecimalMark | None
    separator: str | None
    encoding: str | None
    header_row: int | None
