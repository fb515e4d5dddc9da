"""The leaderboard as LaTeX and JSON, and the command that reproduces a row."""

import json
import math
import re
import shlex
import shutil

import pytest

import cl_bench
from cl_bench.board.formats.html import _with_code
from cl_bench.board.formats.latex import layouts_to_latex
from cl_bench.board.formats.layouts import layouts
from cl_bench.board.reproducing import command
from cl_bench.records.model import Failure
from made_records import board_of, component, invoke, record, runs, with_metric, write
from support import ROOT, TOYS, records, write_suite


def latex_rows(text):
    return [line.removesuffix(r" \\").split(" & ") for line in text.splitlines() if line.endswith(r" \\")]


def test_latex_puts_each_scores_best_in_bold_among_rows_that_can_be_compared():
    rows = {"a": (0.9, 2, 20), "b": (0.8, -1, 20), "tied": (0.7, -1, 20), "short": (1.0, -9, 10)}
    made = [with_metric(record(n, 1, x, tasks=t), "loss", {"": y}) for n, (x, y, t) in rows.items()]
    made = [with_metric(found, "d", {"": index}, role="diagnostic") for index, found in enumerate(made)]
    text = layouts_to_latex(layouts([board_of(made)]), diagnostics=True)
    assert [[*row[1:3], *row[4:6]] for row in latex_rows(text)[:5]] == [
        ["learner", r"score $\uparrow$", r"loss $\downarrow$", "d"],
        ["{a}", r"\textbf{90.0\%}", "2.00", "0"],
        ["{b}", r"80.0\%", r"\textbf{$-$1.00}", "1.00"],
        ["{tied}", r"70.0\%", r"\textbf{$-$1.00}", "2.00"],
        [r"{short}\textsuperscript{a}", r"100.0\% (task 10)", "$-$9.00 (task 10)", "3.00 (task 10)"],
    ]
    assert r"{\textsuperscript{a}Reached task 10.}" in text
    assert len(set(re.findall(r"\\label\{tab:(.*)\}", text))) == text.count(r"\toprule") == 2


def test_latex_keeps_names_as_text():
    name = r"\input{x} 5% a_b & $c$ #1 <^|> --"
    text = layouts_to_latex(layouts([board_of(runs(name, 0.5, 0.7, row={"benchmark": "100%}"}))]))
    assert latex_rows(text)[1][1:3] == [
        r"{\textbackslash{}input\{x\} 5\% a\_b \& \$c\$ \#1 "
        r"\textless{}\textasciicircum{}\textbar{}\textgreater{} -{}-}",
        r"\textbf{60.0\% $\pm$ 14.1}",
    ]
    assert r"\caption{100\%\}. Scores over tasks 19 to 20, as the mean $\pm$ standard deviation over seeds" in text


def test_a_wide_table_is_one_float_and_loses_no_column():
    found = record("a", 1, 1)
    for index in range(8):
        found = with_metric(found, f"a-long-metric-{index}", {"": index})
    text = layouts_to_latex(layouts([board_of([found])]))
    assert text.count(r"\begin{table}") == 1
    assert re.findall(r"a-long-metric-(\d)", text) == list("01234567")


def test_only_what_a_label_marks_is_typeset(tmp_path):
    write(tmp_path, [record(name, 1, 0.5) for name in ("a", "b", "c", "$x_1$")])
    labels = {"a": r"ER_1 with $\alpha = 0.5$", "b": r"latex:\textsc{Ours}", "c": "$5 or $6"}
    results = cl_bench.read(tmp_path)
    assert {row[1] for row in latex_rows(results.table("latex", label=labels))[1:]} == {
        r"{ER\_1 with $\alpha = 0.5$}",
        r"{\textsc{Ours}}",
        r"{\$5 or \$6}",
        r"{\$x\_1\$}",
    }
    legend = {text.get_text().strip() for text in results.plot(label=labels).subfigs[0].legends[0].texts}
    assert legend == {labels["a"], r"\textsc{Ours}", r"\$5 or \$6", r"\$x_1\$"}
    with pytest.raises(cl_bench.InputError, match=r"cannot typeset \$.alpa\$"):
        results.plot(label={"a": r"$\alpa$"})


