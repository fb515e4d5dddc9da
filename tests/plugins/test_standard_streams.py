"""The streams of the standard protocols, and lazy tasks."""

from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image

import cl_bench
from cl_bench.data.tasks import Tasks
from cl_bench.state.examples import ROWS_SAMPLED
from cl_bench_plugins.streams import file_datasets, image_files, inputs
from cl_bench_plugins.streams.class_split import ClassSplit
from cl_bench_plugins.streams.mnist_360 import _turned
from support import run_here, values

SMALL = {"size": 7, "train_size": 60, "test_size": 20}


def split(seed=1, **parameters):
    return cl_bench.make_stream("class-split", seed, **SMALL | parameters)


def groups(stream):
    return [stream.task_classes(t) for t in range(1, stream.length + 1)]


def is_same(first, second):
    return all(map(torch.equal, vars(first).values(), vars(second).values()))


def save(root, name, pixels):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(root / name, "PNG")


def folder(root, names=range(12), grey=False):
    pictures = np.random.default_rng(0).integers(256, size=(12, 5, 5, *[3] * (not grey)), dtype=np.uint8)
    for number, (name, pixels) in enumerate(zip(names, pictures, strict=True)):
        save(root, f"{'train' if number < 8 else 'test'}/{['cat', 'dog'][number % 2]}/{name}.png", pixels)
    return {"dataset": "folder", "path": root}


def test_a_larger_first_task_and_pycils_order():
    assert groups(split(first_task=5, class_order=1993)) == [[4, 2, 7, 6, 0], [3, 5], [8, 9], [1]]
    assert groups(split(class_order=[7, "3", 1])) == [[7, 3], [1]]


@pytest.mark.parametrize(
    ("labels", "second", "classes", "scenario"),
    [
        ("original", [7, 6], list("0123456789"), "class-incremental"),
        ("in-order", [2, 3], list("4276035891"), "class-incremental"),
        ("within-task", [0, 1], ["4/7/0/5/9", "2/6/3/8/1"], "domain-incremental"),
    ],
)
def test_labels_change_and_the_images_do_not(labels, second, classes, scenario):
    stream, original = split(class_order=1993, labels=labels), split(class_order=1993).task(2)
    assert (stream.task_classes(2), stream.classes, stream.scenario) == (second, classes, scenario)
    assert stream.problem.outputs == len(classes)
    assert torch.equal(stream.task(2).train_x, original.train_x)
    assert torch.equal(stream.task(2).test_y, torch.where(original.test_y == 7, *second))


def test_each_seed_pairs_the_digits_anew_under_the_same_labels():
    first, second = (split(seed, shuffle_classes=True, labels="in-order") for seed in (1, 2))
    assert groups(first) == groups(second) == [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]]
    assert first.classes != second.classes


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"class_order": [1, 10]}, "10, which is no class"),
        ({"class_order": [1, "1"]}, "none twice"),
        ({"class_order": 1993, "shuffle_classes": True}, "not both"),
        ({"first_task": 11}, "only 10 classes"),
    ],
)
def test_an_impossible_split_is_refused(parameters, message):
    with pytest.raises(cl_bench.InputError, match=message):
        split(**parameters)


def test_ordered_by_content_every_copy_gives_the_same_tasks(tmp_path):
    copies = folder(tmp_path / "a"), folder(tmp_path / "b", names=range(90, 78, -1))
    for order, expected in (("file", False), ("content", True)):
        tasks = (cl_bench.make_stream("rotated", 1, order=order, normalize=True, **copy).task(1) for copy in copies)
        assert is_same(*tasks) == expected


def test_normalising_takes_out_the_training_sets_mean_and_deviation_of_each_channel(tmp_path):
    plain, normal = (
        cl_bench.make_stream("label-permuted", 1, normalize=n, **folder(tmp_path)).task(1) for n in (False, True)
    )
    std, mean = torch.std_mean(plain.train_x, (0, 2, 3), correction=0, keepdim=True)
    torch.testing.assert_close(
        (normal.train_x, normal.test_x), ((plain.train_x - mean) / std, (plain.test_x - mean) / std)
    )


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("name", ["class-split", "input-permuted", "rotated"])
def test_a_folder_too_large_for_memory_keeps_its_paths_and_gives_the_same_tasks(name, grey, tmp_path, monkeypatch):
    settings = {"order": "content", "normalize": True}
    held = cl_bench.make_stream(name, 1, **settings, **folder(tmp_path / "a", grey=grey))
    monkeypatch.setattr(image_files, "BYTES_IN_MEMORY", 10)
    on_disk = cl_bench.make_stream(name, 1, **settings, **folder(tmp_path / "b", grey=grey))
    assert (type(held.data.train.images), type(on_disk.data.train.images)) == (np.ndarray, image_files.ImageFiles)
    assert is_same(held.task(1), on_disk.task(1))


def test_a_learner_that_reviews_a_folder_on_disk_is_not_taken_to_have_opened_it(tmp_path, monkeypatch):
    monkeypatch.setattr(image_files, "BYTES_IN_MEMORY", 10)
    stream = {"use": "class-split", "dataset": "folder", "path": str(folder(tmp_path / "images")["path"])}
    assert run_here(tmp_path, [{"use": "joint", "boundaries": True}], stream=stream).leaderboard["mean"].count() == 1


def test_each_training_image_is_made_once_however_often_a_metric_looks_back(tmp_path, monkeypatch):
    made, make = Counter(), inputs.LazyImages.__getitem__
    monkeypatch.setattr(
        inputs.LazyImages, "__getitem__", lambda x, rows: made.update({len(x): len(rows)}) or make(x, rows)
    )
    stream = {"use": "input-permuted", "tasks": 12, **SMALL}
    run_here(
        tmp_path, ["constant"], stream=stream, metrics=["average-accuracy", "retention", "forward-transfer", "online"]
    )
    assert made[60] == 12 * 60 + ROWS_SAMPLED  # Those show what a stored image takes.


