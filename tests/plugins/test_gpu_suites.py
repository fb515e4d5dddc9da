"""Each row of the suites that need a GPU takes a few steps, on a small network and a few digits."""

import json

import pytest

import tiny
from cl_bench.suite.document import read_document
from support import ROOT, run_here

STREAM = {"use": "class-split", "size": 7, "train_size": 8, "test_size": 4, "batch_size": 4, "tasks": 2}
RESNET = {"use": "resnet-32", "width": 2, "blocks": 1}


@pytest.mark.slow
@pytest.mark.parametrize(("suite", "network"), [("pretrained-vit", tiny.VIT), ("cifar", RESNET)])
def test_each_row_takes_a_few_steps(suite, network, tmp_path):
    rows = {}
    for benchmark in read_document(ROOT / "suites" / f"{suite}.yaml").data["benchmarks"]:
        for row in benchmark["learners"] if "-inc" in benchmark["name"] else ():
            row = {"use": row} if isinstance(row, str) else dict(row)
            row |= {"network": network} | (
                {"first_task": row["first_task"] | {"epochs": 2}} if "first_task" in row else {}
            )
            row |= {"compression_epochs": 1} if "compression_epochs" in row else {}
            rows.setdefault(json.dumps(row), row | {"name": f"{row['use']}-{len(rows)}"})
    results = run_here(
        tmp_path, rows.values(), stream=STREAM, protocol={"classes": "seen"}, metrics=["pooled-accuracy"]
    )
    assert results.leaderboard["rank"].count() == len(rows) > 10
