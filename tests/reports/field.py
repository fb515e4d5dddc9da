"""The tables of docs/field.md."""

from reports.scores import published, table


def backprops_decline():
    rows = [
        [
            scores.name,
            *scores.early_and_late("backprop", "forward"),
            *(scores.shown(when("backprop", "dead-units"), "dead-units") for when in (scores.early, scores.late)),
        ]
        for scores in published()["plasticity"].values()
    ]
    return table(["benchmark", "early", "late", "change", "dead units, early", "late"], rows)


def overview(suite, metric):
    benchmarks = list(published()[suite].values())
    order = sorted(benchmarks[0].rows, key=lambda row: -benchmarks[0].late(row, metric).mean)
    rows = [
        [row, *(scores.shown(scores.late(row, metric), metric) if row in scores.rows else "" for scores in benchmarks)]
        for row in order
    ]
    return table(["learner", *(scores.name for scores in benchmarks)], rows)


def plasticity():
    return overview("plasticity", "forward")


def forgetting():
    return overview("forgetting", "average-accuracy")


TABLES = [backprops_decline, plasticity, forgetting]
