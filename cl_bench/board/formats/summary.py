"""An overall standing, and who leads, as the text that people read."""

from cl_bench.board.formats.layout import Layout, cell_text, what_rows_ran_on
from cl_bench.board.numbers import counted, listed, listed_seeds
from cl_bench.board.ranking import Table
from cl_bench.board.standing import Part, Place, Standing

_MEANINGS = {
    "rank": "The place by mean rank.",
    "learner": "A row's name, which is the same on each benchmark.",
    "mean rank": "The mean over the benchmarks of its rank there, among these learners. Lower is better.",
    "95% interval": "Of the mean rank, by a bootstrap over seeds.",
    "groups": "Learners that share no letter are told apart.",
    "note": "What it was given that others may not have been, or why it is not ranked.",
}


def lay_out_standing(standing: Standing) -> Layout:
    parts, places = standing.parts, standing.places
    has_notes = any(place.note for place in places)
    header = ["rank", "learner", "mean rank", "95% interval", "groups", *(part.benchmark for part in parts)]
    rows = [[*_overall(p), *(_score(part, p) for part in parts), *[(p.note, None)] * has_notes] for p in places]
    meanings = [_MEANINGS[name] for name in header[:5]] + [_described(part) for part in parts]
    notes = [
        " ".join([f"{part.benchmark}: {_described(part)}", *part.table.data_warnings, *what_rows_ran_on(part.table)])
        for part in parts
    ]
    if standing.ranked:
        notes.append(
            "The mean rank is over the benchmarks, among the learners that are ranked on all. Its interval is a "
            "bootstrap over seeds. Learners that share no group are told apart: one is significantly better on most "
            "benchmarks, by paired t tests with Holm's correction. A group runs from a row to the last that is not "
            "told apart from it, so some rows within a group may differ too."
        )
    return Layout(
        title=f"Overall standing, {standing.scope}" if standing.scope else "Overall standing",
        subtitle=standing_verdict(standing),
        header=header + ["note"] * has_notes,
        rows=[[text for text, _ in row] for row in rows],
        numbers=[[number for _, number in row] for row in rows],
        is_text=[True, True, False, False, True, *[False] * len(parts), *[True] * has_notes],
        best={(row, i) for i, part in enumerate(parts, 5) for row in _best(part, standing)},
        has_row_notes=has_notes,
        notes=notes,
        meanings=meanings + [_MEANINGS["note"]] * has_notes,
        stays_whole=True,
    )


def standing_verdict(standing: Standing) -> str:
    if not (ranked := standing.ranked):
        return "No learner is ranked on every benchmark."
    if len(ranked) == 1:
        return f"Only {ranked[0].name} is ranked on every benchmark, so there is nothing to compare it with."
    leaders = [place.name for place in ranked if place.rank == 1]
    opening = f"{listed(leaders)} {'has' if len(leaders) == 1 else 'share'} the best mean rank"
    close = [p.name for p in ranked if p.rank != 1 and (leaders[0], p.name) not in standing.apart]
    is_on_one_seed = any(len(part.table.seeds) == 1 for part in standing.parts)
    lead = _lead(len(ranked), leaders, close, is_on_one_seed)
    among = f", of the {len(ranked)} learners that are ranked on all" * (len(ranked) < len(standing.places))
    return f"{opening} over {counted(len(standing.parts), 'benchmark')}{among}. {lead}".strip()


def table_verdict(table: Table) -> str:
    """Whether the leader's lead is significant."""
    if not (ranked := [line for line in table.lines if line.rank]):
        return ""
    if len(ranked) == 1:
        return f"Only {ranked[0].entrant.name} is ranked here."
    leaders = [line.entrant.name for line in ranked if line.rank == 1]
    close = [line.entrant.name for line in ranked if line.rank != 1 and line.entrant not in ranked[0].separated_from]
    opening = f"{listed(leaders)} {'leads' if len(leaders) == 1 else 'share the lead'}."
    return f"{opening} {_lead(len(ranked), leaders, close, len(table.seeds) == 1)}".strip()


def _lead(ranked: int, leaders: list[str], close: list[str], is_on_one_seed: bool) -> str:
    if ranked == len(leaders):
        return ""
    if is_on_one_seed:
        return "One seed cannot show whether the lead is significant."
    if not close:
        return "The lead over every other row is significant."
    if clear := ranked - len(leaders) - len(close):
        return f"The lead is significant over {counted(clear, 'row')}, but not over {listed(close)}."
    return "The lead is not significant over any other row."


def _overall(place: Place) -> list[tuple[str, float | None]]:
    low, high = place.interval or (None, None)
    return [
        (str(place.rank or "-"), place.rank),
        (place.name, None),
        ("" if place.mean_rank is None else f"{place.mean_rank:.2f}", place.mean_rank),
        (f"{low:.2f} to {high:.2f}" if place.interval else "", low),
        (place.groups, None),
    ]


def _score(part: Part, place: Place) -> tuple[str, float | None]:
    """Only a score that is comparable with the others in its column."""
    line = part.lines.get(place.name)
    if not (line and line.rank):
        return "", None
    is_lent = part.table.is_unlike(part.column) and line.entrant.was_lent(part.column)
    return cell_text(line.cells[part.column], part.column, is_lent), line.cells[part.column].mean


def _best(part: Part, standing: Standing) -> list[int]:
    lines = part.lines
    ranks = [lines[place.name].rank or 0 for place in standing.ranked]
    return [] if part.table.is_unlike(part.column) else [row for row, rank in enumerate(ranks) if rank == min(ranks)]


def _described(part: Part) -> str:
    column, table = part.column, part.table
    lent = " Rows marked lent were given earlier tasks' examples for it." * table.is_unlike(column)
    return f"{column.name} at task {table.horizon}, {listed_seeds(table.seeds)}; {column.better} is better.{lent}"
