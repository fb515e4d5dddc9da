"""Stored bytes, threads, precision, and what `--dry-run` allows for."""

import numpy as np
import pytest
import torch
from matplotlib.text import Text

import cl_bench
from cl_bench.records import merge
from cl_bench.running import looking_back
from cl_bench.running.building import Builder
from cl_bench.running.job import Job
from cl_bench.running.saving import Saving
from cl_bench.state.capture import Capture
from cl_bench.state.examples import StoredInputs, stored_sizes
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan
from made_records import runs, write
from support import SMALL_SCR, records, run_here, values, write_suite

BP = {"use": "backprop", "hidden": [4]}


def builder_of(folder, learners, **suite):
    plan = make_plan(write_suite(folder, learners, **suite), Options())
    return Builder(Job(plan.rows[0].row, 1, tuple(plan.catalog.paths), "cpu", None))


def test_threads_are_recorded_and_change_no_identity(tmp_path):
    run_here(tmp_path / "one", [BP])
    shown = run_here(tmp_path / "two", [BP], {"threads": 2}).table("json")
    one, two = (records(tmp_path / name / "out")["backprop", 1] for name in ("one", "two"))
    assert (one.threads, two.threads, one.run, torch.get_num_threads()) == (1, 2, two.run, 1)
    assert "--threads 2" in shown
    with pytest.raises(cl_bench.InputError, match="--threads must be a whole number"):
        run_here(tmp_path, [BP], {"threads": 0})


@pytest.mark.parametrize("other", [{"device": "cuda"}, {"device": "cpu", "threads": "4"}])
def test_records_that_were_bound_to_round_differently_are_not_mixed_and_not_refused(other, tmp_path):
    short = write(tmp_path / "a", runs("a", 0.5, tasks=5, environments=[{"device": "cpu"}]))
    long, said = write(tmp_path / "b", runs("a", 0.6, environments=[other])), []
    (found,) = merge.collect([short, long], said.append).records
    assert (found.environments, set(found.measurements["m"].series[""].values)) == ([other], {0.6})
    assert said[0].endswith(("The one on cuda is used.", "The one on cpu with 4 threads is used."))


def test_under_bfloat16_the_learner_computes_in_it_and_metrics_get_float32(tmp_path):
    loop = builder_of(tmp_path, [BP], protocol={"precision": "bfloat16"}).loop()
    seen, x = set(), loop.tasks[1].test_x[:]
    loop.wrapper.learner.net.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    before = loop.wrapper.predict(x)
    loop.run_task(1, evaluated=True)
    assert (loop.wrapper.engine, seen, before.dtype) == ("torch", {torch.bfloat16}, torch.float32)
    assert not torch.equal(loop.wrapper.predict(x), before)


def test_a_precision_has_its_own_ranking_and_is_named(tmp_path):
    low = run_here(tmp_path / "low", [BP], protocol={"precision": "bfloat16"})
    usual = run_here(tmp_path / "usual", [BP], protocol={"precision": "float32"})
    assert values(usual) == values(run_here(tmp_path / "default", [BP])) != values(low)
    assert cl_bench.read(low.out, usual.out).leaderboard.benchmark.nunique() == 2
    assert "in bfloat16" in low.table()


@pytest.mark.parametrize(
    ("metric", "at_task_100"), [("forward", 0), ("average-accuracy", 100 - 10), ("forgetting", 100)]
)
def test_the_forecast_counts_what_metrics_look_back_at(metric, at_task_100, tmp_path, monkeypatch):
    """At a second for each call, and beyond what an evaluation of task 10 shows."""
    monkeypatch.setattr(looking_back, "_prices", lambda loop: [1.0, 0.0])
    builder = builder_of(tmp_path, [BP], stream=SMALL_SCR | {"tasks": 100}, metrics=[metric])
    loop = builder.loop()
    found = looking_back.time_looking_back(loop, lambda: builder.recorders(loop.tasks.problem))
    assert sum(a + b * 100 for a, b in (vars(found).values() if found else ())) == at_task_100


DIGITS = {"use": "class-split", "size": 7, "train_size": 20, "test_size": 10}
BLURRED = {"augment": [{"use": "RandomResizedCrop", "size": 7}]}


def sizes_after_a_task(folder, learner, stream=DIGITS, **suite):
    """With the size of all the memory that is saved."""
    builder = builder_of(folder, [learner], stream=stream, **suite)
    loop = builder.loop()
    saving = Saving(builder, loop)
    loop.run_task(1, evaluated=False)
    saving.save(predicts=False, rehearses=False)
    return saving.sizes, Capture(loop.wrapper.learner).snapshot.size


