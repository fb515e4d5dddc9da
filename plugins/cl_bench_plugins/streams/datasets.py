"""torchvision's image datasets, as arrays."""

import contextlib
import os
import sys
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock
from PIL import Image

import cl_bench

Name = Literal["mnist", "fashion-mnist", "emnist", "cifar-10", "cifar-100"]

_IDX_ARCHIVES = "train-images-idx3-ubyte.gz and its three companions"
# torchvision's class and its arguments, the folder that it reads under the data folder, and what goes there.
_SOURCES: dict[str, tuple[str, dict[str, str], str, str]] = {
    "mnist": ("MNIST", {}, "MNIST/raw", _IDX_ARCHIVES),
    "fashion-mnist": ("FashionMNIST", {}, "FashionMNIST/raw", _IDX_ARCHIVES),
    "emnist": ("EMNIST", {"split": "balanced"}, "EMNIST/raw", "the four emnist-balanced-*-ubyte files"),
    "cifar-10": ("CIFAR10", {}, "cifar-10-batches-py", "the Python version's batches"),
    "cifar-100": ("CIFAR100", {}, "cifar-100-python", "the Python version's train, test and meta"),
}
_READING_FAULTS = (RuntimeError, OSError, AssertionError, ValueError, EOFError, zlib.error)


@dataclass(frozen=True)
class Labelled:
    images: np.ndarray  # uint8 `(n, channels, height, width)`
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Any) -> "Labelled":
        return Labelled(self.images[chosen], self.labels[chosen])


@dataclass(frozen=True)
class Dataset:
    train: Labelled
    test: Labelled
    classes: int


def load_dataset(name: Name, size: int | None, root: Path) -> Dataset:
    """Downloads it only if it is not under `root`, which may be read-only."""
    from torchvision import datasets

    class_name, arguments, folder, files = _SOURCES[name]
    source = getattr(datasets, class_name)
    try:
        with _alone(root), contextlib.redirect_stdout(sys.stderr):
            parts = _from_archives(source, arguments, root, folder) or [
                source(root, train=train, download=True, **arguments) for train in (True, False)
            ]
    except _READING_FAULTS as error:
        cause = " ".join(str(error).split())[:200]
        raise cl_bench.InputError(
            f"could not read or download {class_name} ({cause}). Put {files} in {root / folder}, or pass --data-dir "
            f"a folder that has them under {folder}.{' Size 7 needs no files.' * (name == 'mnist')}"
        ) from error
    # EMNIST's files hold each image transposed.
    images = [np.asarray(part.data).swapaxes(1, 2) if name == "emnist" else part.data for part in parts]
    train, test = (Labelled(resized(x, size), np.asarray(part.targets)) for x, part in zip(images, parts, strict=True))
    return Dataset(train, test, len(parts[0].classes))


def resized(images: Any, size: int | None) -> np.ndarray:
    """From channels last, or none, to channels first. It resizes as torchvision's `Resize` does a PIL image."""
    images = np.asarray(images)
    if size and images.shape[1:3] != (size, size):
        images = np.array([Image.fromarray(i).resize((size, size), Image.Resampling.BILINEAR) for i in images])
    return np.ascontiguousarray(images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2))


def _alone(root: Path) -> contextlib.AbstractContextManager:
    """One worker downloads; the others wait and then find the files."""
    root.mkdir(parents=True, exist_ok=True)
    return FileLock(root / ".download.lock") if os.access(root, os.W_OK) else contextlib.nullcontext()


def _from_archives(source: Any, arguments: dict[str, str], root: Path, folder: str) -> list[Any] | None:
    """torchvision would unpack beside the archives, and refuse any that has been compressed again, as Debian's are."""
    from torchvision.datasets.utils import extract_archive

    archives = [path for path in (root / folder).glob("*-ubyte.gz") if arguments.get("split", "") in path.name]
    if len(archives) < 4:
        return None
    with contextlib.suppress(*_READING_FAULTS), tempfile.TemporaryDirectory() as scratch:
        Path(scratch, folder).mkdir(parents=True)
        for archive in archives:
            extract_archive(archive, Path(scratch, folder))
        return [source(scratch, train=train, **arguments) for train in (True, False)]
    return None  # An archive is cut short, as an interrupted download leaves it.
