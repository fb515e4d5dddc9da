"""A published leaderboard: a folder for each suite, a front page, and one interactive page for them all."""

from collections.abc import Mapping
from pathlib import Path

from cl_bench.board.formats.caveats import caveats_of
from cl_bench.board.formats.html import ENTERING, INSTALLING, about, to_html
from cl_bench.board.formats.markdown import escaped, pipe_table
from cl_bench.board.formats.saving import save_figures, table_files
from cl_bench.board.formats.verdicts import first_in_brief, standing_verdict
from cl_bench.board.ranking import rank
from cl_bench.board.standing import standings
from cl_bench.board.tables import Board, suite_title
from cl_bench.errors import InputError
from cl_bench.files import write_atomically
from cl_bench.records.folder import RECORDS
from cl_bench.records.merge import Collection
from cl_bench.records.publishing import published_suites

FRONT_PAGE, PAGE = "README.md", "index.html"
_SIGNATURES = {FRONT_PAGE: "Generated from the records by `clbench publish`.", PAGE: 'content="cl-bench"'}

Site = Mapping[str, list[Board]]  # Each suite's boards, by the name of its folder.


def require_ours(root: Path) -> None:
    """Refuses a folder where publishing would overwrite something that it did not write."""
    if root.exists() and not root.is_dir():
        raise InputError(f"--to takes a folder, and {root} is a file")
    for name, signature in _SIGNATURES.items():
        if (root / name).exists() and signature.encode() not in (root / name).read_bytes():
            raise InputError(f"{root / name} was not written by clbench publish. Move it, or pass another --to.")


def read_site(root: Path) -> Site:
    """Each suite is ranked alone. The one that took the most training comes first."""
    suites = published_suites(root)
    if not suites:
        raise InputError(f"{root} holds no published records. Give the results folders to publish, or another --to.")
    order = sorted(suites, key=lambda name: -sum(record.train_seconds for record in suites[name]))
    return {name: rank(Collection(suites[name]), milestones=True) for name in order}


def text_files(site: Site) -> dict[str, str]:
    """All that is generated, but for the figures, by its path."""
    own = {folder: table_files(boards, every_metric=False) for folder, boards in site.items()}
    files = {f"{folder}/{name}": text for folder in own for name, text in own[folder].items()}
    return files | {FRONT_PAGE: _front_page(site), PAGE: to_html(*site.values())}


def write_site(site: Site, root: Path) -> None:
    for folder, boards in site.items():
        save_figures(boards, root / folder, every_metric=False)  # The page draws the others.
    for path, text in text_files(site).items():
        write_atomically(root / path, text.encode())


def _front_page(site: Site) -> str:
    """Who is first on each benchmark. The whole tables are in each suite's own folder."""
    blocks = [
        "# Leaderboard",
        f"{_SIGNATURES[FRONT_PAGE]} [{PAGE}]({PAGE}) has every table and curve, with each row's settings, source and "
        "command. Download it and open it in a browser; it needs no network.",
        "A score is the mean ± standard deviation over seeds. Rows are *tied* if the tests do not tell them apart. In "
        "brackets is what the row was given. References, such as training on all examples together, are never first.",
    ]
    for folder, boards in site.items():
        verdicts = [standing_verdict(standing) for standing in standings(boards)[:1] if len(standing.parts) > 1]
        links = (
            f"[All rows]({folder}/leaderboard.md), [CSV]({folder}/leaderboard.csv), [{RECORDS}]({folder}/{RECORDS})."
        )
        header, is_text = ["benchmark", "rows ranked", "seeds", "score", "first"], [True, False, False, True, True]
        blocks += [
            f"## {escaped(suite_title(boards))}",
            " ".join([*map(escaped, [about(boards), *verdicts]), links]).strip(),
        ]
        blocks.append(pipe_table(header, map(_summary, boards), is_text))
    commands = "\n".join([INSTALLING, *ENTERING]).format(suite="SUITE")
    blocks += [
        "## Enter your own method",
        "In a clone of cl-bench, with Python 3.11 or later, this installs it, writes a method for you to edit, checks "
        "that, and ranks it among a suite's published rows:",
        f"```sh\n{commands}\n```",
        "The manual's page `docs/entering.md` says how to submit the result.",
    ]
    return "\n\n".join(blocks) + "\n"


def _summary(board: Board) -> list[str]:
    table, column = board.tables[0], board.ranked_on
    # A row may be first only because it has run furthest, so the others are not counted as beaten.
    ranked = f"{len(table.ranked):,} of {len(table.lines):,}"
    score = " ".join([f"{column.name} {table.span(column)}." if column else "", *caveats_of(table)])
    return [board.benchmark, ranked, f"{len(table.seeds):,}", score.strip(), first_in_brief(board)]