def test_json_gives_everything_and_is_strict(tmp_path):
    learner = component("a").replace(settings={"limit": math.inf}, source="Someone (2020).")
    made = runs("a", lambda t: t / 3, 0.5, row={"learner": learner, "chosen": "default"}, state_bytes=7)
    made += runs("b", 0.25, 0.75, tasks=10)
    text = invoke("leaderboard", write(tmp_path, made), "--format", "json")
    (benchmark,) = json.loads(text, parse_constant=pytest.fail)["benchmarks"]
    first, second = benchmark["tables"]
    assert [(row["learner"], row["rank"], row["state_bytes"], row["chosen"]) for row in first["rows"]] == [
        ("a", 1, 7, "default"),
        ("b", None, None, None),
    ]
    assert (second["tasks"], second["rows"][0]["scores"]["score"]["by_seed"]) == (10, {"1": 10 / 3, "2": 0.5})
    a = benchmark["learners"][0]
    assert (a["learner"]["settings"], a["learner"]["source"]) == ({"limit": "Infinity"}, "Someone (2020).")
    assert a["runs"][0]["measurements"]["score"]["series"][""]["values"] == [t / 3 for t in range(1, 21)]


def test_a_command_names_a_shipped_suite_and_reaches_a_failure():
    failed = record("b", 4, 1, tasks=2, failure=Failure(task=3, reason="NaN"), row={"suite": "quick"})
    (line,) = board_of([failed.replace(environments=[{"device": "cuda"}])]).tables[0].lines
    assert command(line) == "clbench run quick --benchmark b --learner b --device cuda --seeds 4 --tasks 3"


def test_each_rows_command_makes_its_records_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "-it's $HOME; a.b=c"
    plugin = shutil.copy(TOYS, tmp_path / "my toys.py")
    entry = {"name": name, "use": "backprop", "engine": "torch"}
    suite = write_suite(tmp_path, [entry], seeds=[1, 2, 3], plugins=[]).rename("s.yaml")
    overrides = [f"{name}.hidden=[3, 2]", "spy.tag='a b'"]
    options = {"plugin": plugin, "learner": [name, "spy"], "set": overrides, "tasks": 2, "seeds": "5,6"}
    cl_bench.run(suite, out="first", debug=True, **options)
    assert "<title>s: cl-bench leaderboard</title>" in (tmp_path / "first" / "leaderboard.html").read_text("utf-8")

    (benchmark,) = json.loads(invoke("leaderboard", "first", "--format", "json"))["benchmarks"]
    again = {}
    for index, learner in enumerate(benchmark["learners"]):
        invoke(*shlex.split(learner["command"])[1:], "--out", index, "--debug")
        again |= {key: (found.run, found.measurements) for key, found in records(tmp_path / str(index)).items()}
    assert len(again) == 4
    assert again == {key: (found.run, found.measurements) for key, found in records(tmp_path / "first").items()}


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = [*runs("bp", 0.6, 0.7, row={"suite": "quick"}), *runs("knn", 0.8, 0.8, row={"suite": "quick"})]
    write(tmp_path / "results" / "quick", made)
    for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "leaderboard.md").read_text("utf-8"), re.DOTALL):
        for line in block.splitlines():
            invoke(*shlex.split(line, comments=True)[1:])
    assert (tmp_path / "table.tex").read_text("utf-8").endswith("\\end{table}\n")
    assert (tmp_path / "board.html").read_bytes() == (tmp_path / "leaderboard" / "index.html").read_bytes()


def test_names_between_backticks_are_code_on_the_page_and_the_rest_stays_text():
    assert _with_code("<b> keeps `a<b`, `c` and `") == "&lt;b&gt; keeps <code>a&lt;b</code>, <code>c</code> and `"


def test_a_row_says_what_it_drew_or_read_ahead(tmp_path):
    folder = write(tmp_path, [*runs("own", 0.9, examples_drawn=12_000), *runs("ahead", 0.8, reads_ahead=True)])
    notes = cl_bench.read(folder).leaderboard.note.tolist()
    assert notes == ["runs its own loop, and drew 12,000 examples", "reads a task ahead of its batches, or again"]


@pytest.mark.parametrize("frozen", [0, 7000])
def test_frozen_weights_are_shown_apart_only_where_there_are_some(tmp_path, frozen):
    rows = [*runs("a", 0.9, state_bytes=9000, example_bytes=500, frozen_bytes=frozen), *runs("b", 0.8, state_bytes=10)]
    results = cl_bench.read(write(tmp_path, rows))
    first = results.leaderboard.iloc[0]
    assert (first.state_bytes, first.model_bytes, first.get("frozen_bytes", 0)) == (9000, 8500 - frozen, frozen)
    assert ("| frozen |" in results.table("md")) == (",frozen_bytes" in results.table("csv")) == bool(frozen)
    assert ('"frozen_bytes":7000' in results.table("json").replace(" ", "")) == bool(frozen)
    assert ("frozen weights" in results.table("html")) == bool(frozen)
