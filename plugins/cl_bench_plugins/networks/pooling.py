"""From a vector for each token to one for the text."""

import json
from pathlib import Path
from typing import Any, Literal, get_args

import torch

import cl_bench
from cl_bench_plugins.encoders import hub

Pooling = Literal["mean", "cls", "max", "last"]
_GIVE = f"give `pooling`, one of {', '.join(get_args(Pooling))}"
# sentence-transformers has written them as flags, and as the value of `pooling_mode`.
_NAMES = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max", "lasttoken": "last"}


def pooled(tokens: torch.Tensor, mask: torch.Tensor, pooling: Pooling) -> torch.Tensor:
    """`tokens` are `(n, length, width)`, and `mask` is false at the padding on the right."""
    if pooling == "mean":
        return tokens.masked_fill(~mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True)
    if pooling == "max":
        return tokens.masked_fill(~mask[..., None], -torch.inf).amax(1)
    return tokens[:, 0] if pooling == "cls" else tokens.take_along_dim(mask.sum(1)[:, None, None] - 1, 1)[:, 0]


def own_pooling(name: str, revision: str | None) -> Any:
    """That which a sentence-transformers model was trained with. For any other, the mean."""

    def read(file: str) -> Any:
        path = hub.optional_file(name, revision, file, _GIVE) if revision else Path(name, file)
        return json.loads(path.read_text("utf-8")) if path and path.is_file() else None

    folders = [module["path"] for module in read("modules.json") or () if module["type"].endswith("Pooling")]
    if not folders:
        return "mean"
    settings = read(f"{folders[0]}/config.json") or {}
    flags = [key.removeprefix("pooling_mode_") for key, on in settings.items() if on is True and "mode" in key]
    modes = settings.get("pooling_mode") or flags
    modes = [_NAMES.get(mode, mode) for mode in ([modes] if isinstance(modes, str) else modes)]
    if len(modes) != 1 or modes[0] not in get_args(Pooling):
        raise cl_bench.InputError(f"{name} pools its tokens by {' and '.join(modes) or 'an unknown rule'}, so {_GIVE}")
    return modes[0]
