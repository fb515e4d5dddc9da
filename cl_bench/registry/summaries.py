"""A line about each plugin, found without importing it."""

import ast
import contextlib
import importlib.util
import itertools
import re
from pathlib import Path

from cl_bench.registry.catalog import Registration


def summary(registration: Registration) -> str:
    """The first line of a class's docstring, or the start of the comment that opens a suite."""
    target, text = registration.target, None
    with contextlib.suppress(Exception):  # A plugin that cannot be read is still listed.
        if registration.kind == "suite":
            text = opening_comment(target.read_text("utf-8-sig"))
        else:
            text = _docstring_in_source(target) if isinstance(target, str) else target.__doc__
    return (text or "").strip().partition("\n")[0]


def opening_comment(suite: str) -> str:
    """Its first sentence, or its first line if that is a title, which the next does not go on from."""
    lines = [line.lstrip("#").strip() for line in itertools.takewhile(lambda line: line[:1] == "#", suite.splitlines())]
    return " ".join(re.split(r"(?<=[.?!])\n|\n(?![a-z\d(])", "\n".join(lines))[0].split())


def _docstring_in_source(target: str) -> str | None:
    module, _, name = target.partition(":")
    package, *submodules = module.split(".")
    # Asking importlib for a submodule would import its parents.
    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin:
        return None
    path = Path(spec.origin).parent.joinpath(*submodules)
    source = Path(spec.origin) if not submodules else path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    defined = [node for node in ast.parse(source.read_bytes()).body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    return next((ast.get_docstring(node) for node in defined if node.name == name), None)
