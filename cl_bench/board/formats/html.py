"""The leaderboard as one self-contained HTML page. The same records and Bokeh release give the same bytes."""

import functools
import importlib.util
import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import jinja2
from markupsafe import Markup, escape

from cl_bench.board.formats import latex
from cl_bench.board.formats.caveats import caveats_of
from cl_bench.board.formats.layout import Layout, score_entry
from cl_bench.board.formats.layouts import layouts, overall
from cl_bench.board.formats.meanings import described
from cl_bench.board.formats.plotted import plotted
from cl_bench.board.formats.verdicts import first_in_brief, rank_in_brief, table_verdict
from cl_bench.board.given import in_brief
from cl_bench.board.hardware import processors
from cl_bench.board.protocols import in_words
from cl_bench.board.reproducing import command, suite_argument
from cl_bench.board.tables import Board, Line, suite_title
from cl_bench.files import file_name

INSTALLING = "python3 -m venv .venv && source .venv/bin/activate && pip install ."
ENTERING = (
    "clbench new learner mine",
    "clbench check --plugin mine.py",
    "clbench run {suite} --plugin mine.py --learner mine --with-published",
)


@dataclass
class _Suite:
    title: str
    about: str
    boards: Sequence[Board]
    standings: list[Layout]

    @property
    def id(self) -> str:
        return file_name(self.title)

    def id_of(self, board: Board) -> str:
        return f"{self.id}.{file_name(board.benchmark)}"


def to_html(*suites: Sequence[Board], opens_at_standing: bool = False) -> str:
    """Each argument is one suite's boards. A page of one suite opens there, and of one benchmark at that."""
    found = [_suite(boards, opens_at_standing) for boards in suites if boards]
    methods: dict[str, list[tuple[_Suite, Board, Line]]] = defaultdict(list)
    for suite in found:
        for board in suite.boards:
            for line in board.tables[0].lines:
                methods[line.entrant.method].append((suite, board, line))
    start = ".overview"
    if len(found) == 1:
        start = found[0].id if len(found[0].boards) > 1 or opens_at_standing else found[0].id_of(found[0].boards[0])
    page = _environment().get_template("page.html")
    names = {method: sorted({line.entrant.name for *_, line in own} - {method}) for method, own in methods.items()}
    pages = {name: method for method, own in names.items() for name in own} | dict(zip(methods, methods, strict=True))
    words = {"installing": INSTALLING, "entering": ENTERING, "packages": latex.PACKAGES, "library": plotting_library()}
    return page.render(
        suites=found, methods=dict(sorted(methods.items())), names=names, pages=pages, start=start, **words
    )


def to_fragment(boards: Sequence[Board]) -> str:
    """The tables alone, for a notebook."""
    return _environment().get_template("fragment.html").render(layouts=[*overall(boards), *layouts(boards)])


def about(boards: Sequence[Board]) -> str:
    return next((entrant.row.about for board in boards for entrant in board.entrants if entrant.row.about), "")


def _suite(boards: Sequence[Board], wants_standing: bool) -> _Suite:
    return _Suite(
        suite_title(boards), about(boards), boards, layouts(boards, True) if wants_standing else overall(boards)
    )


def _paper_link(source: str) -> str:
    """The address that a source gives, or else a search for its title."""
    if address := re.search(r"https?://[^\s\"<>]*[^\s\"<>.,;)]", source):
        return address[0]
    title = re.search(r'"[^"]+"', source)
    return f"https://scholar.google.com/scholar?q={quote_plus(title[0] if title else source)}"


def _keys_of(board: Board, lines: list[Line]) -> list[str]:
    """The rows of the first table that these lines are chosen with. A sweep goes with the row that it is of."""
    own = {line.entrant for line in board.tables[0].lines}
    entrants = (line.entrant for line in lines)
    return list(
        dict.fromkeys(e.sweep_name or e.row.sweep.of if e.row.sweep and e not in own else e.name for e in entrants)
    )


def _latex(layout: Layout) -> dict[str, Any]:
    return latex.pieces(layout, layout.fields)


@functools.cache
def plotting_library() -> str:
    """BokehJS, read from the installed package, since importing that takes a second."""
    spec = importlib.util.find_spec("bokeh")
    if not spec or not spec.origin:
        raise ModuleNotFoundError("the page needs bokeh, which cl-bench depends on: install cl-bench again")
    folder = Path(spec.origin).parent / "server" / "static" / "js"
    return "\n".join((folder / name).read_text("utf-8") for name in ("bokeh.min.js", "bokeh-api.min.js"))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cl_bench.board.formats"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    used: list[Callable] = [layouts, score_entry, command, suite_argument, plotted, processors, in_words, described]
    used += [first_in_brief, rank_in_brief, table_verdict, caveats_of, in_brief, _paper_link, _keys_of, _latex]
    environment.globals.update({function.__name__.removeprefix("_"): function for function in used})
    environment.filters.update(
        anchor=file_name, setting=functools.partial(json.dumps, ensure_ascii=False), with_code=_with_code
    )
    return environment


def _with_code(text: str) -> Markup:
    """A docstring puts names between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
