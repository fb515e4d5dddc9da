"""MNIST's training set at any size: 7x7 from the package, the others through torchvision."""

import contextlib
import functools
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

import cl_bench

IMAGES = 60_000
SHIPPED_SIZE = 7


def mnist(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Images as uint8 `(60000, size, size)` and labels as uint8, read once in each process."""
    return _cached(size, cl_bench.data_dir())


@functools.lru_cache(maxsize=2)
def _cached(size: int, _data_dir: Path) -> tuple[np.ndarray, np.ndarray]:
    if size != SHIPPED_SIZE:
        return resized_mnist(size)
    with files("cl_bench_plugins.streams.data").joinpath("mnist-7x7.npz").open("rb") as file, np.load(file) as arrays:
        return arrays["images"], arrays["labels"]


def resized_mnist(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The original images, resized as `torchvision.transforms.Resize` resizes an 8-bit PIL image."""
    images, labels = _original(cl_bench.data_dir())
    if size != images.shape[1]:
        resized = (Image.fromarray(image).resize((size, size), Image.Resampling.BILINEAR) for image in images)
        images = np.stack([np.asarray(image) for image in resized])
    return images, labels


def _original(root: Path) -> tuple[np.ndarray, np.ndarray]:
    from torchvision.datasets import MNIST
    from torchvision.datasets.utils import check_integrity, extract_archive

    raw = root / "MNIST" / "raw"
    archives = [raw / name for name, _ in MNIST.resources]
    try:
        if all(check_integrity(raw / name, md5) for name, md5 in MNIST.resources):
            # torchvision would unpack beside the archives, but a shared data folder is often read-only.
            with tempfile.TemporaryDirectory() as scratch:
                unpacked = Path(scratch, "MNIST", "raw")
                unpacked.mkdir(parents=True)
                for archive in archives:
                    extract_archive(archive, unpacked)
                dataset = MNIST(scratch)
        elif all(archive.with_suffix("").exists() for archive in archives):
            dataset = MNIST(root)
        else:
            raw.mkdir(parents=True, exist_ok=True)
            # One worker downloads; the others wait and then find the files.
            with FileLock(raw / ".download.lock"), contextlib.redirect_stdout(sys.stderr):
                dataset = MNIST(root, download=True)
    except (RuntimeError, OSError, AssertionError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise cl_bench.InputError(
            f"could not read or download MNIST ({cause}). Put {', '.join(path.name for path in archives)} in {raw}, "
            f"or pass --data-dir a folder that has them under MNIST/raw. Size {SHIPPED_SIZE} needs no files."
        ) from error
    return dataset.data.numpy(), dataset.targets.numpy().astype(np.uint8)
