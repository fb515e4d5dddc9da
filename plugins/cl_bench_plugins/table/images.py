"""An array of images as the input."""

from dataclasses import dataclass

import numpy as np

from cl_bench_plugins.table.inputs import fit_scale
from cl_bench_plugins.table.reader import Reader
from cl_bench_plugins.table.settings import Scale
from cl_bench_plugins.table.sheet import Column

_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Images:
    """Kept in the file's own type, and scaled a task at a time."""

    names: list[str]
    pixels: np.ndarray
    offset: float
    spread: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[1:]

    @property
    def nbytes(self) -> int:
        return self.pixels.nbytes

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.pixels[rows].astype(np.float32) - self.offset) / self.spread)


def read_images(reader: Reader, column: Column) -> np.ndarray:
    """Channels first."""
    pixels = np.asarray(column.cells)
    if pixels.dtype.kind == "f":
        pixels = pixels.astype(np.float32, copy=False)
        reader.note_gaps(column, ~np.isfinite(pixels).reshape(len(pixels), -1).all(axis=1), can_fill=False)
    if pixels.ndim == 3:
        return pixels[:, None]
    has_channels_last = pixels.ndim == 4 and pixels.shape[3] in _CHANNELS and pixels.shape[1] not in _CHANNELS
    return pixels.transpose(0, 3, 1, 2) if has_channels_last else pixels


def encode_images(name: str, pixels: np.ndarray, rows: np.ndarray, fit: np.ndarray, scale: Scale) -> Images:
    sample = pixels[fit]
    if scale != "auto":
        offset, spread = fit_scale(sample, scale)
    elif pixels.dtype == np.uint8:
        offset, spread = 0.0, 255.0
    else:
        offset, spread = fit_scale(sample, "none" if sample.min() >= 0 and sample.max() <= 1 else "range")
    return Images([name], pixels if len(rows) == len(pixels) else pixels[rows], offset, spread)
