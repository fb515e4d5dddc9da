"""A YAML file as plain data that remembers its line numbers."""

import codecs
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from cl_bench.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 200_000

Place = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
# UTF-32 comes first, since its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass
class Document:
    source: str
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)

    def where(self, place: Place) -> str:
        """The file and line of this place, or of the nearest that encloses it."""
        while place and place not in self.lines:
            place = place[:-1]
        return f"{self.source}:{self.lines.get(place, 1)}"

    def error(self, place: Place, message: str) -> InputError:
        return InputError(f"{self.where(place)}: {message}")


def read_document(path: Path) -> Document:
    return parse_document(read_text(path), str(path))


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}:1: the file is larger than the limit of {MAX_BYTES:,} bytes")
    return _decode(data, path)


def parse_document(text: str, source: str) -> Document:
    lines = [_plain_spaces(line) for line in re.split(r"\r\n?|\n", text)]
    text = "\n".join(lines).rstrip("\x1a\n") + "\n"
    if brackets := re.search(r"(?:[\[{]\s*+){200}", text):  # The parser would take seconds to find these too deep.
        line = text.count("\n", 0, brackets.start()) + 1
        raise InputError(f"{source}:{line}: nested more deeply than the limit of {MAX_DEPTH} levels")
    yaml = YAML(typ="safe", pure=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(text)
    except RecursionError:
        raise InputError(f"{source}:1: nested more deeply than the limit of {MAX_DEPTH} levels") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: holds a control character, so it does not look like a text file") from None
    except MarkedYAMLError as error:
        raise InputError(_syntax_message(error, lines, source)) from None
    except (YAMLError, AssertionError) as error:
        raise InputError(f"{source}:1: not valid YAML: {error}") from None
    document = Document(source)
    if root is not None:
        document.data = _Builder(document, yaml).build(root, ())
    return document


def _decode(data: bytes, path: Path) -> str:
    encodings = [encoding for mark, encoding in _MARKS.items() if data.startswith(mark)][:1]
    if not encodings and b"\0" in data[:2]:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            return data.decode(encoding).lstrip("\ufeff")
        except UnicodeDecodeError:
            continue
    raise InputError(f"{path}:1: cannot tell the file's encoding. Save it as UTF-8.")


def _plain_spaces(line: str) -> str:
    """Editors leave unseen tabs at the ends of lines, and web pages put no-break spaces where YAML needs spaces."""
    return re.sub(r"(?:^|(?<=[-:,]))[ \u00a0]+", lambda spaces: " " * len(spaces[0]), line.rstrip(" \t\u00a0"))


def _syntax_message(error: MarkedYAMLError, lines: list[str], source: str) -> str:
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    if "\t" in lines[index]:
        return f"{source}:{index + 1}: there is a tab here, and YAML takes only spaces. Replace it with spaces."
    context = f" ({error.context}, line {error.context_mark.line + 1})" if error.context and error.context_mark else ""
    return f"{source}:{index + 1}: not valid YAML: {error.problem}{context}"


class _Builder:
    """Turns nodes into data, expanding aliases and merges within the limits."""

    def __init__(self, document: Document, yaml: YAML) -> None:
        self.document, self.constructor = document, yaml.constructor
        self.values = 0

    def build(self, node: Node, place: Place) -> Any:
        self._count(node, len(place))
        self.document.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, ScalarNode):
            return self._scalar(node, place)
        if node.tag not in (f"{_TAG}seq", f"{_TAG}map"):
            raise self._error(node, f"the tag {node.tag} is not allowed in a suite")
        if isinstance(node, SequenceNode):
            return [self.build(item, (*place, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for name, (key, value) in self._entries(node, len(place)).items():
            self.document.lines[(*place, name)] = key.start_mark.line + 1
            mapping[name] = self.build(value, (*place, name))
        return mapping

    def _entries(self, node: Node, depth: int) -> dict[str, tuple[Node, Node]]:
        """A mapping's own keys, over those that it merges in."""
        if not isinstance(node, MappingNode):
            raise self._error(node, "only a mapping can be merged with <<")
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            self._count(key, depth)
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be a plain word")
            if key.tag == f"{_TAG}merge":
                for parent in value.value if isinstance(value, SequenceNode) else [value]:
                    self._count(parent, depth)
                    merged = self._entries(parent, depth + 1) | merged
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise self._error(key, f"the key {key.value!r} is repeated; it is first given on line {first}")
            else:
                own[key.value] = key, value
        return merged | own

    def _scalar(self, node: ScalarNode, place: Place) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        is_name = place[-1:] in (("name",), ("use",)) and "params" not in place
        if kind in ("str", "timestamp", "value", "merge") or (is_name and node.value):
            return node.value
        if kind not in ("null", "bool", "int", "float"):
            raise self._error(node, f"the tag {node.tag} is not allowed in a suite")
        try:
            return getattr(self.constructor, f"construct_yaml_{kind}")(node)
        except (ValueError, KeyError, IndexError):
            raise self._error(node, f"{node.value[:40]!r} is not a valid {kind}") from None

    def _count(self, node: Node, depth: int) -> None:
        self.values += 1
        if depth > MAX_DEPTH:
            raise self._error(node, f"nested more deeply than the limit of {MAX_DEPTH} levels")
        if self.values > MAX_VALUES:
            raise self._error(node, f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values")

    def _error(self, node: Node, message: str) -> InputError:
        return InputError(f"{self.document.source}:{node.start_mark.line + 1}: {message}")
