"""A folder of images, with a subfolder for each class."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import cl_bench
from cl_bench_plugins.streams.datasets import Dataset, Labelled, resized

_HELD_OUT_NAMES = ("test", "val", "valid", "validation")
_HELD_OUT_SHARE = 0.2


def load_folder(root: Path, size: int | None) -> Dataset:
    """The classes lie in `train/` or in the folder itself. Where there is no `test/`, a fifth is held out."""
    if not root.is_dir():
        raise cl_bench.InputError(f"path must be a folder of images, and {root} is not a folder")
    parts = {path.name.casefold(): path for path in _subfolders(root)}
    is_split = "train" in parts and bool(_subfolders(parts["train"]))
    train = _files_by_class(parts["train"] if is_split else root)
    if len(train) < 2:
        raise cl_bench.InputError(f"{root} needs a subfolder of images for each class, and has {len(train)}")
    if is_split and (held_out := next((parts[name] for name in _HELD_OUT_NAMES if name in parts), None)):
        test = _files_by_class(held_out)
        if strays := test.keys() - train.keys():
            raise cl_bench.InputError(f"{held_out} has the class {min(strays)!r}, and {parts['train']} does not")
    else:
        train, test = _hold_out(train)

    labels = [[label for label, name in enumerate(train) for _ in part.get(name, ())] for part in (train, test)]
    images = _read([file for part in (train, test) for name in train for file in part.get(name, ())], size)
    whole = Labelled(images, np.array(labels[0] + labels[1]))
    return Dataset(whole[: len(labels[0])], whole[len(labels[0]) :], len(train))


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_clutter(path.name))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _files_by_class(folder: Path) -> dict[str, list[Path]]:
    from torchvision.datasets.folder import is_image_file, make_dataset

    def is_image(file: str) -> bool:
        return is_image_file(file) and not any(map(_is_clutter, Path(file).relative_to(folder).parts))

    names = [path.name for path in _subfolders(folder)]
    files: dict[str, list[Path]] = {name: [] for name in names}
    if names:
        numbers = {name: number for number, name in enumerate(names)}
        for file, number in make_dataset(folder, numbers, is_valid_file=is_image, allow_empty=True):
            files[names[number]].append(Path(file))
    if empty := [name for name in names if not files[name]]:
        raise cl_bench.InputError(f"{folder / empty[0]} is taken for a class, but holds no image")
    return files


def _hold_out(files: dict[str, list[Path]]) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    """The same images whatever the seed, so that tuning never trains on what a reported run holds out."""
    rng, train, test = np.random.default_rng(0), {}, {}
    for name, found in files.items():
        shuffled, count = [found[index] for index in rng.permutation(len(found))], round(_HELD_OUT_SHARE * len(found))
        train[name], test[name] = shuffled[count:], shuffled[:count]
    return train, test


def _read(files: list[Path], size: int | None) -> np.ndarray:
    """One channel if every image is grey, and otherwise three."""
    images: list[np.ndarray] = []
    for file in files:
        try:
            with Image.open(file) as opened:
                upright = ImageOps.exif_transpose(opened) or opened
                # Pillow would clip 16-bit values to 8 bits, and not scale them.
                eight_bit = (
                    Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8)) if "I;16" in upright.mode else upright
                )
                images.append(resized([eight_bit.convert("RGB")], size)[0])
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise cl_bench.InputError(f"{file} cannot be read as an image: {error}") from error
        if images[-1].shape != images[0].shape:
            raise cl_bench.InputError(f"{files[0]} and {file} differ in size. Give 'size' to make all images one size.")
    stacked = np.stack(images)
    return stacked[:, :1].copy() if (stacked == stacked[:, :1]).all() else stacked