def test_a_subclass_that_changes_task_is_not_passed_by(tmp_path, monkeypatch):
    class Blank(ClassSplit):
        def task(self, t):
            task = super().task(t)
            return cl_bench.Task(task.train_x, 0 * task.train_y, task.test_x, 0 * task.test_y)

    monkeypatch.setattr("cl_bench_plugins.streams.class_split.ClassSplit", Blank)
    Blank.version = 1
    assert set(values(run_here(tmp_path, ["constant"], stream={"use": "class-split", **SMALL})).values()) == {1}


def test_tuning_on_mnist_360_scores_the_digits_of_all_tasks_so_far():
    tasks = Tasks(cl_bench.make_stream("mnist-360", 1, size=7), 1, torch.device("cpu"), validation_share=0.1)
    assert [sorted(set(tasks.held_out(t)[1].tolist())) for t in (27, 2)] == [list(range(9)), [0, 1, 2]]
    assert len(tasks.held_out(27)[0]) == pytest.approx(4500, rel=0.02)


def test_nearest_neighbour_rotation_is_pillows():
    plain = cl_bench.make_stream("rotated", 1, max_angle=0, interpolation="nearest", **SMALL).task(1).test_x
    stream = cl_bench.make_stream("rotated", 1, interpolation="nearest", **SMALL)
    angle = stream.rng(1, "change").uniform(0, 180)
    expected = torch.tensor(np.array([Image.fromarray(image[0].numpy()).rotate(angle) for image in plain]))[:, None]
    assert torch.equal(stream.task(1).test_x, expected)
    assert torch.equal(_turned(plain, np.full(len(plain), angle)), expected)


def test_mnist_360_goes_three_times_round_the_digits_while_each_turns_once():
    stream = cl_bench.make_stream("mnist-360", 1, size=7, replacement=False, offset=30)
    tasks = [stream.lazy_task(t) for t in range(1, stream.length + 1)]
    assert [set(task.train_y.tolist()) for task in tasks] == [{d % 9, (d + 1) % 9} for d in range(27)]
    rows = np.concatenate([task.train_x.rows for task in tasks])
    assert 0.995 * (stream.data.train.labels < 9).sum() < len(set(rows)) == len(rows)
    assert all(6 <= (batch == 0).sum() <= 9 for batch in tasks[0].train_y.split(16)[:-1])

    # A 2 begins at 30 degrees, and its fourth appearance is half a circle on.
    for task, degrees in ((tasks[1], 30), (tasks[11], 210)):
        first = (task.train_y == 2).nonzero()[:1, 0].numpy()
        plain = torch.from_numpy(stream.data.train.images[task.train_x.rows[first]]) / 255
        assert any(torch.equal(task.train_x[first], _turned(plain, np.array([degrees + d / 10]))) for d in range(-9, 9))
    assert torch.equal(stream.task(1).test_x, stream.task(27).test_x)
    assert len(tasks[0].test_y) == (stream.data.test.labels < 9).sum()


def test_tiny_imagenet_in_its_makers_layout(tmp_path, monkeypatch):
    monkeypatch.setenv("CLBENCH_DATA_DIR", str(tmp_path))
    monkeypatch.setitem(file_datasets._KNOWN, "tiny-imagenet", ("tiny-imagenet-200", 2, 2, 1, 64))
    root, shades = tmp_path / "tiny-imagenet-200", {"n02": 200, "n01": 100}
    for number, (name, shade) in enumerate(shades.items()):
        for file in (f"train/{name}/images/{name}_0", f"train/{name}/images/{name}_1", f"val/images/val_{number}"):
            save(root, f"{file}.JPEG", np.full((64, 64, 3), [shade, 0, 0], np.uint8))
    (root / "wnids.txt").write_text("n02\nn01\n")
    (root / "val" / "val_annotations.txt").write_text("val_0.JPEG\tn02\t0\t0\t1\t1\nval_1.JPEG\tn01\t0\t0\t1\t1\n")
    stream = cl_bench.make_stream("class-split", 1, dataset="tiny-imagenet")
    task = stream.task(1)
    assert (stream.classes, task.train_x.shape, len(task.test_y)) == (["n01", "n02"], (4, 3, 64, 64), 2)
    for x, y in ((task.train_x, task.train_y), (task.test_x, task.test_y)):
        assert torch.equal(x[:, 0, 0, 0], 100 * (y + 1) / 255)
    (root / "train/n01/images/n01_0.JPEG").unlink()
    with pytest.raises(cl_bench.InputError, match="does not have 2 training images of each of 2 classes"):
        cl_bench.make_stream("class-split", 1, dataset="tiny-imagenet", size=8)


def test_omniglot_holds_out_its_last_five_drawers(tmp_path, monkeypatch):
    monkeypatch.setenv("CLBENCH_DATA_DIR", str(tmp_path))
    monkeypatch.setitem(file_datasets._KNOWN, "omniglot", ("omniglot-py", 2, 15, 5, 105))
    for place in ("images_background/Greek", "images_evaluation/Angelic"):
        for drawer in range(1, 21):
            save(tmp_path, f"omniglot-py/{place}/character01/0394_{drawer:02}.png", np.full((105, 105), drawer > 15))
    stream = cl_bench.make_stream("class-split", 1, dataset="omniglot", size=28)
    task = stream.task(1)
    assert (stream.classes, task.train_x.shape) == (["Angelic/character01", "Greek/character01"], (30, 1, 28, 28))
    assert (task.train_x.max(), task.test_x.min(), len(task.test_y)) == (0, 1, 10)
