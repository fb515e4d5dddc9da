"""Who is first, and how sure that is, in the same words wherever it is said."""

from cl_bench.board.formats.layout import cell_text
from cl_bench.board.given import in_brief
from cl_bench.board.numbers import counted, listed, number
from cl_bench.board.standing import Standing
from cl_bench.board.tables import Board, Line, Table


def _too_few(table: Table) -> str:
    return f"{counted(len(table.seeds), 'seed') if table.too_few == 'seeds' else f'the {table.too_few}'} are too few"


def table_verdict(board: Board, table: Table) -> str:
    if not (table.ranked and (column := board.ranked_on)):
        return ""
    first, tied = table.ranked[0].entrant.name, [line.entrant.name for line in table.tied_with_first]
    if len(table.ranked) == 1:
        return f"Only {first} is ranked here."
    if table.orders_on_one_seed:
        return f"{first} is first on one seed, which gives no spread, so this order may be chance."
    if table.too_few:
        best, worst = (number(table.ranked[place].cells[column].mean or 0, column.unit) for place in (0, -1))
        return f"{_too_few(table).capitalize()} to tell {first} from any other row, even {best} from {worst}."
    if tied:
        return f"A tie for first: the tests on {len(table.seeds)} seeds do not tell {first} from {listed(tied)}."
    return f"{first} leads, and its lead over every other row is significant."


def first_in_brief(board: Board) -> str:
    """The best row with its score, what it was given, and whether its lead means anything."""
    table = board.tables[0]
    if not (table.ranked and (column := board.ranked_on)):
        return ""
    line, tied = table.ranked[0], [line.entrant.name for line in table.tied_with_first]
    given = in_brief(board, table, line)
    if len(table.ranked) == 1:
        standing = "the only row ranked"
    elif table.orders_on_one_seed:
        standing = "on one seed, so it may be chance"
    elif table.too_few:
        standing = f"{_too_few(table)} to tell it from any other row"
    else:
        standing = f"tied with {listed(tied) if len(tied) < 3 else f'{len(tied)} others'}" if tied else "a clear lead"
    return f"{line.entrant.name}, {cell_text(line.cells[column], column)}{f' ({given})' * bool(given)}: {standing}"


def rank_in_brief(table: Table, line: Line) -> str:
    if not line.rank:
        return "-"
    place, tied = f"{line.rank} of {len(table.ranked)}", table.tied_with_first
    if table.orders_on_one_seed:
        return f"{place}, on one seed"
    if table.too_few:
        return f"{place}, on too few {table.too_few} to tell"
    return f"{place}, tied for first" if tied and (line.rank == 1 or line in tied) else place


def standing_verdict(standing: Standing) -> str:
    kind, ranked = "method" if standing.is_by_method else "row", standing.ranked
    if not ranked:
        return f"No {kind} is ranked."
    leaders, over = [place.name for place in ranked if place.rank == 1], counted(len(standing.parts), "benchmark")
    if ahead := standing.ahead:
        are, beat = ("is", "beats") if len(ahead) == 1 else ("are", "beat")
        left_out = f"{listed(ahead)} {are} not ranked on every benchmark"
        return f"There is no overall leader: {left_out}, but {beat} {listed(leaders)} where both are."
    if len(ranked) == 1:
        return f"Only {leaders[0]} is ranked on every benchmark, so there is nothing to compare it with."
    among = f", of the {len(ranked)} {kind}s that are ranked on all" * any(place.reason for place in standing.places)
    opening = f"{listed(leaders)} {'has' if len(leaders) == 1 else 'share'} the best mean rank over {over}{among}."
    if len(leaders) == len(ranked):
        return opening
    if any(len(part.table.seeds) == 1 for part in standing.parts):
        return f"{opening} One seed cannot show whether the lead is significant."
    close = [p.name for p in ranked if p.rank != 1 and (leaders[0], p.name) not in standing.apart]
    if not close:
        return f"{opening} The lead over every other {kind} is significant."
    if len(close) + len(leaders) == len(ranked):
        return f"{opening} The lead is not significant over any other {kind}."
    return f"{opening} The lead is not significant over {listed(close)}."
