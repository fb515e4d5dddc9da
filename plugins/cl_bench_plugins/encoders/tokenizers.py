"""A stream's `tokenizer`: finding it, and turning texts into rows of token ids."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

import cl_bench
from cl_bench_plugins.encoders import hub

MAX_TOKENS = 128
_BY_HAND = "put its folder anywhere, and give that as `tokenizer`"
_AT_ONCE = 1000


def pinned_tokenizer(given: str) -> str:
    """A folder, which counts by its content, or else `repository@commit`."""
    hub.require("transformers")
    if Path(given).is_dir():
        return given
    if given.startswith((".", "/", "~")) or given.count("/") > 1:
        raise cl_bench.InputError(f"tokenizer: there is no folder at {given}.")
    name, _, revision = given.partition("@")
    try:
        return f"{name}@{hub.commit(name, revision, _BY_HAND, 'tokenizer_config.json')}"
    except cl_bench.InputError as error:
        raise cl_bench.InputError(f"tokenizer: {error}") from error


def name_and_revision(given: str) -> tuple[str, str | None]:
    """As `from_pretrained` takes them."""
    name, _, revision = (given, "", "") if Path(given).is_dir() else pinned_tokenizer(given).partition("@")
    return name, revision or None


@functools.lru_cache(maxsize=2)
def _on_the_hub(name: str, revision: str) -> Any:
    return _loaded(name, revision)


def load_tokenizer(name: str, revision: str | None) -> Any:
    return _on_the_hub(name, revision) if revision else _loaded(name, None)


def _loaded(name: str, revision: str | None) -> Any:
    hub.require("transformers")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # A run has its share of threads, and may fork.
    from transformers import AutoTokenizer

    def load(**where: Any) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, **where)
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes an empty one from a config alone.
            raise FileNotFoundError("it has no vocabulary")
        return tokenizer

    tokenizer = hub.from_cache_first(load, name, _BY_HAND, "tokenizer")
    if tokenizer.pad_token_id is None:
        raise cl_bench.InputError(f"the tokenizer {name} has no token for padding, as an encoder's has.")
    return tokenizer


def token_ids(tokenizer: Any, texts: np.ndarray, max_tokens: int) -> tuple[np.ndarray, int]:
    """int64 `(n, max_tokens)`, padded on the right, and how many texts were cut short."""
    least, most = tokenizer.num_special_tokens_to_add() + 1, tokenizer.model_max_length
    if not least <= max_tokens <= most:
        bound = f"at least {least}" if max_tokens < least else f"at most {most:,}"
        raise cl_bench.InputError(f"max_tokens is {max_tokens:,}, and for this tokenizer it must be {bound}")
    ids, cut = np.full((len(texts), max_tokens), tokenizer.pad_token_id, np.int64), 0
    for start in range(0, len(texts), _AT_ONCE):
        rows = tokenizer(list(texts[start : start + _AT_ONCE]), truncation=True, max_length=max_tokens + 1)["input_ids"]
        for place, row in enumerate(rows, start):
            if len(row) > max_tokens:  # Cut by the tokenizer, which keeps its closing token.
                row, cut = tokenizer(texts[place], truncation=True, max_length=max_tokens)["input_ids"], cut + 1
            ids[place, : len(row)] = row
    return ids, cut
