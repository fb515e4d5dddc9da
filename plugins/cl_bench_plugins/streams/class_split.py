"""A dataset, a few classes at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.encoders.settings import Given
from cl_bench_plugins.encoders.tokenizers import MAX_TOKENS
from cl_bench_plugins.streams.images import ImageStream, Order, Size, Source, relabelled, version_for_dataset
from cl_bench_plugins.streams.plain_images import Transforms
from cl_bench_plugins.streams.sources import Columns


class ClassSplit(ImageStream):
    """Any dataset, with `classes_per_task` new classes in each task, until none is left.

    Source: Zenke, Poole and Ganguli (2017), "Continual Learning Through Synaptic Intelligence".

    The first task has `first_task` classes, if that is given, and the last has fewer if they do not divide evenly.
    `classes_per_task` may instead list each task's size, as in [5, 3, 2].
    Classes come in the order of their labels. `shuffle_classes` draws an order for each seed. `class_order` fixes one:
    a list of labels or names, or a number that seeds NumPy's legacy generator, as PyCIL's 1993 does.

    With `labels: original` a class keeps its label, and with `in-order` the classes are numbered as they come. Both are
    class-incremental. With `within-task` every task's labels start from 0, which is domain-incremental.

    The rest holds for every stream that takes a `dataset`. A task draws `train_size` and `test_size` examples, by
    default all. `size` resizes an image's shorter side, and keeps the middle. `normalize` takes the training set's mean
    and deviation out of each channel. `order: content` makes a run the same on any copy of a dataset, in any order.

    `preprocess` lists transforms of torchvision's v2, none of them random, which must end at one shape. They make the
    plain image, which is what is tested and stored, and a protocol's `augment` then starts from the original. `size`
    acts before them. An encoder, or a stream that changes pixels, gets the plain image, and no original is augmented.
    A last `Normalize` serves in place of `normalize`.

    `imagenet-r` has no official split, and holds out a fixed fifth that is no paper's. `test_path` takes a paper's
    instead: any text that names the held-out files, such as CODA-Prompt's imagenet-r_test.yaml. Its classes are in the
    order of their WordNet ids, which is not CODA-Prompt's.

    `dataset: folder` reads `path`, which holds cat/ and dog/, or train/cat/ and test/cat/, or cat/train/ and cat/test/.
    Names such as Training and val serve too. Without a test folder, a fixed fifth of each class is held out. Classes
    are numbered by value and then by name. Links are followed, and hidden files ignored. Top folders that share their
    subfolders, as in photo/cat/ and sketch/cat/, are domains, which only `domain-split` keeps apart.

    `dataset: images` reads lines of a path and a label, or any table that the stream `table` reads, and holds out
    `test_path` or else a fifth of each class. `image` names the column of paths, or of bytes in Parquet, and `target`
    that of classes. Neither needs naming if there is no other. Paths start from `root`, or else the table's folder.

    Images of several sizes need `size`, `preprocess` or an `encoder`. They are read as a viewer shows them: upright, on
    white if transparent (on black if they are white), in one channel if all are grey, and in 8 bits on one scale for
    the set. One of over 80 million pixels is refused. A set of over 2,000 is not read ahead: a damaged file stops the
    run when it is reached, grey means saved as grey, and `normalize` goes by 500 of the images.

    `dataset: text` reads the columns `text` and `target` of the table at `path`, and holds out `test_path` or else a
    fifth of each class. A column may go by its number, and several in `text` are joined. `path` may also hold
    fastText's lines, a text on each line with its label in `target_path`, or a folder of files for each class. `table`
    takes that stream's settings for reading a file, such as `separator`, `quotes`, `encoding` and `header_row`.
    `clinc150` leaves out its validation and out-of-scope requests.

    Text needs an `encoder`, which gives frozen features, or a `tokenizer`, which gives token ids for a network such as
    `hugging-face`. That is a folder, or a name on the hub with `@revision` if you wish. Each text is cut or padded to
    `max_tokens`.

    In your own data, no copy of a training example is held out. Copies are images with equal pixels (equal files, if
    over 2,000, or with `preprocess` or an encoder and no `size`), or texts that differ only in letter case and spacing.
    """

    version = version_for_dataset
    public_settings = (*ImageStream.public_settings, "classes_per_task")

    def __init__(
        self,
        seed: int,
        dataset: Source = "mnist",
        path: Path | None = None,
        size: Size | None = None,
        train_size: PositiveInt | None = None,
        test_size: NonNegativeInt | None = None,
        batch_size: PositiveInt = 10,
        classes_per_task: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] = 2,
        shuffle_classes: bool = False,
        *,
        first_task: PositiveInt | None = None,
        class_order: Annotated[int, Field(ge=0, lt=2**32)] | Sequence[int | str] | None = None,
        labels: Literal["original", "in-order", "within-task"] = "original",
        order: Order = "file",
        normalize: bool = False,
        encoder: Given = None,
        tokenizer: str | None = None,
        max_tokens: PositiveInt = MAX_TOKENS,
        preprocess: Transforms | None = None,
        test_path: Path | None = None,
        image: str | None = None,
        target: str | int = "label",
        root: Path | None = None,
        table: dict[str, Any] | None = None,
        text: Columns = "text",
        target_path: Path | None = None,
    ) -> None:
        reading: dict[str, Any] = {"test_path": test_path, "image": image, "target": target, "root": root}
        reading |= {"table": table, "text": text, "target_path": target_path, "preprocess": preprocess}
        reading |= {"tokenizer": tokenizer, "max_tokens": max_tokens}
        sizes = size, train_size, test_size, batch_size
        super().__init__(seed, dataset, path, *sizes, order=order, normalize=normalize, encoder=encoder, **reading)
        arriving = self._arriving(class_order, shuffle_classes)
        self.groups = _in_tasks(arriving, classes_per_task, first_task)
        self.length = len(self.groups)
        self.without_held_out = {}
        for t, group in enumerate(self.groups, start=1):
            train, test = (int(np.isin(part.labels, group).sum()) for part in (self.data.train, self.data.test))
            self.check_sizes(train, test, f"task {t}")
            if not test and test_size != 0:
                self.without_held_out[t] = self.named(group)

        self.scenario = "domain-incremental" if labels == "within-task" else "class-incremental"
        self.new_labels = torch.arange(self.data.classes)
        if labels != "original":
            runs = self.groups if labels == "within-task" else [arriving]
            for run in runs:
                self.new_labels[run] = torch.arange(len(run))
            outputs = max(map(len, runs))
            self.problem = self.problem.with_outputs(outputs)
            self.classes = ["/".join(self.classes[run[i]] for run in runs if i < len(run)) for i in range(outputs)]

    def example_ids(self, t: int) -> np.ndarray:
        return self.drawn_ids(t, self.groups[t - 1])

    def lazy_task(self, t: int) -> cl_bench.Task:
        return relabelled(self.draw_lazily(t, self.groups[t - 1]), self.new_labels)

    def task_classes(self, t: int) -> list[int]:
        return self.new_labels[self.groups[t - 1]].tolist()

    def _arriving(self, given: int | Sequence[int | str] | None, shuffled: bool) -> np.ndarray:
        count = self.data.classes
        if given is None:
            return self.rng(0, "change").permutation(count) if shuffled else np.arange(count)
        if shuffled:
            raise cl_bench.InputError("give class_order or shuffle_classes, and not both")
        if isinstance(given, int):
            return np.random.RandomState(given).permutation(count)
        known: dict[int | str, int] = {key: label for label, name in enumerate(self.classes) for key in (label, name)}
        if strays := [key for key in given if key not in known]:
            classes = f"There are the labels 0 to {count - 1}, for the {self.named(np.arange(count))}"
            raise cl_bench.InputError(f"class_order has {strays[0]!r}, which is no class. {classes}")
        if not 0 < len(given) == len({known[key] for key in given}):
            raise cl_bench.InputError("class_order must list at least one class, and none twice")
        return np.array([known[key] for key in given])


def _in_tasks(arriving: np.ndarray, sizes: int | list[int], first: int | None) -> list[np.ndarray]:
    if isinstance(sizes, int):
        if first and first > len(arriving):
            raise cl_bench.InputError(f"first_task is {first}, but there are only {len(arriving)} classes")
        return np.split(arriving, range(first or sizes, len(arriving), sizes))
    if first:
        raise cl_bench.InputError("classes_per_task lists the first task's size too, so leave out first_task")
    if sum(sizes) != len(arriving):
        fix = " To leave some out, list the others in class_order." * (sum(sizes) < len(arriving))
        raise cl_bench.InputError(
            f"classes_per_task adds up to {sum(sizes)}, but there are {len(arriving)} classes.{fix}"
        )
    return np.split(arriving, np.cumsum(sizes)[:-1])
