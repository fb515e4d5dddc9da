"""The paper's Figure 3: whether the effective rank falls, and whether it moves with the accuracy."""

import numpy as np
from scipy import stats

from cl_bench.board.numbers import listed_seeds
from cl_bench.board.scoring import Cell
from cl_bench.board.significance import Difference

from .scores import Scores, advantage, published, table
from .verdicts import Claim, judged, stays_level


def curves(scores: Scores, row: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The evaluated tasks, and the ranks and accuracies at them, with a line for each seed."""
    tasks = sorted(scores.evaluated(row, "effective-rank") & scores.evaluated(row, "forward"))
    rank, accuracy = (
        np.array([scores.over(row, metric, [t]).scores for t in tasks]).T for metric in ("effective-rank", "forward")
    )
    return np.array(tasks), rank, accuracy


def fitted(tasks: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each seed's least-squares line, at each task."""
    slope, intercept = np.polyfit(tasks, values.T, 1)
    return np.outer(slope, tasks) + intercept[:, None]


def correlations(first: np.ndarray, second: np.ndarray) -> Cell:
    return Cell(tuple(float(stats.spearmanr(a, b).statistic) for a, b in zip(first, second, strict=True)))


def is_positive(correlation: Cell) -> Difference:
    return advantage(Cell(tuple(np.arctanh(correlation.scores).tolist())), Cell((0.0,) * len(correlation.scores)))


def claims_of(row: str, tasks: np.ndarray, rank: np.ndarray, accuracy: np.ndarray) -> dict[str, tuple[str, Difference]]:
    """By claim, each seed's figure and the test over seeds."""
    line = fitted(tasks, rank)
    first, last = Cell(tuple(line[:, 0].tolist())), Cell(tuple(line[:, -1].tolist()))
    trend = ", ".join(f"{a:.1f} to {b:.1f}" for a, b in zip(first.scores, last.scores, strict=True))
    if row != "bp":
        return {"is level": (trend, stays_level(first, last))}
    together = {
        "moves with accuracy": correlations(rank, accuracy),
        "dips with accuracy": correlations(rank - line, accuracy - fitted(tasks, accuracy)),
    }
    return {"falls": (trend, advantage(first, last))} | {
        claim: (", ".join(f"{value:+.2f}" for value in cell.scores), is_positive(cell))
        for claim, cell in together.items()
    }


def figure_3() -> str:
    moments = {
        "end": published()["ablations"]["rank-at-task-end"],
        "start": published()["paper-released-code"]["permuted-mnist"],
    }
    rows = []
    for moment, scores in moments.items():
        found = [
            [moment, listed_seeds(scores.seeds), f"{row} {claim}", figures, Claim(scores.is_whole(row), [test])]
            for row in ("bp", "cbp")
            for claim, (figures, test) in claims_of(row, *curves(scores, row)).items()
        ]
        rows += judged(found)
    return table(["measured at a task's", "seeds", "claim", "by seed", "verdict"], rows, text_columns=5)
