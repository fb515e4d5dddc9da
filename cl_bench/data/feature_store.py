"""Features on disk, by each example's content, so that all rows, seeds and tasks share them."""

import contextlib
import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import platformdirs
import torch
from filelock import FileLock, Timeout

from cl_bench import heartbeat
from cl_bench.data.lazy import Inputs, in_pieces
from cl_bench.errors import InputError

_FOLDER_VARIABLE = "CLBENCH_FEATURES_DIR"
_IN_A_PIECE = 64  # A kill loses one piece.


def stored_features(x: Inputs, name: str, compute: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """On the CPU. `name` stands for `compute`. Runs that need the same examples at once share the work."""
    root = os.environ.get(_FOLDER_VARIABLE) or platformdirs.user_cache_path("cl-bench") / "features"
    folder = Path(root).expanduser() / name
    keys = [hashlib.sha256(one.tobytes()).digest() for piece in in_pieces(x) for one in piece.cpu().numpy()]
    rows = {key: row for row, key in sorted(enumerate(keys), key=lambda pair: pair[1])}
    distinct, found = list(rows), dict[bytes, bytes]()
    pieces = [distinct[start : start + _IN_A_PIECE] for start in range(0, len(distinct), _IN_A_PIECE)]

    def missing(piece: list[bytes]) -> list[bytes]:
        if wanted := [key for key in piece if key not in found]:
            with _opened(folder) as table:
                found.update(table.execute(f"SELECT * FROM f WHERE key IN ({','.join('?' * len(wanted))})", wanted))
        return [key for key in wanted if key not in found]

    for timeout in (0, -1):  # At first it passes over what another run is computing.
        for piece in filter(missing, pieces):
            with contextlib.suppress(Timeout), FileLock(folder / f".{piece[0][-1]}.lock", timeout, 0o666):
                if wanted := missing(piece):
                    features = compute(x[np.array([rows[key] for key in wanted])]).cpu().numpy()
                    found.update(new := dict(zip(wanted, (each.tobytes() for each in features), strict=True)))
                    with _opened(folder) as table:
                        table.executemany("INSERT OR IGNORE INTO f VALUES (?, ?)", new.items())
            heartbeat.beat()
    return torch.frombuffer(bytearray().join(found[key] for key in keys), dtype=torch.float32).view(len(keys), -1)


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[sqlite3.Connection]:
    """For one transaction, since a connection must not pass to a forked process."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(folder / "features.sqlite", timeout=600)) as table, table:
            table.execute("CREATE TABLE IF NOT EXISTS f (key BLOB PRIMARY KEY, features BLOB)")
            yield table
    except (OSError, sqlite3.Error) as error:
        fix = f"Delete that folder if it is damaged, or set {_FOLDER_VARIABLE} to one that can be written"
        raise InputError(f"could not keep features in {folder}: {error}. {fix}.") from error
