"""The tables of paper/claims.md. The paper's values were read from its figures, and are good to about a point."""

from collections.abc import Callable, Iterable

from cl_bench.board.numbers import listed_seeds

from .figure_3 import figure_3
from .scores import Scores, advantage, published, table
from .verdicts import Claim, judged, stays_level, verdicts

MNIST, SCR = "permuted-mnist", "scr"
RELEASED_CODE = "paper-released-code"
FINAL = {  # Each row's forward and backward score at the end of the paper's run.
    MNIST: {
        "query-only-v1": ("86.5%", "86.5%"),
        "query-only-v2": ("79.5%", "80%"),
        "attention": ("79.5%", "80%"),
        "maml": ("78%", "90%"),
        "cbp": ("81.5%", "36%"),
        "bp": ("69%", "34%"),
    },
    SCR: {
        "query-only": ("0.04", "0.06"),
        "attention": ("0.05", "0.2"),
        "maml": ("0.65", "0.6"),
        "cbp": ("0.5", "3.4"),
        "bp": ("0.6", "3"),
    },
}
BACKPROPS_FALL = {MNIST: "83% to 69%", SCR: "0.3 to 0.6"}
CHAMPION = {MNIST: "query-only-v1", SCR: "query-only"}
NEIGHBOURS = {MNIST: {"query-only-v1": "knn-1000", "query-only-v2": "knn-200"}, SCR: {"query-only": "knn"}}
CONVERGED = {MNIST: (0.7, 1), SCR: (0.1, 10)}  # A score that the paper's curves all pass, over so many evaluations.
MIDWAY_TASK, MIDWAY = 1000, {"query-only-v1": "80%", "query-only-v2": "72%", "attention": "66%"}  # Forward, on MNIST.
FIRST_TASKS = 10  # A learner is fast if it leads over so many.


def benchmarks(suite: str = "paper") -> Iterable[Scores]:
    return published()[suite].values()


def evenly(suite: str) -> list[Scores]:
    """A suite's benchmarks, for tables that compare all their rows."""
    return [scores.together(*scores.rows) for scores in benchmarks(suite)]


def having_query_only(found: Iterable[Scores]) -> list[Scores]:
    """The released code's Permuted MNIST is run for BP and CBP only."""
    return [scores for scores in found if CHAMPION[scores.name] in scores.rows]


def extent() -> str:
    rows = [
        [suite, scores.name, listed_seeds(list(seeds)), f"{reach:,} of {full_length:,}", ", ".join(names)]
        for suite in ("paper", RELEASED_CODE, "ablations")
        for scores in benchmarks(suite)
        for (reach, full_length, seeds), names in scores.extents().items()
    ]
    return table(["suite", "benchmark", "seeds", "tasks", "rows"], rows, text_columns=5)


def best_scores(suite: str = "paper") -> str:
    blocks = []
    for scores in having_query_only(evenly(suite)):
        champion, rows, claims = CHAMPION[scores.name], {row: [row] for row in FINAL[scores.name]}, {}
        for index, metric in enumerate(("forward", "backward")):
            best, cells = scores.late(champion, metric), {row: scores.late(row, metric) for row in rows}
            for row, cell in cells.items():
                gap = scores.gap(best, cell, metric) if row != champion else ""
                rows[row] += [FINAL[scores.name][row][index], scores.shown(cell, metric), gap]
            rivals = [advantage(best, cells[row], scores.sign(metric)) for row in rows if "query-only" not in row]
            claims[metric] = Claim(scores.is_whole(*rows), rivals)
        header = [
            text for metric in ("forward", "backward") for text in (f"{metric}, paper", "ours", f"{champion} less this")
        ]
        where = f"On {scores.name} at task {scores.horizon(champion):,}"
        found = verdicts(list(claims.values()))
        outcome = "; ".join(f"{metric}: **{found[claim]}**" for metric, claim in claims.items())
        blocks += [table([scores.name, *header], rows.values()), f"{where}, {outcome}."]
    return "\n\n".join(blocks)


def midway() -> str:
    scores, rows = published()["paper"][MNIST], []
    end = scores.full_length(CHAMPION[MNIST])
    for row, paper in MIDWAY.items():
        ours = [
            scores.shown(scores.up_to(task).late(row, "forward"), "forward")
            if scores.horizon(row) >= task
            else "not yet"
            for task in (MIDWAY_TASK, end)
        ]
        rows.append([row, paper, ours[0], FINAL[MNIST][row][0], ours[1]])
    header = [text for task in (MIDWAY_TASK, end) for text in (f"paper, task {task:,}", "ours")]
    return table([MNIST, *header], rows)


def convergence(suite: str = "paper") -> str:
    rows = [
        race_with_attention(scores, version)
        for scores in having_query_only(benchmarks(suite))
        for version in NEIGHBOURS[scores.name]
    ]
    header = ["benchmark", "row", "forward score", "query-only, by seed", "attention, by seed", "difference", "verdict"]
    return table(header, judged(rows), 2, text_last=True)


def race_with_attention(scores: Scores, version: str) -> list[object]:
    """The rows need not have run equally far: a count is final once its run reaches the score, or ends."""
    level, span = CONVERGED[scores.name]
    cells = {row: scores.tasks_to_reach(row, "forward", level, span) for row in (version, "attention")}
    shown, is_settled = [], True
    for row, cell in cells.items():
        unreached = "never" if scores.is_whole(row) else "not yet"
        shown.append(", ".join(f"{t:,}" if t <= scores.horizon(row) else unreached for t in cell.scores))
        is_settled &= scores.has_settled(max(cell.scores), row) or scores.is_whole(row)
    ours, attentions = cells.values()
    gap, outcome = scores.gap(ours, attentions, None), Claim(is_settled, [advantage(ours, attentions, sign=-1)])
    return [scores.name, version, scores.level(level, "forward"), *shown, gap, outcome]


