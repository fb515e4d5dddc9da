"""Two rows' comparison on a console."""

from rich.console import Console
from rich.text import Text

from cl_bench.board.comparing import Comparison, Contrast, overall_verdict
from cl_bench.board.formats.layout import cell_text
from cl_bench.board.formats.plain_table import encodable, print_table
from cl_bench.board.numbers import ACCURACY, listed_seeds, signed


def print_comparisons(comparisons: list[Comparison], console: Console) -> None:
    console.print(Text(overall_verdict(comparisons), style="bold"))
    console.print(Text("Each p is that of the leaderboard's test, with Holm's correction for all the tests below.\n"))
    for found in comparisons:
        console.print(Text(found.benchmark, style="bold"))
        if found.contrasts:
            scope = f"{found.span.capitalize()}, {listed_seeds(found.seeds)}."
            points = any(contrast.column.unit == ACCURACY for contrast in found.contrasts)
            units = ", in percentage points for accuracies" if points else ""
            console.print(Text(f"{scope} The difference is {found.first} minus {found.second}{units}."))
            header = ["metric", found.first, found.second, "difference", "95% interval", "p", "verdict"]
            rows = encodable(map(_row, found.contrasts), console)
            print_table(console, header, rows, [True, False, False, False, False, False, True])
        for note in found.notes:
            console.print(Text(note))
        console.print()


def _row(contrast: Contrast) -> list[str]:
    unit, difference = contrast.column.unit, contrast.difference
    return [
        contrast.column.name,
        *(cell_text(cell, contrast.column) for cell in (contrast.first, contrast.second)),
        signed(difference.mean, unit) if difference else "",
        " to ".join(signed(end, unit) for end in difference.interval or ()) if difference else "",
        "" if not difference or difference.p is None else f"{difference.p:.2g}",
        contrast.verdict,
    ]
