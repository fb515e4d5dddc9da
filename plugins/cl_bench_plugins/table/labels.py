"""Reading a column as labels: classes, categories or the names of tasks."""

import math
import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cl_bench import InputError
from cl_bench_plugins.table.settings import Spellings
from cl_bench_plugins.table.sheet import Column, Sheet

NO_LABEL = -1
_MOST_REPEATED = 20
_AMOUNT = r"(-?[$€£¥₹] ?[0-9][0-9.,]*[kKM]?|-?[0-9][0-9.,]* [^0-9 ]{1,4})"
_DATE = (
    r"(?i)([0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[0-9]{1,2}:[0-9]{2}|[0-9]+ days [0-9]"
    r"|[0-9]{1,2}[ -][a-z]{3,9}\.?[ -][0-9]{2,4}|[a-z]{3,9}\.? [0-9]{1,2},? [0-9]{4}).*"
)


@dataclass(frozen=True)
class Labels:
    """`codes` index `names`, which are in order: numbers by value, then text. An empty cell has NO_LABEL."""

    codes: np.ndarray
    names: list[str]

    def of_rows(self, rows: np.ndarray) -> "Labels":
        """These rows, which all have a label, and only the labels that they have."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Labels(codes, [self.names[code] for code in used])


def read_labels(sheet: Sheet, column: Column, numbers: np.ndarray, spellings: Spellings) -> Labels:
    codes, distinct = pd.factorize(column.cells, use_na_sentinel=False)
    firsts = np.unique(codes, return_index=True)[1]
    is_text = isinstance(column.cells, pd.Series)
    identities: list[tuple | None] = []
    seen: dict[tuple, tuple[str, int]] = {}
    for cell, number, first in zip(distinct.tolist(), numbers[firsts].tolist(), firsts.tolist(), strict=True):
        is_number = not math.isnan(number)
        if not is_number and not (is_text and cell):
            identities.append(None)
            continue
        text = _standard_spelling(str(cell), number)
        # Long codes differ in digits that a float does not have.
        meaning = (int(text) if text.isdecimal() else number) if is_number else _loosely(text)
        identities.append(identity := (not is_number, meaning, text if spellings == "keep" else ""))
        name, earlier = seen.setdefault(identity, (text, first))
        if spellings == "error" and name != text:
            raise InputError(
                f"{sheet.place(column, first)}: {column.shown(first)} may be another spelling of "
                f"{column.shown(earlier)} in {sheet.row(earlier)}. Set `spellings` to merge if they mean the same, "
                "or else to keep."
            )
    ranks = {identity: rank for rank, identity in enumerate(sorted(seen))}
    recoded = np.array([NO_LABEL if identity is None else ranks[identity] for identity in identities], np.int32)
    return Labels(recoded[codes], [seen[identity][0] for identity in ranks])


def unlike_labels(cells: pd.Series) -> str | None:
    """What text seems to be, if it would make no sense as classes or categories."""
    filled = cells[cells.ne("")]
    head = filled.iloc[:100]
    for what, pattern in {"dates or times": _DATE, "numbers with different units": _AMOUNT}.items():
        if head.str.fullmatch(pattern).sum() * 2 > len(head):
            return what
    distinct = filled.nunique()
    if distinct == len(filled) > 5 or distinct > max(_MOST_REPEATED, len(filled) / 2):
        return f"{distinct:,} different values in {len(filled):,} rows, like identifiers or free text"
    return None


def _standard_spelling(text: str, number: float) -> str:
    """Without the differences that programs make and people never mean: 1.0 is 1, and TRUE is true."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if number.is_integer() and re.fullmatch(rf"\+?{number:.0f}([.,]0*)?", text):
        return str(int(number))
    return text.lower() if text.lower() in ("true", "false") else text


def _loosely(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
