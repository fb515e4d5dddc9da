"""What the streams over any image dataset have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.encoders.cache import Cache, Encoded, encoded
from cl_bench_plugins.encoders.changed_images import with_features
from cl_bench_plugins.encoders.models import make_encoder
from cl_bench_plugins.encoders.settings import Given, pinned
from cl_bench_plugins.encoders.tokenizers import (
    MAX_TOKENS,
    load_tokenizer,
    name_and_revision,
    pinned_tokenizer,
    token_ids,
)
from cl_bench_plugins.streams.copies import counted
from cl_bench_plugins.streams.cut_texts import cut_short, cut_warning
from cl_bench_plugins.streams.datasets import Labelled
from cl_bench_plugins.streams.folder_layout import listed
from cl_bench_plugins.streams.image_folder import is_plain_and_small
from cl_bench_plugins.streams.inputs import LazyImages, Normalization, Reader, WithOriginals, as_they_are, in_memory
from cl_bench_plugins.streams.plain_images import Transforms, preprocessed, without_normalize
from cl_bench_plugins.streams.sources import OWN_FILES, TEXTS, Columns, Files, Source, listed_files, load

Order = Literal["file", "content"]
Size = Annotated[int, Field(ge=1, le=512)]


def _version(_cls: type, settings: dict[str, Any]) -> int:
    """The user's files have their own, so that a change in how they are read keeps the named datasets' records.

    Large folders and those of domains have a later one than the rest, which are read as they were.
    """
    if settings["dataset"] == "folder" and settings.get("path") and not is_plain_and_small(Path(settings["path"])):
        return 3
    return 2 if settings["dataset"] in OWN_FILES else 1


version_for_dataset: Any = classmethod(_version)  # Each stream sets it, since an inherited `version` does not count.


class WithEncoder(cl_bench.Stream):
    """A stream that takes `encoder`. A subclass writes `lazy_task`, and `example_ids` to match it."""

    cache: Cache | None = None
    public_settings: tuple[str, ...] = ("encoder", "preprocess", "tokenizer")

    @classmethod
    def pin_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        pins: dict[str, Callable[[Any], Any]] = {"encoder": pinned, "tokenizer": pinned_tokenizer}
        return {name: pin(settings[name]) for name, pin in pins.items() if settings.get(name)}

    def task(self, t: int) -> cl_bench.Task:
        return in_memory(self.lazy_task(t))

    @abstractmethod
    def lazy_task(self, t: int) -> cl_bench.Task: ...

    def use_encoder(self, encoder: Given, example: Any, classes: int) -> None:
        """Sets `problem`, whose inputs are features if there is an encoder."""
        if encoder:
            self.cache = Cache(make_encoder(encoder, example, classes), example)
        self.problem = cl_bench.Problem("classification", (self.cache.width,) if self.cache else example.shape, classes)
        self.data_summary = f"{self.cache.width:,} features from {self.cache.description}" if self.cache else ""
        is_untrained = self.cache and self.cache.encoder.is_untrained
        self.data_warnings = ["The encoder is untrained, so its features are random ones."] if is_untrained else []


class ImageStream(WithEncoder):
    """Each task draws its examples afresh, without replacement: all of them where a size is None."""

    changes_pixels = False  # If so, an encoder gets each task's images, and not the dataset's.
    domain_column: str | None = None  # A stream that goes by domains sets it before the data is loaded.

    @classmethod
    def listed_files(cls, settings: dict[str, Any]) -> dict[str, list[Path]]:
        return listed_files(settings)

    def __init__(
        self,
        seed: int,
        dataset: Source = "mnist",
        path: Path | None = None,
        size: Size | None = None,
        train_size: PositiveInt | None = None,
        test_size: NonNegativeInt | None = None,
        batch_size: PositiveInt = 10,
        *,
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
        if dataset in TEXTS and self.changes_pixels:
            raise cl_bench.InputError("this stream changes pixels, so it cannot take text")
        if dataset in TEXTS and bool(encoder) == bool(tokenizer):
            raise cl_bench.InputError(
                "text needs an encoder, as in {use: sentence-transformer, model: all-MiniLM-L6-v2}, or else a "
                "tokenizer, as in sentence-transformers/all-MiniLM-L6-v2" + ", and not both" * bool(encoder)
            )
        if tokenizer and dataset not in TEXTS:
            raise cl_bench.InputError("tokenizer is for text, and this dataset holds images")
        if max_tokens != MAX_TOKENS and not tokenizer:
            raise cl_bench.InputError("max_tokens is for a stream with a tokenizer")
        if tokenizer and normalize:
            raise cl_bench.InputError("token ids cannot be normalised, so leave out 'normalize'")
        if encoder and normalize:
            raise cl_bench.InputError("an encoder does its own normalising, so leave out 'normalize'")
        if dataset in TEXTS and preprocess:
            raise cl_bench.InputError("preprocess is for images, and this dataset holds text")
        steps, given_normalization = without_normalize(preprocess or ())
        if given_normalization and (normalize or encoder):
            other = "an encoder" if encoder else "'normalize'"
            raise cl_bench.InputError(f"preprocess ends in Normalize, and {other} would normalise a second time")
        as_originals = not size and bool(steps or (encoder and not self.changes_pixels))
        files = Files(path, test_path, text, target, table, target_path, image, root, self.domain_column)
        self.data = load(dataset, size, as_originals, files)
        if steps:
            self.data = preprocessed(self.data, steps)
        # A changed image has no original, and nor have features.
        self.has_originals = bool(steps) and not encoder and not self.changes_pixels
        if self.has_originals:
            self.original_shape = self.data.train.images.original_shape
        self.seed, self.train_size, self.test_size, self.batch_size = seed, train_size, test_size, batch_size
        self.tokens: list[np.ndarray] = []
        if tokenizer:
            self._use_tokenizer(tokenizer, max_tokens)
        else:
            self.use_encoder(encoder, self.data.train.example(0), self.data.classes)
        self.encoded: list[Encoded] = []
        if self.cache and not self.changes_pixels:
            self.encoded = [encoded(self.cache, part) for part in (self.data.train, self.data.test)]
            if not self.shared_work():
                software = sorted({each for part in self.encoded for each in part.software()})
                self.data_summary += f", computed with {' and with '.join(software)}"
        self.classes = list(self.data.names or map(str, range(self.data.classes)))
        self.is_by_content = order == "content"
        self.normalization: Normalization | None = None
        if normalize:
            self.normalization = self._measured_normalization()
        elif given_normalization:
            channels = self.problem.input_shape[0]
            if any(len(values) not in (1, channels) for values in given_normalization):
                raise cl_bench.InputError(
                    f"preprocess: Normalize needs a mean and a std for {counted(channels, 'channel')}"
                )
            self.normalization = given_normalization[0].expand(channels), given_normalization[1].expand(channels)
        self.check_sizes(len(self.data.train), len(self.data.test), "the dataset")
        self.data_summary = "; ".join(filter(None, [self.data.summary, self.data_summary]))
        self.data_warnings += [*self.data.warnings, *cut_short(self.cache, self.data)]
        self.without_held_out: dict[int, str] = {}
        unit = "text" if dataset in TEXTS else "image"
        if test_size != 0 and (untested := np.setdiff1d(np.arange(self.data.classes), self.data.test.labels)).size:
            self.data_warnings.append(f"Held-out scores leave out {self.named(untested)}, with no held-out {unit}.")
            if not len(self.data.test):  # The first task stands for all, which are endless.
                self.without_held_out = {1: self.named(untested)}

    def shared_work(self) -> list[Callable[[torch.device], bool]]:
        return [piece for part in self.encoded for piece in part.missing()]

    def named(self, classes: np.ndarray) -> str:
        names = [self.data.names[label] if self.data.names else str(label) for label in classes]
        return f"class{'es' * (len(names) > 1)} {listed(names)}"

    def check_sizes(self, train: int, test: int, whose: str) -> None:
        for name, wanted, there in (("train_size", self.train_size, train), ("test_size", self.test_size, test)):
            if wanted and wanted > there:
                raise cl_bench.InputError(f"{name} is {wanted:,}, but {whose} has only {there:,} such images")

    def grouping(self, part: Labelled) -> np.ndarray:
        """What the `classes` of a draw choose examples by."""
        return part.labels

    def rng(self, t: int, use: Literal["examples", "change"]) -> np.random.Generator:
        """Task 0 is for what stays fixed. The uses are apart, so a task's change does not depend on its sizes."""
        return np.random.default_rng([self.seed, t, use == "change"])

    def draw(self, t: int, classes: np.ndarray | None = None) -> cl_bench.Task:
        """Task `t`'s examples as the dataset has them, from these classes or from all."""
        return in_memory(self._drawn(t, classes, as_they_are))

    def draw_lazily(self, t: int, classes: np.ndarray | None = None, read: Reader = as_they_are) -> cl_bench.Task:
        """The same, as `read` makes them and any encoder after that."""
        task = self._drawn(t, classes, read)
        return with_features(task, self.cache) if self.changes_pixels else task

    def drawn_ids(self, t: int, classes: np.ndarray | None = None) -> np.ndarray:
        """Of the training examples that `draw` gives."""
        return self.data.train.ids[next(self._rows(t, classes))]

    def _use_tokenizer(self, given: str, max_tokens: int) -> None:
        name, revision = name_and_revision(given)
        tokenizer = load_tokenizer(name, revision)
        parts = [token_ids(tokenizer, part.images, max_tokens) for part in (self.data.train, self.data.test)]
        self.tokens = [ids for ids, _ in parts]
        self.problem = cl_bench.Problem(
            "classification", (max_tokens,), self.data.classes, tokenizer=name, tokenizer_revision=revision
        )
        whose = f"{name} at revision {revision[:12]}" if revision else Path(name).name
        self.data_summary = f"at most {max_tokens:,} token ids for each, from {whose}"
        self.data_warnings = cut_warning(sum(cut for _, cut in parts), self.data, f"max_tokens is {max_tokens:,}")

    def _measured_normalization(self) -> Normalization:
        """`order: content` reads every image anyway, and must not depend on which of them come first."""
        examples = self.data.train
        if self.data.is_large and not self.is_by_content:
            examples = examples.sample
            self.data_summary = f"normalised by {len(examples):,} training images"
        mean, std = (torch.from_numpy(values).float() for values in examples.mean_and_std)
        return mean, std.where(std > 0, 1)

    def _drawn(self, t: int, classes: np.ndarray | None, read: Reader) -> cl_bench.Task:
        parts: list[Any] = []
        both, lazy = (self.data.train, self.data.test), WithOriginals if self.has_originals else LazyImages
        inputs = self.encoded or self.tokens or [part.images for part in both]
        for part, x, rows in zip(both, inputs, self._rows(t, classes), strict=True):
            parts += [lazy(x, rows, read, self.normalization), torch.from_numpy(part.labels[rows]).long()]
        return cl_bench.Task(*parts)

    def _rows(self, t: int, classes: np.ndarray | None) -> Iterator[np.ndarray]:
        """Of the training set, and then of the test set."""
        rng = self.rng(t, "examples")
        for part, count in ((self.data.train, self.train_size), (self.data.test, self.test_size)):
            pool = part.by_content if self.is_by_content and len(part) else np.arange(len(part))
            pool = pool if classes is None else pool[np.isin(self.grouping(part)[pool], classes)]
            yield rng.choice(pool, len(pool) if count is None else count, replace=False)


class EveryClassEachTask(ImageStream):
    scenario = "domain-incremental"

    def task_classes(self, t: int) -> list[int]:
        return list(range(self.problem.outputs))


def relabelled(task: cl_bench.Task, new_labels: torch.Tensor) -> cl_bench.Task:
    return cl_bench.Task(task.train_x, new_labels[task.train_y], task.test_x, new_labels[task.test_y])
