"""An overall standing, laid out."""

from cl_bench.board.formats.caveats import caveats_of, scope_of, what_rows_ran_on
from cl_bench.board.formats.layout import Entry, Field, Layout, Need, given_field, marks_explained, name_of, score_entry
from cl_bench.board.formats.ranked_table import stored_entry
from cl_bench.board.formats.verdicts import standing_verdict
from cl_bench.board.given import Given, given
from cl_bench.board.numbers import listed
from cl_bench.board.standing import Part, Place, Standing
from cl_bench.board.tables import suite_title

_RULE = "A method with several rows on a benchmark counts by its best, which favours methods with more rows."
_GROUPS = (
    "The mean rank is among those that are ranked on every benchmark here, and its interval is a bootstrap over seeds. "
    "Of two that share no group, the upper is significantly better in most benchmarks' own tables. Some within a group "
    "may differ too."
)


def lay_out_standing(standing: Standing) -> Layout:
    parts, places = standing.parts, standing.places
    boards = [part.board for part in parts]
    was_given = {place.name: given_to(standing, place) for place in places}
    lines = [[line for _, line in standing.lines_of(place)] for place in places]
    fields = [
        Field("rank", "The place by mean rank.", [Entry(str(p.rank or "-"), p.rank) for p in places], is_text=True),
        Field(
            "learner",
            "A method, under the name that the tables give it.",
            [Entry(p.name) for p in places],
            is_text=True,
        ),
        Field(
            "mean rank",
            "The mean over the benchmarks of its rank there, among these methods. Lower is better.",
            [Entry("" if p.mean_rank is None else f"{p.mean_rank:.2f}", p.mean_rank) for p in places],
            better="lower",
        ),
        given_field(was_given),
        *(
            Field(
                part.benchmark,
                _described(part),
                [_score(part, p) for p in places],
                Need.STORED,
                False,
                part.column.better,
                part.column.unit,
            )
            for part in parts
        ),
    ]
    if any("stored" in board.shown for board in boards):
        sizes = [max((line.state_bytes for line in own if line.state_bytes is not None), default=None) for own in lines]
        fields.append(
            Field(
                "stored",
                "The most that it stores on any of them.",
                list(map(stored_entry, sizes)),
                Need.STORED,
                better="lower",
                unit="bytes",
            )
        )
    intervals = [
        Entry("{:.2f} to {:.2f}".format(*p.interval), p.interval[0]) if p.interval else Entry() for p in places
    ]
    fields += [
        Field("95% interval", "Of the mean rank, by a bootstrap over seeds.", intervals, Need.COST),
        Field(
            "groups",
            "Methods that share no letter are told apart.",
            [Entry(p.groups) for p in places],
            Need.SCORE,
            True,
        ),
    ]
    notes = [
        " ".join([f"{p.benchmark}: {_described(p)}", *caveats_of(p.table), *what_rows_ran_on(p.table)]) for p in parts
    ]
    notes += standing_caveats(standing) + [_GROUPS] * bool(standing.ranked)
    return Layout(
        name=name_of(suite_title(boards), "standing", "shared-seeds" * bool(standing.scope)),
        title=f"Overall standing, {standing.scope}" if standing.scope else "Overall standing",
        verdict=standing_verdict(standing),
        subtitle="A score is the mean ± standard deviation over seeds.",
        fields=fields,
        lines=lines,
        given=was_given,
        notes=[*notes, *dict.fromkeys(note for board in boards for note in marks_explained(board))],
        apart=len(standing.ranked),
        typeset={text for board in boards for text in board.typeset},
    )


def standing_caveats(standing: Standing) -> list[str]:
    has_several = any(len(lines) > 1 for part in standing.parts for lines in part.rows.values())
    side = listed([part.benchmark for part in standing.side])
    return [_RULE] * has_several + [f"Not counted, for having too few of these rows: {side}."] * bool(side)


def given_to(standing: Standing, place: Place) -> Given:
    found = {"not on all": place.reason} if place.reason else {}
    for part, line in standing.lines_of(place):
        found = found | given(part.board, part.table, line) | found
    return found


def _score(part: Part, place: Place) -> Entry:
    if not (lines := part.rows.get(place.name)):
        return Entry()
    return score_entry(part.table, lines[0], part.column, lines[0].entrant.name * (len(lines) > 1))


def _described(part: Part) -> str:
    column, table = part.column, part.table
    lent = " Rows marked lent were given earlier tasks' examples for it." * table.is_unlike(column)
    return f"{part.board.heading(column)} {scope_of(table, column)}; {column.better} is better.{lent}"
