"""The README's headline table."""

from cl_bench.board.numbers import listed_seeds
from reports.scores import published, table

METRICS = ("forward", "backward", "retention")


def headline():
    scores = published()["paper"]["scr"]
    order = sorted(scores.rows, key=lambda row: scores.late(row, "forward").mean)
    rows = [[row, *(scores.shown(scores.late(row, metric), metric) for metric in METRICS)] for row in order]
    extent = f"task {min(map(scores.horizon, order)):,} of {scores.full_length(order[0]):,}"
    caption = f"The paper's regression benchmark at {extent}, on {listed_seeds(scores.seeds)}. Lower error is better."
    return f"{caption}\n\n{table(['learner', *METRICS], rows)}"


TABLES = [headline]
