"""Bytes into text."""

import contextlib
import itertools
import json
from collections.abc import Sequence

import charset_normalizer

from cl_bench import InputError
from cl_bench_plugins.table.sheet import folded

_SAMPLED_LINES = 200
_HEAD_BYTES = 100_000


def decode(data: bytes, encoding: str | None, names: Sequence[str]) -> str:
    """`names` are known to be in the header, which tells apart encodings that a detector cannot."""
    try:
        text = data.decode(encoding) if encoding else _detected(data, names)
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}. Give `encoding` a name such as cp1252.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not {error.encoding} text. Set `encoding`, or save it as UTF-8.") from None
    text = text.lstrip("\ufeff").rstrip("\0\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"line {line} holds a NUL byte, so the file is damaged, or is not CSV, TSV, Parquet or NPZ.")
    return text


def _detected(data: bytes, names: Sequence[str]) -> str:
    unicode = json.detect_encoding(data)  # It knows UTF-8, 16 and 32, with or without a byte-order mark.
    try:
        return data.decode(unicode)
    except UnicodeDecodeError:
        # The detector does best on the lines that are not plain ASCII.
        sample = list(itertools.islice((line for line in data.splitlines() if not line.isascii()), _SAMPLED_LINES))
        if unicode != "utf-8" or any(map(_is_utf8, sample)):
            raise  # Part of it is Unicode, so any other encoding would misread that part.
    likely = [
        name for match in charset_normalizer.from_bytes(b"\n".join(sample)) for name in match.could_be_from_charset
    ]
    likely = [name for name in likely if not name.startswith("utf")]

    def preference(encoding: str) -> tuple[int, bool]:
        head = folded(data[:_HEAD_BYTES].decode(encoding, "replace"))
        return -sum(folded(name) in head for name in names), not (encoding == "cp1252" and encoding in likely)

    for encoding in sorted([*likely, "cp1252"], key=preference):
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode(encoding)
    return data.decode("latin-1")


def _is_utf8(line: bytes) -> bool:
    return line.decode("utf-8", "ignore").encode() == line
