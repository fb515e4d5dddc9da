"""The leaderboard as booktabs tables. The page's script puts the same pieces together for the rows that are chosen."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from cl_bench.board.formats.layout import Entry, Field, Layout, Need
from cl_bench.board.given import explained, letters

PACKAGES = r"% Needs \usepackage{booktabs,graphicx}."
_ARROWS = {"higher": r" $\uparrow$", "lower": r" $\downarrow$", None: ""}
_SPECIAL = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"$\sim$", "±": r"$\pm$", "`": r"\`{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
}


def layouts_to_latex(tables: Iterable[Layout], diagnostics: bool = False, wide: bool = False) -> str:
    floats = []
    for layout in tables:
        fields = [f for f in layout.shown(diagnostics) if not f.is_given and (wide or f.need != Need.DETAIL)]
        found = pieces(layout, fields)
        rows = [" & ".join(row) + r" \\" for row in zip(*found["columns"], strict=True)]
        rows[1 + layout.apart : 1 + layout.apart] = [r"\midrule"] * (0 < layout.apart < len(layout.lines))
        aligned = "".join("l" if each.is_text else "r" for each in fields)
        tabular = [rf"\begin{{tabular}}{{{aligned}}}", r"\toprule", rows[0], r"\midrule", *rows[1:], r"\bottomrule"]
        floats.append("\n".join([*found["before"], *tabular, *found["after"], r"\end{table}"]))
    return "\n\n".join([PACKAGES, *floats]) + "\n"


def pieces(layout: Layout, fields: list[Field]) -> dict[str, Any]:
    """Each column with its heading first, and the lines around the tabular. It is scaled down if it is too wide."""

    def escaped(text: str) -> str:
        return _escaped(text, layout.typeset)

    def cell(field: Field, entry: Entry) -> str:
        text = escaped(entry.text)
        if field.heading == "learner" and field.is_text:  # What it was given may be any length, so it is a footnote.
            own = ",".join(marks[word] for word in layout.given[entry.text])
            return f"{{{text}}}" + rf"\textsuperscript{{{own}}}" * bool(own)
        text = text if field.is_text else re.sub(r"(^|\()-(?=\d|\))", r"\1$-$", text)
        return rf"\textbf{{{text}}}" if entry.is_best else text

    marks = letters(layout.given.values())
    has_best = any(entry.is_best for each in fields for entry in each.entries)
    caption = f"{layout.title}. {layout.subtitle} {'The best of each score is in bold.' * has_best} {layout.verdict}"
    footnotes = [
        rf"\textsuperscript{{{marks[w]}}}{escaped(text[0].upper() + text[1:])}."
        for w, text in explained(layout.given).items()
    ]
    return {
        "before": [
            r"\begin{table}[tp]",
            rf"\caption{{{escaped(caption)}}}",
            rf"\label{{tab:{layout.name}}}",
            r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        ],
        "columns": [[escaped(f.heading) + _ARROWS[f.better], *(cell(f, entry) for entry in f.entries)] for f in fields],
        "after": [
            r"\end{tabular}}",
            r"\par\smallskip\raggedright\scriptsize",
            *(rf"{{{note}}}\par" for note in filter(None, [" ".join(footnotes), *map(escaped, layout.notes)])),
        ],
    }


def _escaped(text: str, typeset: Collection[str]) -> str:
    """All stays text, but for the parts of labels that the user has marked."""
    marked = "|".join(map(re.escape, sorted(filter(None, typeset), key=len, reverse=True)))
    parts = re.split(f"({marked})", " ".join(text.split())) if marked else [" ".join(text.split())]
    return "".join(part if index % 2 else _as_text(part) for index, part in enumerate(parts))


def _as_text(text: str) -> str:
    text = "".join(_SPECIAL.get(letter, letter) for letter in text if letter.isprintable())
    return re.sub(r"([-'])(?=\1)", r"\1{}", text)  # Two of these would join into a dash or a quotation mark.
