"""Where datasets live."""

import os
from pathlib import Path

import platformdirs

DATA_DIR_VARIABLE = "CLBENCH_DATA_DIR"


def data_dir() -> Path:
    """The folder for datasets: `--data-dir`, else $CLBENCH_DATA_DIR, else one in the user's cache."""
    chosen = os.environ.get(DATA_DIR_VARIABLE)
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("cl-bench") / "data"