@pytest.mark.parametrize(
    ("learner", "changes", "values", "beside"),
    [
        ("replay", {}, 49, 8),
        ("replay", {"normalize": True}, 49, 8),
        ("replay", {"preprocess": [{"use": "Resize", "size": 10}], "normalize": True}, 100, 8),
        ("replay", {"use": "permuted-mnist"}, 49, 8),
        ("replay", {"use": "rotated"}, 49, 8),
        ("der-plus-plus", {}, 49, 8 + 10 * 4),
        ({"use": "knn", "support": 20}, {"normalize": True}, 49, 8),
    ],
)
def test_a_stored_image_counts_a_byte_for_each_value_and_all_else_its_own_size(
    learner, changes, values, beside, tmp_path
):
    sizes, in_memory = sizes_after_a_task(tmp_path, learner, DIGITS | changes)
    assert (sizes["example_bytes"], sizes["value_bytes"]) == (20 * (values + beside), 1)
    assert sizes["state_bytes"] == in_memory - 20 * values * 3


def test_inputs_that_are_no_images_keep_their_size(tmp_path):
    sizes, in_memory = sizes_after_a_task(tmp_path, "replay", SMALL_SCR)
    assert (sizes["state_bytes"], sizes["example_bytes"], sizes["value_bytes"]) == (in_memory, 20 * 21 * 4, 4)


def test_augmented_images_count_as_plain_ones_do(tmp_path):
    sizes, _ = sizes_after_a_task(tmp_path, {"use": "knn", "support": 20}, protocol=BLURRED)
    assert sizes["example_bytes"] == 20 * (49 + 8)


def counted(kept, x, are_bytes=False):
    """The bytes taken off for a learner that declares nothing, and its examples' part."""
    found = Capture({"kept": kept})
    problem = cl_bench.Problem("classification", x.shape[1:], 3)
    sizes = stored_sizes(found, StoredInputs(problem, x, x, are_bytes))
    return found.snapshot.size - sizes["state_bytes"], sizes["example_bytes"]


PIXELS = torch.from_numpy(np.random.default_rng(0).integers(256, size=(6, 3, 4, 4))) / 255


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        (PIXELS, (3 * 288, 288)),
        (list(PIXELS), (3 * 288, 288)),
        ([(image.flatten().double().numpy(), 1) for image in PIXELS], (7 * 288, 288)),
        (PIXELS.half().view(2, 3, 48), (288, 288)),
        (torch.cat([PIXELS, torch.zeros_like(PIXELS)]), (6 * 288, 2 * 288)),
        (PIXELS.view(3, 2, 48).mean(1), (0, None)),
        (torch.zeros(3, 48), (0, None)),
        (torch.zeros(99, 48).index_fill(0, torch.tensor([1]), 0.5), (0, None)),
        (PIXELS.view(-1, 16).clone(), (0, 0)),
    ],
)
def test_a_learner_that_declares_nothing_has_its_images_found_by_their_values(kept, expected):
    assert counted(kept, PIXELS) == expected


def test_images_count_as_bytes_where_a_stream_normalises_them_without_saying_so():
    x = (PIXELS - 0.4) / torch.tensor([0.2, 0.3, 0.25])[:, None, None]
    assert (counted(x, x[:4]), counted(x.view(3, 2, 48).mean(1), x[:4])) == ((3 * 288, 288), (0, None))


def test_floats_in_the_shape_of_images_are_bytes_only_if_the_stream_says_so():
    x = PIXELS.sqrt()
    assert (counted(x, x), counted(x, x, are_bytes=True)) == ((0, None), (3 * 288, 288))
    assert counted(x - 0.5, x, are_bytes=True) == (0, None)


@pytest.mark.parametrize(("highest", "each"), [(30_521, 2), (250_000, 4)])
def test_a_token_counts_two_bytes_unless_the_vocabulary_needs_four(highest, each):
    ids, labels = torch.full((5, 8), highest), torch.ones(8, dtype=torch.int64)
    assert counted([ids, labels], ids)[0] == 40 * (8 - each)


def test_rows_in_the_earlier_count_are_marked_in_tables_and_plots(tmp_path):
    old = [*runs("old", 0.5, state_bytes=900, example_bytes=800), *runs("none", 0.4, state_bytes=9, example_bytes=0)]
    alone = cl_bench.read(write(tmp_path / "old", old))
    assert "stored inputs counted as float32" in " ".join(alone.table().split())
    assert "float32" not in alone.table(column="time")
    assert alone.plot("cost", column="stored").axes[0].get_xlabel().startswith("stored megabytes (inputs as float32)")

    new = runs("new", 0.6, state_bytes=300, example_bytes=200, value_bytes=1)
    mixed = cl_bench.read(write(tmp_path / "mixed", old + new))
    notes = mixed.leaderboard.set_index("learner").note.fillna("").to_dict()
    assert notes == {"new": "", "old": "stored inputs counted as float32", "none": ""}
    figure = mixed.plot("cost", column="stored")
    texts = {text.get_text().strip() for text in figure.findobj(Text)}
    assert {"new [a]", "old [a,b]", "none", "[a] keeps examples; [b] float32 sizes."} <= texts