def plasticity(suite: str = "paper") -> str:
    rows = []
    for alone in benchmarks(suite):
        scores = alone.together("bp", "cbp")
        sign, changes = scores.sign("forward"), (scores.change("cbp", "forward"), scores.change("bp", "forward"))
        falls = advantage(alone.early("bp", "forward"), alone.late("bp", "forward"), sign)
        less = Claim(scores.is_whole("bp", "cbp"), [advantage(*changes, sign)])
        rows += [
            [
                scores.name,
                "bp falls",
                BACKPROPS_FALL[scores.name],
                *alone.early_and_late("bp", "forward"),
                Claim(alone.is_whole("bp"), [falls]),
            ],
            [
                scores.name,
                "cbp falls less",
                f"ends at {FINAL[scores.name]['cbp'][0]}",
                *scores.early_and_late("cbp", "forward"),
                less,
            ],
        ]
    return table(["benchmark", "claim", "paper", "early", "late", "change", "verdict"], judged(rows), 2, text_last=True)


def rank_claim(scores: Scores, row: str) -> tuple[str, list[object]]:
    """The claim about this row, then its early and late rank, the change and the verdict."""
    early, late = scores.early(row, "effective-rank"), scores.late(row, "effective-rank")
    claim, outcome = ("falls", advantage(early, late)) if row == "bp" else ("is level", stays_level(early, late))
    result = Claim(scores.is_whole(row), [outcome]) if len(scores.seeds) > 1 else "one seed gives no interval"
    return f"{row} {claim}", [*scores.early_and_late(row, "effective-rank"), result]


def effective_rank() -> str:
    claims = [(scores.name, *rank_claim(scores, row)) for scores in benchmarks() for row in FINAL[scores.name]]
    rows = [[name, claim, *cells] for name, claim, cells in claims]
    return table(["benchmark", "claim", "early", "late", "change", "verdict"], judged(rows), 2, text_last=True)


def maml() -> str:
    rows, names = [], ("maml", "bp")
    for scores in benchmarks():
        first_tasks = [t for t in scores.evaluated("maml", "forward") if t <= FIRST_TASKS]
        fast = scores.over("maml", "forward", first_tasks), scores.over("bp", "forward", first_tasks)
        kept = scores.late("maml", "backward"), scores.late("bp", "backward")
        for claim, metric, cells, is_settled in (
            (f"learns fast: forward to task {FIRST_TASKS}", "forward", fast, scores.has_settled(FIRST_TASKS, *names)),
            ("forgets little: backward", "backward", kept, scores.is_whole(*names)),
        ):
            paper = " against ".join(FINAL[scores.name][row][1] for row in names) if cells is kept else ""
            outcome = Claim(is_settled, [advantage(*cells, scores.sign(metric))])
            shown = [scores.shown(cell, metric) for cell in cells]
            rows.append([scores.name, claim, paper, *shown, scores.gap(*cells, metric), outcome])
    return table(
        ["benchmark", "claim", "paper", "maml", "bp", "difference", "verdict"], judged(rows), 2, text_last=True
    )


def retention() -> str:
    rows = []
    for scores in benchmarks():
        for row in scores.rows:
            lent, own = (scores.late(row, metric) for metric in ("backward", "retention"))
            shown = [scores.shown(lent, "backward"), scores.shown(own, "backward"), scores.gap(own, lent, "backward")]
            rows.append([scores.name, row, f"{scores.horizon(row):,}", *shown])
    return table(["benchmark", "row", "task", "backward", "retention", "change without the given examples"], rows, 2)


def neighbours() -> str:
    rows = []
    for whole in benchmarks():
        for row, reference in NEIGHBOURS[whole.name].items():
            scores = whole.together(row, reference)
            for metric in ("forward", "backward"):
                cells = scores.late(row, metric), scores.late(reference, metric)
                shown = [scores.shown(cell, metric) for cell in cells]
                rows.append([scores.name, row, metric, f"{scores.horizon(row):,}", *shown, scores.gap(*cells, metric)])
    return table(["benchmark", "row", "metric", "task", "query-only", "nearest neighbours", "difference"], rows, 3)


def ablations() -> str:
    rows = [
        [
            scores.name,
            row,
            scores.shown(cell, "forward"),
            scores.gap(cell, scores.late("paper", "forward"), "forward") * (row != "paper"),
        ]
        for scores in evenly("ablations")
        if scores.name in CHAMPION
        for row in scores.rows
        if (cell := scores.late(row, "forward"))
    ]
    return table(["benchmark", "row", "forward", "less the paper's setting"], rows, 2)


def released_code() -> str:
    rows = []
    for name, code in published()[RELEASED_CODE].items():
        text = published()["paper"][name]
        for row in code.rows:
            task = min(text.horizon(row), code.horizon(row))
            both = text.up_to(task), code.up_to(task)
            cells = [each.shown(each.late(row, metric), metric) for metric in ("forward", "backward") for each in both]
            rows.append([name, row, f"{task:,}", *cells])
    header = ["benchmark", "row", "task", "forward, text", "forward, code", "backward, text", "backward, code"]
    return table(header, rows, 2)


def released_code_claims() -> str:
    return "\n\n".join(claim(RELEASED_CODE) for claim in (best_scores, convergence, plasticity))


TABLES: list[Callable[[], str]] = [
    extent,
    best_scores,
    midway,
    convergence,
    plasticity,
    effective_rank,
    figure_3,
    maml,
    retention,
    neighbours,
    ablations,
    released_code,
    released_code_claims,
]
