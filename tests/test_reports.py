"""The rules behind the findings' verdicts."""

import numpy as np
import pytest

from cl_bench.board.scoring import Cell
from findings.claims import race_with_attention
from findings.figure_3 import claims_of
from findings.scores import Scores, advantage, published
from findings.verdicts import Claim, judged, stays_level, verdicts
from made_records import board_of, component, record, runs

LOW, HIGH, SCATTERED = Cell((1.0, 2.0, 3.0)), Cell((2.0, 3.01, 3.99)), Cell((9.0, 2.1, 3.1))
FOR, AGAINST, UNCLEAR = advantage(HIGH, LOW), advantage(HIGH, LOW, sign=-1), advantage(SCATTERED, LOW)


def verdict(claim, *others):
    return verdicts([claim, *others])[claim].split(" (")[0]


@pytest.mark.parametrize(
    ("is_settled", "tests", "expected"),
    [
        (True, [FOR, FOR], "holds"),
        (True, [FOR, UNCLEAR], "not significant"),
        (True, [FOR, UNCLEAR, AGAINST], "does not hold"),
        (False, [FOR, FOR], "too short to say"),
        (False, [AGAINST], "too short to say"),
    ],
)
def test_a_claim_is_as_weak_as_its_weakest_part(is_settled, tests, expected):
    assert verdict(Claim(is_settled, tests)) == expected


def test_a_claim_is_corrected_for_the_others_in_its_table():
    narrow = Claim(True, [advantage(Cell((2.0, 3.3, 3.7)), LOW)])  # p = 0.029
    assert verdict(narrow) == verdict(narrow, Claim(False, [UNCLEAR])) == "holds"
    assert verdict(narrow, Claim(True, [UNCLEAR])) == "not significant"


@pytest.mark.parametrize(
    ("late", "expected"),
    [((10.1, 9.9, 10), "holds"), ((5.1, 4.9, 5), "does not hold"), ((7, 10, 13), "not significant")],
)
def test_level_means_a_change_that_is_shown_to_be_small(late, expected):
    assert verdict(Claim(True, [stays_level(Cell((10.0, 10.0, 10.0)), Cell(late))])) == expected


def test_only_an_unfinished_row_cuts_a_comparison_short():
    scores = published()["paper"]["permuted-mnist"]
    assert scores.is_whole("maml")
    assert scores.together("bp", "maml").horizon("bp") == scores.horizon("bp") > 100

    cut = Scores(scores.board, {"bp": 1000, "maml": 1000}).together("bp", "maml")
    assert cut.late("bp", "forward") == scores.over("bp", "forward", [100])
    assert not cut.is_whole("bp")


def test_a_row_whose_seeds_end_apart_is_listed_at_each_end():
    records = [
        *runs("even", 0.5, 0.6, tasks=10),
        record("uneven", 1, 0.5, tasks=20),
        record("uneven", 2, 0.5, tasks=10),
    ]
    assert list(Scores(board_of(records), {"even": 20, "uneven": 20}).extents().items()) == [
        ((20, 20, (1,)), ["uneven"]),
        ((10, 20, (1, 2)), ["even"]),
        ((10, 20, (2,)), ["uneven"]),
    ]


def reaching(name, firsts, tasks):
    """Runs on Permuted MNIST whose forward score jumps from 10% to 90%, at each seed's own task."""
    row = {"benchmark": "permuted-mnist", "metrics": {"forward": component("m")}}
    for seed, first in enumerate(firsts, start=1):
        made = record(name, seed, lambda t, first=first: 0.9 if t >= first else 0.1, tasks=tasks, row=row)
        yield made.replace(measurements={"m": made.measurements["m"].replace(name="forward")})


@pytest.mark.parametrize(
    ("attention_has_run", "counts", "outcome"),
    [(31, "30, 31, not yet", "too short to say"), (35, "30, 31, 33", "holds")],
)
def test_a_race_is_settled_once_every_run_has_reached_the_score(attention_has_run, counts, outcome):
    records = [*reaching("short", (2, 3, 4), tasks=10), *reaching("attention", (30, 31, 33), attention_has_run)]
    scores = Scores(board_of(records), {"short": 40, "attention": 40})
    *_, ours, attentions, _, found = judged([race_with_attention(scores, "short")])[0]
    assert (ours, attentions, found.split(" (")[0]) == ("2, 3, 4", counts, outcome)


def test_figure_3_is_judged_by_the_trend_and_not_by_the_ends():
    tasks, rng = np.arange(1, 61), np.random.default_rng(0)
    dips = rng.normal(size=(3, 60))
    rank = 14 - 0.1 * tasks + 0.3 * dips + 0.1 * rng.normal(size=(3, 60))
    rank[:, -1] = rank[:, 0]

    def outcomes(row, accuracy):
        found = claims_of(row, tasks, rank, accuracy)
        return {claim: verdict(Claim(True, [test])) for claim, (_, test) in found.items()}

    assert set(outcomes("bp", 80 - 0.2 * tasks + dips).values()) == {"holds"}
    opposed = {"falls": "holds", "moves with accuracy": "holds", "dips with accuracy": "does not hold"}
    assert outcomes("bp", 80 - 0.2 * tasks - dips) == opposed
    assert outcomes("cbp", 80 + dips) == {"is level": "does not hold"}
