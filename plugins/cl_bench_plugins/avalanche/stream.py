"""Avalanche's classic benchmarks by name."""

import contextlib
import functools
import gzip
import json
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.avalanche.convert import BenchmarkStream
from cl_bench_plugins.avalanche.library import avalanche, own_randomness, quietly
from cl_bench_plugins.avalanche.options import Options, unknown

# Each benchmark's torchvision dataset. Avalanche fetches what it does not find, so its files are checked first.
_DATASETS = {
    "SplitMNIST": "MNIST",
    "PermutedMNIST": "MNIST",
    "RotatedMNIST": "MNIST",
    "SplitFMNIST": "FashionMNIST",
    "SplitCIFAR10": "CIFAR10",
    "SplitCIFAR100": "CIFAR100",
}
_WITHHELD = ("seed", "dataset_root", "return_task_id", "train_transform", "eval_transform")


class AvalancheBenchmark(BenchmarkStream):
    """A classic benchmark of avalanche-lib, with a task for each experience.

    Source: Carta et al. (2023), "Avalanche: A PyTorch Library for Deep Continual Learning".

    `options` go to Avalanche's function. Images have its transforms, so they are normalised and not in [0, 1].
    `train_size` and `test_size` cap a task's examples. The files must be in the data folder: nothing is downloaded.
    """

    version = 1

    def __init__(
        self,
        seed: int,
        benchmark: str = "SplitMNIST",
        options: dict[str, Any] | None = None,
        batch_size: PositiveInt = 10,
        train_size: PositiveInt | None = None,
        test_size: NonNegativeInt | None = None,
    ) -> None:
        if benchmark not in _DATASETS:
            raise cl_bench.InputError(
                f"{unknown('benchmark', benchmark, _DATASETS)} A plugin can use any other, through "
                "cl_bench_plugins.avalanche.BenchmarkStream."
            )
        settings = json.dumps(_options(benchmark).filled(options))
        built = _build(benchmark, settings, seed, cl_bench.data_dir())
        super().__init__(built, seed, batch_size, train_size, test_size)

    @staticmethod
    def describe() -> str:
        heading = "Benchmarks and their options. A default marked * is cl-bench's, and the others are Avalanche's."
        return "\n".join([heading, *(f"  {name}: {_options(name)}" for name in _DATASETS)])


def _options(name: str) -> Options:
    return Options(name, getattr(avalanche().benchmarks.classic, name), _WITHHELD, {"n_experiences": 5})


@functools.lru_cache(maxsize=2)  # A stream is built again for each slice of a run.
def _build(name: str, settings: str, seed: int, data_dir: Path) -> Any:
    function = getattr(avalanche().benchmarks.classic, name)
    with _complete_root(_DATASETS[name], data_dir) as root, quietly(), own_randomness(seed):
        try:
            return function(**json.loads(settings), seed=seed % 2**32, dataset_root=root)
        except (ValueError, AssertionError) as error:
            raise cl_bench.InputError(f"Avalanche could not build {name}: {error}") from error


@contextlib.contextmanager
def _complete_root(name: str, root: Path) -> Iterator[Path]:
    """A folder in which torchvision finds every file of the dataset, by its own test, and so downloads nothing."""
    from torchvision import datasets

    dataset = getattr(datasets, name)
    if issubclass(dataset, datasets.CIFAR10):
        folder = root / dataset.base_folder
        files = [*dataset.train_list, *dataset.test_list, (dataset.meta["filename"], dataset.meta["md5"])]
        if lacking := [file for file, md5 in files if not datasets.utils.check_integrity(folder / file, md5)]:
            raise _lacks(name, folder, lacking, root)
        yield root
        return
    folder = root / name / "raw"
    archives = [folder / file for file, _ in dataset.resources]
    if all(archive.with_suffix("").is_file() for archive in archives):
        yield root
        return
    # torchvision would unpack beside the archives, but a shared data folder is often read-only.
    with tempfile.TemporaryDirectory() as scratch:
        unpacked, lacking = Path(scratch, name, "raw"), []
        unpacked.mkdir(parents=True)
        for archive in archives:
            try:
                content = gzip.decompress(archive.read_bytes())
            except (OSError, EOFError, zlib.error):
                lacking.append(archive.name)
            else:
                (unpacked / archive.stem).write_bytes(content)
        if lacking:
            raise _lacks(name, folder, lacking, root)
        yield Path(scratch)


def _lacks(name: str, folder: Path, files: list[str], root: Path) -> cl_bench.InputError:
    return cl_bench.InputError(
        f"{name} is missing or damaged in {folder}: {', '.join(files)}. Pass --data-dir a folder that has it, or "
        f"fetch it in Python with torchvision.datasets.{name}({str(root)!r}, download=True)."
    )
