import json

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture
def diary(tmp_path, monkeypatch):
    """Reads, and then empties, what the toy plugins have noted."""
    path = tmp_path / "diary.jsonl"
    monkeypatch.setenv("TOY_DIARY", str(path))

    def read():
        entries = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
        path.unlink(missing_ok=True)
        return entries

    return read
